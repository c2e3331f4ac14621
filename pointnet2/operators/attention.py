"""A V, or Aᵀ V if transposed, for the A that `..attention` defines."""

from typing import Any

from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def attention(
    backend: str, queries: Tensor, keys: Tensor, values: Tensor, transposed: bool
) -> Tensor:
    rows = (keys if transposed else queries).shape[1]
    return values.new_empty(values.shape[0], rows, values.shape[2])


@operator
def attention_backward(
    backend: str, queries: Tensor, keys: Tensor, values: Tensor, transposed: bool, d_out: Tensor
) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in (queries, keys, values)]


@gradient_of(attention, keep=lambda inputs, output: inputs)
def _attention(*arguments: Any) -> Any:
    return None, *attention_backward(*arguments), None
