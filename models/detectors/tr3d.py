"""TR3D (Rukhovich et al., 2023), a fully convolutional detector on sparse voxels:

points → voxels → four stages → two generated levels → a box at every site → the best sites
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...sparse import Convolution, GenerativeConvolution, NormedConvolution, SparseTensor
from ...utils.errors import require_at_least
from ...utils.parts import Part
from ...utils.settings import flags_of
from ...utils.targets import Targets
from ..backbones.sparse_resnet import SparseResNet
from ..draws import default_keys
from ..heads.anchor_free import (
    INITIAL_SPREAD,
    AnchorFreeHead,
    Positives,
    Predictions,
    SiteLayers,
    decode,
)
from ..interface import DetectionModel, Proposals, Task
from ..losses import Mean
from ..relation import RELATION_MODULE, RelationLoss, Relations, relate

ABSENT = -1e4  # the logit of a proposal that only fills up a small scene's; its score is 0
GREY = 0.5


class SiteOutput(NamedTuple):
    xyz: Tensor  # (B, N, 3), the input points
    sites: Predictions
    best: Tensor  # (B, K), each proposal's row among the sites
    present: Tensor  # (B, K), false for the proposals that a small scene has no site for
    relations: Relations | None
    proposals: Proposals


class TR3D(DetectionModel):
    @dataclass(frozen=True, kw_only=True)
    class Config(DetectionModel.Config):
        """TR3D's parts, and its proposals."""

        resnet: SparseResNet.Config = SparseResNet.Config()
        targets: AnchorFreeHead.Config = AnchorFreeHead.Config()
        relation: Part[nn.Module] = RELATION_MODULE
        pair_loss: RelationLoss = RelationLoss(relation_weight=0.1)
        neck_width: int = 128
        """The width of the features that the head reads."""
        num_target: int = 1000
        """Proposals for each scene: the sites with the highest scores."""

        def __post_init__(self) -> None:
            require_at_least(2, self, "num_target")
            require_at_least(8, self, "neck_width")

        def unused(self) -> dict[str, str]:
            needs = {
                "capture": "with --model tr3d, whose tensors have other sizes in every step",
                "replace_objectness": "with --model tr3d, which has no objectness",
            }
            if not self.relation:
                needs |= dict.fromkeys(flags_of(self.pair_loss), "without --relation")
            return needs

    config: Config
    scores_by_class = False
    independent_classes = True
    conf_thresh = 0.3

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__(task, config)
        width = config.neck_width
        self.backbone = SparseResNet(task, config.resnet)
        self.neck = Neck(config.resnet.stage_widths[1:], width)
        self.head = AnchorFreeHead(width, task, config.targets)
        self.relation = config.relation.build(width) if config.relation else None
        if self.relation is not None:
            # It starts at zero, so that trained weights lose nothing by a new relation module.
            self.correction = SiteLayers(width, task)
            for parameter in self.correction.parameters():
                nn.init.zeros_(parameter)

    def forward(self, points: Tensor, keys: Tensor | None = None) -> SiteOutput:
        """The points are taken as they are. Repeating a scene's point changes nothing."""
        fine, coarse = self.neck(*self.backbone(points)[1:])
        outputs = [(self.backbone.locations(x), *self.head(x.features)) for x in (fine, coarse)]
        locations, codes, logits = map(torch.cat, zip(*outputs, strict=True))
        sites = Predictions(locations, codes, logits, (fine.sites.counts, coarse.sites.counts))
        best, present = self._best_sites(sites)

        relations = None
        if self.relation is not None:
            if keys is None:
                keys = default_keys(len(points), self.training, points.device)
            features = torch.cat([fine.features, coarse.features])[best]
            centres = (locations[best] + codes[best, :3]).detach()
            relations = relate(self.relation, features, centres, keys, None)
            more_codes, more_logits = self.correction(relations.features[present])
            codes = codes.index_add(0, best[present], more_codes)
            logits = logits.index_add(0, best[present], more_logits)
            sites = sites._replace(codes=codes, logits=logits)

        class_logits = logits[best].masked_fill(~present[..., None], ABSENT)
        objectness = functional.pad(class_logits.amax(dim=-1, keepdim=True), (1, 0))
        proposals = Proposals(decode(locations[best], codes[best]), objectness, class_logits)
        return SiteOutput(points[..., :3], sites, best, present, relations, proposals)

    def _best_sites(self, sites: Predictions) -> tuple[Tensor, Tensor]:
        scores, wanted = sites.logits.detach().amax(dim=1), self.config.num_target
        places, best, present = torch.arange(wanted, device=scores.device), [], []
        for rows in map(torch.cat, sites.rows_by_scene()):
            ranked = rows[scores[rows].topk(min(wanted, len(rows))).indices]
            best.append(ranked[places % len(rows)])
            present.append(places < len(rows))
        return torch.stack(best), torch.stack(present)

    def loss(self, output: SiteOutput, targets: Targets) -> dict[str, Mean]:
        positives = self.head.assign_targets(output.sites, targets)
        means = self.head.loss(output.sites, positives, targets, output.xyz)
        return means | self._relation_loss(output, positives, targets)

    def _relation_loss(
        self, output: SiteOutput, positives: Positives, targets: Targets
    ) -> dict[str, Mean]:
        if (relations := output.relations) is None:
            return {}
        of_sites = positives.rows.new_full(output.sites.logits.shape[:1], -1)
        objects = of_sites.index_put((positives.rows,), positives.objects)[output.best]  # (B, K)
        positive, pair_loss = (objects >= 0) & output.present, self.config.pair_loss
        own = torch.arange(len(objects), device=objects.device)[:, None], objects
        boxes = output.proposals.boxes if pair_loss.spatial_label == "code" else targets.boxes[own]
        means = pair_loss(relations, positive, targets.labels[own], boxes)
        return means | pair_loss.selection(relations, positive)

    def adapt_from(self, source: DetectionModel) -> list[str]:
        """Weights that took colours go on as if every point of a colourless scan were grey."""
        fresh = super().adapt_from(source)
        if self.task.oriented and not source.task.oriented:  # a yaw's code cannot learn from zero
            nn.init.normal_(self.head.box.weight[-2:], std=INITIAL_SPREAD)
        if isinstance(source, TR3D) and self.backbone.marks_points != source.backbone.marks_points:
            ours, theirs = (model.backbone.stem.conv.slices.detach() for model in (self, source))
            if self.backbone.marks_points:
                ours[:, -1] = theirs[:, :3].sum(dim=1) * GREY
            else:
                ours[:, :3] = theirs[:, -1:] / (3 * GREY)
        return fresh


class Neck(nn.Module):
    """From the last three stages to two levels, whose sites fill the space around the points."""

    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.up, self.lateral, self.out = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for width, coarser in pairwise(widths):
            self.up.append(NormedConvolution(GenerativeConvolution(coarser, width)))
            self.lateral.append(NormedConvolution(Convolution(width, width)))
            self.out.append(NormedConvolution(Convolution(width, outputs)))

    def forward(self, *stages: SparseTensor) -> list[SparseTensor]:
        """The fine level and the coarse."""
        x, levels = stages[-1], []
        for level in 1, 0:
            x = self.lateral[level](self.up[level](x) + stages[level])
            levels.append(self.out[level](x))
        return levels[::-1]
