"""Losses of the direct head: boxes are trained on their IoU, and scores to predict it."""

import torch
from torch import Tensor
from torch.nn import functional

from ...pointnet2 import gather_rows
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
USUAL_SEEDS = 30  # on an object
BALANCE = 0.6  # at 0 every seed counts alike, and at 1 every object


def match(config: ModelConfig, output: Output, targets: Targets) -> Match:
    """A proposal answers for the object that its seed lies on, or else for one that it is near."""
    clusters, (centres, on_object) = output.clusters, seed_targets(output.seeds, targets)
    seeds = clusters.indices // (output.votes.xyz.shape[1] // centres.shape[1])
    centres = gather_rows(centres.flatten(2), seeds).unflatten(2, (-1, 3))  # (B, K, 3, 3)
    nearest = (centres - clusters.xyz.detach()[:, :, None]).norm(dim=-1).argmin(dim=-1)
    own = centres.take_along_dim(nearest[..., None, None], dim=2)[:, :, 0]
    places = own.where(on_object.gather(1, seeds)[..., None], clusters.xyz)

    reach = (REACH * targets.boxes[..., 3:6].amax(dim=-1)).clamp(min=NEAR)
    boxes, labels, distance = nearest_objects(places, targets, reach[:, None])
    positive = distance < 1
    return Match(boxes, labels, positive, torch.ones_like(positive))


def seed_weights(output: Output, targets: Targets) -> Tensor:
    """(B, S): 0 on the background, and less on a large object, lest a bed drown out a bin."""
    objects = targets.votes[..., 0].gather(1, output.seeds.indices.long()).long() + 1
    counts = targets.boxes.new_zeros(len(objects), targets.vote_centres.shape[1] + 1)
    counts.scatter_add_(1, objects, counts.new_ones(objects.shape))
    return (objects > 0) * (USUAL_SEEDS / (counts.gather(1, objects) + 3)) ** BALANCE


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
    weights = seed_weights(output, targets).where(on_object, 1)
    return {
        "seed_class": mean_where(cross_entropy(output.seed_logits, seed_labels), weights),
        "objectness": mean_where(score_error, matched.counted),
        "center": mean_where(offset.sum(dim=-1), matched.positive),
        "iou": mean_where(1 - iou, matched.positive),
    }
