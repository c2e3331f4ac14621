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
def dense_training(
    backend: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    gain: Tensor,
    offset: Tensor,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`linear`, then `batch_norm` with its ReLU: the result, the norm's input, its statistics."""
    shape = *x.shape[:-1], weight.shape[0]
    return x.new_empty(shape), x.new_empty(shape), gain.new_empty(3, weight.shape[0])


@operator
def dense_training_backward(
    backend: str,
    x: Tensor,
    weight: Tensor,
    gain: Tensor,
    offset: Tensor,
    z: Tensor,
    statistics: Tensor,
    d_h: Tensor,
    for_x: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `x` and of the weight, and those of the gain, the offset and a bias."""
    d_x = x.new_empty(x.shape if for_x else (0, x.shape[-1]))
    return d_x, weight.new_empty(weight.shape), gain.new_empty(3, weight.shape[0])


@gradient_of(
    dense_training,
    keep=lambda inputs, output: (inputs[3] is not None, *inputs[:3], *inputs[4:6], *output[1:]),
    first_only=True,
)
def _dense_training(has_bias: bool, backend: str, x: Tensor, *others: Any) -> Any:
    arguments: Any = *others, x.requires_grad
    d_x, d_weight, d_vectors = dense_training_backward(backend, x, *arguments)
    d_gain, d_offset, d_bias = d_vectors.unbind()
    of_the_map = d_x if x.requires_grad else None, d_weight, d_bias if has_bias else None
    return None, *of_the_map, d_gain, d_offset, None


@operator
def orthogonalise(backend: str, matrices: Tensor, bfloat16: bool) -> Tensor:
    """As `..orthogonal` defines it."""
    return matrices.new_empty(matrices.shape)
