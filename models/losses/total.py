"""The whole loss of a network's output."""

import torch
from torch import Tensor

from ...utils.targets import Targets
from ..coding import cross_entropy
from ..config import LossConfig
from ..network import Network, Output
from . import binned, direct
from .matching import Match, seed_targets
from .mean import Mean, divide, mean_where
from .relation import relation_terms


class DetectionLoss:
    """Gives `loss`, each of its terms before its weight, and a few figures to log."""

    def __init__(
        self, network: Network, config: LossConfig, across_processes: bool = False
    ) -> None:
        self.model, self.coding = network.config, network.head.coding
        self.config, self.across_processes = config, across_processes
        self.head = binned if self.model.head == "binned" else direct

    def __call__(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        proposals = output.proposals
        matched: Match = self.head.match(self.model, output, targets)
        means: dict[str, Mean] = self.head.terms(output, matched, targets)
        if self.model.model != "boxnet":
            means["vote"] = _vote_term(output, targets, self.head.seed_weights(output, targets))

        errors = self.coding.errors(proposals.code, matched.boxes, matched.labels)
        errors["class"] = cross_entropy(proposals.class_logits, matched.labels)
        means |= {name: mean_where(error, matched.positive) for name, error in errors.items()}
        if output.relations is not None:
            boxes = proposals.boxes if self.config.spatial_label == "code" else matched.boxes
            means |= relation_terms(
                output.relations, matched.positive, matched.labels, boxes, self.config
            )

        right = (proposals.objectness_margin > 0) == matched.positive
        means["objectness_accuracy"] = mean_where(right, matched.counted)
        means["positive_share"] = mean_where(matched.positive, torch.ones_like(right))

        terms = divide(means, self.across_processes)
        weighted = [
            weight * terms[name] for name, weight in self.head.WEIGHTS.items() if name in terms
        ]
        return {"loss": torch.stack(weighted).sum(), **terms}


def _vote_term(output: Output, targets: Targets, weights: Tensor) -> Mean:
    """The L1 distance from a seed's best vote to the nearest centre that it may vote for."""
    centres, _ = seed_targets(output.seeds, targets)
    votes = output.votes.xyz.unflatten(1, (centres.shape[1], -1))  # (B, S, votes, 3)
    distances = (votes[:, :, :, None] - centres[:, :, None]).abs().sum(dim=-1)
    return mean_where(distances.flatten(2).min(dim=-1).values, weights)
