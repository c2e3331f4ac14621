"""The layers of `..residual`, whole, for inference in float32. Each is given `learnt()` tensors."""

from torch import Tensor

from .dispatch import operator


@operator
def pooling_layer(
    backend: str,
    features: Tensor,
    xyz: Tensor,
    centres: Tensor,
    neighbours: Tensor,
    pooling: list[Tensor],
    radius: float,
    eps: float,
) -> Tensor:
    return features.new_empty(*neighbours.shape[:2], pooling[0].shape[0])


@operator
def residual_block(
    backend: str,
    features: Tensor,
    xyz: Tensor,
    neighbours: Tensor,
    pooling: list[Tensor],
    mlp: list[Tensor],
    radius: float,
    eps: float,
) -> Tensor:
    """`mlp` holds the first layer's weight, its norm's tensors and the second layer's weight."""
    return features.new_empty(features.shape)
