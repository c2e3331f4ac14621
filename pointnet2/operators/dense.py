"""Matrix products. Rows (..., K) are float32 or, for `linear`, bfloat16; weights are float32."""

from typing import Any

from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def dense(
    backend: str,
    x: Tensor,
    beside: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    norm: list[Tensor],
    eps: float,
) -> Tensor:
    """With its norm and ReLU, for inference. `norm` holds the weight, bias, mean and variance."""
    return x.new_empty(*x.shape[:-1], weight.shape[0])


@operator
def linear(backend: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0])


@operator
def linear_backward(
    backend: str, x: Tensor, weight: Tensor, d_out: Tensor, for_x: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `x`, which is empty unless it is asked for, of the weight and of a bias."""
    d_x = x.new_empty(x.shape if for_x else (0, x.shape[-1]))
    return d_x, weight.new_empty(weight.shape), weight.new_empty(weight.shape[0])


@gradient_of(linear, keep=lambda inputs, output: (*inputs[:3], inputs[3] is not None))
def _linear(backend: str, x: Tensor, weight: Tensor, has_bias: bool, d_out: Tensor) -> Any:
    d_x, d_weight, d_bias = linear_backward(backend, x, weight, d_out, x.requires_grad)
    return None, d_x if x.requires_grad else None, d_weight, d_bias if has_bias else None


@operator
def orthogonalise(backend: str, matrices: Tensor, bfloat16: bool) -> Tensor:
    """As `..orthogonal` defines it."""
    return matrices.new_empty(matrices.shape)
