"""The summaries of a ball, as `..pooling` defines them."""

from typing import Any

import torch
from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def ball_maximum(backend: str, values: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima (B, M, C), and the point that holds each."""
    best = values.new_empty(*neighbours.shape[:2], values.shape[2])
    return best, torch.empty_like(best, dtype=torch.int32)


@operator
def ball_maximum_backward(backend: str, d_best: Tensor, winners: Tensor, points: int) -> Tensor:
    return d_best.new_empty(d_best.shape[0], points, d_best.shape[2])


@gradient_of(ball_maximum, keep=lambda inputs, output: (inputs[0], inputs[1].shape[1], output[1]))
def _ball_maximum(backend: str, points: int, winners: Tensor, d_best: Tensor, _: None) -> Any:
    return None, ball_maximum_backward(backend, d_best, winners, points), None


@operator
def ball_density(
    backend: str, xyz: Tensor, centres: Tensor, neighbours: Tensor, radius: float, nodes: int
) -> Tensor:
    return xyz.new_empty(*neighbours.shape[:2], nodes**3)
