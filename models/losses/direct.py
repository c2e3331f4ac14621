"""Losses of the direct head: boxes are trained on their IoU, and scores to predict it."""

from torch.nn import functional

from ...utils.iou import box_iou
from ...utils.targets import Targets
from ..coding import cross_entropy
from ..config import ModelConfig
from ..network import Output
from .matching import NEAR, Match, nearest_objects, seed_targets
from .mean import Mean, mean_where

WEIGHTS = {
    "vote": 2.0,
    "seed_class": 1.0,
    "objectness": 4.0,
    "center": 1.0,
    "size": 0.5,
    "yaw": 0.3,
    "iou": 1.5,
    "class": 1.0,
    "semantic_relation": 0.5,
    "spatial_relation": 0.5,
}
REACH = 0.2  # of an object's longest side: votes for a large object scatter more


def match(config: ModelConfig, output: Output, targets: Targets) -> Match:
    reach = (REACH * targets.boxes[..., 3:6].amax(dim=-1)).clamp(min=NEAR)
    boxes, labels, distance = nearest_objects(output.clusters.xyz, targets, reach[:, None])
    positive = distance < 1
    if config.model == "boxnet":  # its proposals stay on the surfaces
        positive = seed_targets(output.seeds, targets)[1].gather(1, output.clusters.indices)
    return Match(boxes, labels, positive, positive | True)


def terms(output: Output, matched: Match, targets: Targets) -> dict[str, Mean]:
    proposals = output.proposals
    assert output.seed_logits is not None
    iou = box_iou(proposals.boxes, matched.boxes)
    # Any box that would score at the usual threshold should be kept, and the better the higher.
    quality = (2 * iou.detach() - 0.3).clamp(0, 1)
    score_error = functional.binary_cross_entropy_with_logits(
        proposals.objectness_margin, quality, reduction="none"
    )
    offset = functional.smooth_l1_loss(
        proposals.center, matched.boxes[..., :3], reduction="none", beta=0.05
    )

    centres, on_object = seed_targets(output.seeds, targets)
    background = output.seed_logits.shape[-1] - 1
    seed_labels = nearest_objects(centres[:, :, 0], targets)[1].where(on_object, background)
    return {
        "seed_class": mean_where(cross_entropy(output.seed_logits, seed_labels), on_object | True),
        "objectness": mean_where(score_error, matched.counted),
        "center": mean_where(offset.sum(dim=-1), matched.positive),
        "iou": mean_where(1 - iou, matched.positive),
    }
