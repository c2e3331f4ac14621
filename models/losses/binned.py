"""The papers' losses on proposals."""

import torch
from torch import Tensor

from ...utils.targets import Targets
from ..config import ModelConfig
from ..head import Proposals
from ..network import Output
from .matching import FAR, NEAR, Match, nearest_objects, seed_targets, squared_distances
from .mean import Mean, mean_where
from .objectness import objectness_term

WEIGHTS = {
    "vote": 10.0,
    "objectness": 5.0,
    "center": 10.0,
    "coverage": 10.0,
    "heading_class": 1.0,
    "heading_residual": 10.0,
    "size_class": 1.0,
    "size_residual": 10.0,
    "class": 1.0,
    "semantic_relation": 1.0,
    "spatial_relation": 1.0,
}


def match(config: ModelConfig, output: Output, targets: Targets) -> Match:
    boxes, labels, distance = nearest_objects(output.clusters.xyz, targets)
    positive = distance < NEAR
    if config.model == "boxnet":  # its proposals stay on the surfaces
        positive = seed_targets(output.seeds, targets)[1].gather(1, output.clusters.indices)
    if config.model == "votenet" and not _has_objectness_module(output):
        return Match(boxes, labels, positive, positive | (distance > FAR))
    return Match(boxes, labels, positive, torch.ones_like(positive))


def seed_weights(output: Output, targets: Targets) -> Tensor:
    """(B, S): every seed on an object counts alike."""
    return seed_targets(output.seeds, targets)[1]


def terms(output: Output, matched: Match, targets: Targets) -> dict[str, Mean]:
    proposals: Proposals = output.proposals
    squared = squared_distances(proposals.center, targets)
    has_objects = (targets.labels >= 0).any(dim=1, keepdim=True)
    return {
        "objectness": objectness_term(
            proposals.objectness_logits,
            matched.positive,
            None if _has_objectness_module(output) else matched.counted,
        ),
        "center": mean_where(squared.min(dim=2).values, matched.positive & has_objects),
        "coverage": mean_where(squared.min(dim=1).values, targets.labels >= 0),
    }


def _has_objectness_module(output: Output) -> bool:
    return output.relations is not None and output.relations.objectness_logits is not None
