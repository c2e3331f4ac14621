"""A training batch norm over (..., C) rows z, of float32 or bfloat16."""

from typing import Any

from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def batch_norm(
    backend: str, z: Tensor, weight: Tensor, bias: Tensor, eps: float, relu: bool
) -> tuple[Tensor, Tensor]:
    """The result, and (3, C) statistics: the mean, the unbiased variance, and 1 / the deviation.

    No gradient flows back through the statistics.
    """
    return z.new_empty(z.shape), weight.new_empty(3, z.shape[-1])


@operator
def batch_norm_backward(
    backend: str,
    z: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: Tensor,
    relu: bool,
    d_h: Tensor,
) -> tuple[Tensor, Tensor]:
    """The gradient of z, and those of the weight and the bias as (2, C)."""
    return z.new_empty(z.shape), weight.new_empty(2, z.shape[-1])


@gradient_of(
    batch_norm, keep=lambda inputs, output: (*inputs[:4], output[1], inputs[5]), first_only=True
)
def _batch_norm(*arguments: Any) -> Any:
    d_z, d_affine = batch_norm_backward(*arguments)
    return None, d_z, *d_affine.unbind(), None, None
