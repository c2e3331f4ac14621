"""Relation labels, and the loss that teaches them."""

import torch
from torch import Tensor

from ...pointnet2 import gather_rows
from ...utils.boxes import corners, hulls
from ..coding import cross_entropy
from ..config import LossConfig
from ..relation import Relations
from .matching import class_weights
from .mean import Mean, divide, mean_where
from .objectness import objectness_term

TOUCHING = 0.1  # metres between facing sides; the paper's τ_d


def relation_loss(
    relations: Relations,
    positive: Tensor,
    labels: Tensor,
    boxes: Tensor,
    config: LossConfig = LossConfig(),  # noqa: B008 (it is frozen)
) -> Tensor:
    """What ARM3D adds to the loss of another detector, weighted as in its Eq. 8.

    Of each proposal, `positive` (B, K) says whether it is on an object, `labels` (B, K) gives that
    object's class, and `boxes` (B, K, 7) its predicted box (its true one, for Eq. 4's label).
    """
    means = relation_terms(relations, positive, labels, boxes, config)
    if relations.objectness_logits is not None:
        means["objectness"] = objectness_term(relations.objectness_logits, positive, None)
    terms = divide(means)
    weights = {"objectness": 0.5, "semantic_relation": 0.1, "spatial_relation": 0.1}
    return torch.stack([weights[name] * terms[name] for name in weights if name in terms]).sum()


def relation_terms(
    relations: Relations, positive: Tensor, labels: Tensor, boxes: Tensor, config: LossConfig
) -> dict[str, Mean]:
    """The loss and the accuracy of each kind of relation."""
    partners, means = relations.partners, {}
    if partners is None or relations.logits is None:
        return {}
    counted = positive[..., None] & _of_partners(positive, partners)
    if config.relation_loss == "paper":
        counted = torch.ones_like(counted)
    for kind, logits in relations.logits.items():
        if kind == "semantic":
            related, weights = semantic_labels(labels, partners), config.semantic_weights
        else:
            rule = spatial_labels if config.spatial_label == "code" else paper_spatial_labels
            related, weights = rule(boxes.detach(), partners), config.spatial_weights
        errors = class_weights(related, weights) * cross_entropy(logits, related)
        means[f"{kind}_relation"] = mean_where(errors, counted)
        means[f"{kind}_accuracy"] = mean_where(
            (logits[..., 1] > logits[..., 0]) == related, counted
        )
    return means


def semantic_labels(labels: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P): whether a pair is of one class."""
    return labels[..., None] == _of_partners(labels, partners)


def spatial_labels(boxes: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P), as released: two sides touch with a 2D IoU above 0.1, and two corners are near."""
    touching, shared, own, other = _facing_sides(boxes, partners)
    adjacent = (touching & (shared / (own + other - shared + 1e-16) > 0.1)).any(dim=-1)
    points = corners(boxes)  # (B, K, 8, 3)
    others = gather_rows(points.flatten(2), partners).view(*points.shape[:2], -1, 3)
    distances = torch.cdist(others, points, compute_mode="donot_use_mm_for_euclid_dist")
    return adjacent & (distances.view(*partners.shape, -1).amin(dim=-1).square() <= 0.5)


def paper_spatial_labels(boxes: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P), by Eq. 4: two sides touch, and over half of the smaller is covered."""
    touching, shared, own, other = _facing_sides(boxes, partners)
    return (touching & (shared > 0.5 * own.minimum(other))).any(dim=-1)


def _facing_sides(boxes: Tensor, partners: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Along each axis, (B, K, P, 3): whether two hulls touch, their shared area and each's own."""
    low, high = hulls(boxes)
    other_low, other_high = gather_rows(low, partners), gather_rows(high, partners)
    low, high = low[:, :, None], high[:, :, None]
    gap = (low - other_high).abs().minimum((high - other_low).abs())
    shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(min=0)
    return gap < TOUCHING, _areas(shared), _areas(high - low), _areas(other_high - other_low)


def _areas(sizes: Tensor) -> Tensor:
    return sizes.roll(1, dims=-1) * sizes.roll(2, dims=-1)


def _of_partners(values: Tensor, partners: Tensor) -> Tensor:
    return gather_rows(values[..., None], partners)[..., 0]
