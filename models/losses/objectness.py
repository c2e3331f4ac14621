"""The papers' objectness loss, which the head and ARM3D's objectness module share."""

from torch import Tensor

from ..coding import cross_entropy
from .matching import class_weights
from .mean import Mean, mean_where

WEIGHTS = (0.2, 0.8)  # background, object


def objectness_term(logits: Tensor, positive: Tensor, counted: Tensor | None) -> Mean:
    """Over the `counted` proposals; or, as in ARM3D, over all and divided by their weights."""
    weights, errors = class_weights(positive, WEIGHTS), cross_entropy(logits, positive)
    return mean_where(errors, weights) if counted is None else mean_where(weights * errors, counted)
