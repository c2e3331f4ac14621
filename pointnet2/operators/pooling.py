"""The summaries of a ball, as `..pooling` defines them."""

from typing import Any

import torch
from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def ball_maximum(
    backend: str, values: Tensor, xyz: Tensor, centres: Tensor, slopes: Tensor, neighbours: Tensor
) -> tuple[Tensor, Tensor]:
    """The maxima (B, M, C), and the point that holds each."""
    best = values.new_empty(*neighbours.shape[:2], values.shape[2])
    return best, torch.empty_like(best, dtype=torch.int32)


@operator
def ball_maximum_backward(
    backend: str, d_best: Tensor, winners: Tensor, xyz: Tensor, centres: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of the values and of the slopes."""
    return d_best.new_empty(*xyz.shape[:2], d_best.shape[2]), xyz.new_empty(3, d_best.shape[2])


@gradient_of(ball_maximum, keep=lambda inputs, output: (inputs[0], *inputs[2:5], output[1]))
def _ball_maximum(
    backend: str,
    xyz: Tensor,
    centres: Tensor,
    slopes: Tensor,
    winners: Tensor,
    d_best: Tensor,
    _: None,
) -> Any:
    d_values, d_slopes = ball_maximum_backward(backend, d_best, winners, xyz, centres)
    # Only votes have learnt positions.
    d_xyz = d_values.float() @ slopes.T if xyz.requires_grad else None
    d_centres = d_best.float() @ -slopes.T if centres.requires_grad else None
    return None, d_values, d_xyz, d_centres, d_slopes, None


@operator
def ball_density(
    backend: str, xyz: Tensor, centres: Tensor, neighbours: Tensor, radius: float, nodes: int
) -> Tensor:
    return xyz.new_empty(*neighbours.shape[:2], nodes**3)


@operator
def blend(backend: str, values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """`weighted_sum`, with no gradient for the weights."""
    return values.new_empty(*indices.shape[:2], values.shape[2])


@operator
def blend_backward(
    backend: str, d_blended: Tensor, indices: Tensor, weights: Tensor, rows: int
) -> Tensor:
    return d_blended.new_empty(indices.shape[0], rows, d_blended.shape[2])


@gradient_of(blend, keep=lambda inputs, output: (inputs[0], *inputs[2:], inputs[1].shape[1]))
def _blend(backend: str, indices: Tensor, weights: Tensor, rows: int, d_blended: Tensor) -> Any:
    return None, blend_backward(backend, d_blended, indices, weights, rows), None, None
