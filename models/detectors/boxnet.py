"""BoxNet (Qi et al., 2019), and the stages that VoteNet and MLCVNet share with it:

cloud → seeds → votes → clusters → relations → boxes → a second look → proposals
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import _register_namedtuple

from ...pointnet2 import gather_rows
from ...utils.errors import InputError, require_at_least
from ...utils.parts import Part
from ...utils.settings import flags_of
from ...utils.targets import Targets
from ..backbones import BACKBONE, Backbone, Seeds
from ..draws import default_keys
from ..heads import ASSIGNER, HEAD, Assigner, Head
from ..interface import DetectionModel, Evidence, Proposals, Task
from ..losses import Mean, mean_where
from ..proposals import (
    AGGREGATION,
    Aggregation,
    Clusters,
    ClusterSampling,
    Consensus,
    SeedClassifier,
    SeedTargets,
    Votes,
    sample_clusters,
    seed_targets,
)
from ..refinement import REFINEMENT, Facing, Look, SecondLook
from ..relation import RELATION_MODULE, RelationLoss, Relations, relate


class Stages(NamedTuple):
    seeds: Seeds
    seed_logits: Tensor | None  # (B, S, classes + 1), background last
    votes: Votes
    clusters: Clusters
    relations: Relations | None
    first: Proposals  # as the head gives them
    box_code: Tensor  # (B, K, ·), their size and yaw as it writes them
    look: Look | None
    fronts: Tensor | None  # (B, K, 2), a vector out of each proposal's front
    proposals: Proposals


# `torch.export.save` can store only the tuples that have been given a name.
for _stage in Stages, Seeds, Votes, Clusters, Relations, Look, Proposals:
    _register_namedtuple(_stage, serialized_type_name=f"votelab.{_stage.__name__}")


class BoxNet(DetectionModel):
    """Proposals form around the seeds themselves, since nothing votes."""

    @dataclass(frozen=True, kw_only=True)
    class Config(DetectionModel.Config):
        """The detector's parts, and its proposals."""

        backbone: Part[Backbone] = BACKBONE
        aggregation: Part[Aggregation] = AGGREGATION
        relation: Part[nn.Module] = RELATION_MODULE
        head: Part[Head] = HEAD
        refinement: Part[SecondLook] = REFINEMENT
        assigner: Part[Assigner] = ASSIGNER.choose("surface")
        pair_loss: RelationLoss = RelationLoss()
        num_target: int = 256
        """Proposals for each scene. A backbone that gives a large room more seeds gets more."""
        proposal_width: int = 128
        """The width of a proposal's features."""
        cluster_sampling: ClusterSampling = "vote_fps"
        """How the votes that become proposals are picked."""
        seed_fps_in_eval: bool = False
        """eval.py uses seed_fps in place of vote_fps, as published."""
        seed_class_weight: float | None = None
        """The weight of a loss on each seed's class. None: 1 where they are needed, or else 0."""
        consensus_radius: float = 0.0
        """The head starts from the extent and the class of the seeds that voted within this many
        metres of a proposal. At 0 it starts from nothing."""
        seed_balance: float = 0.0
        """In the losses on seeds, at 0 every seed counts alike, and at 1 every object."""
        facing_weight: float = 0.0
        """The weight of the loss on where each object's front points. At 0 it is not predicted."""

        def __post_init__(self) -> None:
            require_at_least(2, self, "num_target")
            require_at_least(8, self, "proposal_width")
            require_at_least(0, self, "seed_class_weight", "seed_balance", "consensus_radius")
            require_at_least(0, self, "facing_weight")

        def unused(self) -> dict[str, str]:
            needs, flags = dict[str, str](), flags_of(self)
            if not self.relation:
                needs |= dict.fromkeys(flags_of(self.pair_loss), "without --relation")
            if self.cluster_sampling != "vote_fps":
                needs["seed_fps_in_eval"] = "without --cluster_sampling vote_fps"
            unset = self.seed_class_weight is None and self.cluster_sampling != "foreground_fps"
            if (unset or self.seed_class_weight == 0) and not flags.get("vote_weight"):
                needs["seed_balance"] = "without votes or a --seed_class_weight"
            replaced = flags.get("objectness_module") and flags.get("replace_objectness")
            if replaced and self.head.name == "binned":  # its loss then covers all proposals
                needs["negative_distance"] = "without --no_replace_objectness"
            return needs

        def for_scoring(self) -> Self:
            if self.seed_fps_in_eval and self.cluster_sampling == "vote_fps":
                return replace(self, cluster_sampling="seed_fps")
            return self

    config: Config

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__(task, config)
        self.backbone = config.backbone.build(task)
        seed_width, width = self.backbone.width, config.proposal_width
        if config.num_target > self.backbone.num_seeds:
            raise InputError(
                f"--num_target {config.num_target} must be at most {self.backbone.num_seeds}, "
                "the number of seeds."
            )
        self.seed_classes = _seed_classifier(seed_width, task, config)
        self.voting = self.make_voting(seed_width)
        self.aggregation = config.aggregation.build(seed_width, width)
        self.consensus = (
            Consensus(width, config.consensus_radius) if config.consensus_radius else None
        )
        self.context = self.make_context(seed_width, width)
        self.relation = config.relation.build(width) if config.relation else None
        # ARM3D as published predicts the objectness in place of the head.
        objectness = not getattr(self.relation, "replaces_objectness", False)
        inputs = ["proposal"] * width + [config.relation.name] * width * bool(config.relation)
        self.head = config.head.build(inputs, task, objectness)
        self.second_look = None
        if config.refinement:
            head = config.head.build(["proposal"] * width, task, True)
            self.second_look = config.refinement.build(seed_width, width, head)
        self.facing = Facing(width, task, config.facing_weight) if config.facing_weight else None
        self.assigner = config.assigner.build()
        self.scores_by_class = self.head.scores_by_class

    def make_voting(self, seed_width: int) -> nn.Module | None:
        """What turns `Seeds` into `Votes`."""
        return None

    def make_context(self, seed_width: int, width: int) -> nn.Module | None:
        """What gives the clusters new features, from the seeds' and their own."""
        return None

    def forward(
        self, points: Tensor, keys: Tensor | None = None, partners: Tensor | None = None
    ) -> Stages:
        """`partners` (B, K, pairs) replaces the relation module's own choice."""
        if keys is None:
            keys = default_keys(points.shape[0], self.training, points.device)
        seeds = self.backbone(points)
        seed_logits = None if self.seed_classes is None else self.seed_classes(seeds.features)
        votes = Votes(seeds.xyz, seeds.features) if self.voting is None else self.voting(seeds)
        clusters = self._cluster(seeds, seed_logits, votes, keys)

        features, prior, relations, objectness = clusters.features, None, None, None
        if self.consensus is not None:
            prior = self.consensus(seeds, seed_logits, votes, clusters.xyz)
            features = features + prior.features
        if self.context is not None:
            features = self.context(seeds.features, features)
        inputs = features
        if self.relation is not None:
            relations = relate(self.relation, features, clusters.xyz, keys, partners)
            inputs = torch.cat([features, relations.features], dim=-1)
            objectness = relations.objectness_logits
        first, code = self.head(clusters.xyz, inputs, objectness, prior)

        proposals, look, frames, fronts = first, None, None, None
        if self.second_look is not None:
            look = self.second_look(points[..., :3], seeds, features, first)
            proposals, features, frames = look.in_the_scene(), look.features, look.frames
        proposals = self.head.reported(proposals)
        if self.facing is not None:
            fronts = self.facing(features, frames)
            proposals = proposals._replace(facing=self.facing.decode(fronts, proposals))
        return Stages(
            seeds, seed_logits, votes, clusters, relations, first, code, look, fronts, proposals
        )

    def _cluster(
        self, seeds: Seeds, seed_logits: Tensor | None, votes: Votes, keys: Tensor
    ) -> Clusters:
        wanted, num_seeds = self.config.num_target, seeds.xyz.shape[1]
        in_proportion = wanted * num_seeds // self.backbone.num_seeds
        count = max(in_proportion, min(wanted, num_seeds))
        method = self.config.cluster_sampling
        indices = sample_clusters(method, count, seeds, votes, keys, seed_logits)
        centres = gather_rows(votes.xyz, indices)
        features = self.aggregation(seeds, votes, centres, indices)
        return Clusters(centres, features, indices, indices // (votes.xyz.shape[1] // num_seeds))

    def loss(self, output: Stages, targets: Targets) -> dict[str, Mean]:
        proposals, relations = output.proposals, output.relations
        on_seeds = seed_targets(output.seeds, targets, self.config.seed_balance)
        assigned = self.assigner.assign_targets(output.clusters, on_seeds, targets)
        means = self.seed_loss(output, on_seeds, targets)
        of_boxes = self.head.loss(output.first, output.box_code, assigned, targets)
        if self.second_look is not None and output.look is not None:
            of_boxes = self.second_look.loss(output.look, of_boxes, assigned, targets)
        means |= of_boxes
        if self.facing is not None and output.fronts is not None:
            means |= self.facing.loss(output.fronts, assigned, targets)
        if relations is not None:
            pair_loss = self.config.pair_loss
            boxes = proposals.boxes if pair_loss.spatial_label == "code" else assigned.boxes
            means |= pair_loss(relations, assigned.positive, assigned.labels, boxes)
            if self.head.predicts_objectness:
                means |= pair_loss.selection(relations, assigned.positive)

        right = (proposals.objectness_margin > 0) == assigned.positive
        means["objectness_accuracy"] = mean_where(right, assigned.counted, weight=0)
        means["positive_share"] = mean_where(assigned.positive, torch.ones_like(right), weight=0)
        return means

    def seed_loss(self, output: Stages, on_seeds: SeedTargets, targets: Targets) -> dict[str, Mean]:
        if self.seed_classes is None or output.seed_logits is None:
            return {}
        return {"seed_class": self.seed_classes.loss(output.seed_logits, on_seeds, targets)}

    def adapt_from(self, source: DetectionModel) -> list[str]:
        fresh = super().adapt_from(source)
        if self.second_look is not None and getattr(source, "second_look", None) is None:
            self.second_look.start_as(self.head)
        if self.facing is not None:
            self.facing.reconsider()
        return fresh

    def explain(self, output: Stages) -> Evidence:
        votes, relations = output.votes, output.relations
        if relations is None or relations.weights is None:
            return Evidence(votes.origins(output.seeds), votes.xyz)
        return Evidence(
            votes.origins(output.seeds), votes.xyz, relations.partners, relations.weights
        )


def _seed_classifier(width: int, task: Task, config: BoxNet.Config) -> SeedClassifier | None:
    needed = config.cluster_sampling == "foreground_fps" or config.consensus_radius > 0
    weight = float(needed) if config.seed_class_weight is None else config.seed_class_weight
    if needed and not weight:
        raise InputError(
            "--cluster_sampling foreground_fps and --consensus_radius need the seeds' classes. Do "
            "without them, or train with --seed_class_weight 1."
        )
    return SeedClassifier(width, task, weight) if weight else None
