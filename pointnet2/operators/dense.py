"""A linear map of (..., K) float32 rows."""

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
def linear_backward(backend: str, x: Tensor, d_out: Tensor) -> Tensor:
    """The gradient of the weight."""
    return x.new_empty(d_out.shape[-1], x.shape[-1])


@gradient_of(linear, keep=lambda inputs, output: (*inputs[:3], inputs[3] is not None))
def _linear(backend: str, x: Tensor, weight: Tensor, has_bias: bool, d_out: Tensor) -> Any:
    return (
        None,
        linear(backend, d_out, weight.T, None) if x.requires_grad else None,
        linear_backward(backend, x, d_out) if weight.requires_grad else None,
        d_out.reshape(-1, weight.shape[0]).sum(dim=0) if has_bias else None,
    )
