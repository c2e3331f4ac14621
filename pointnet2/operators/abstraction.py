"""The passes of the fused layer, as `..fused` defines them.

`balls` is the (B, M, S) neighbours, followed by what `pack_balls` made of them. `first` is the
tensors of a `FirstLayer`. A backward pass ends its results with the gradients of those of them that
take one: the weight's if there is a weight, and otherwise the source's and the centres'.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..first_layer import FirstLayer
from .dispatch import gradient_of, operator

fused_operator = partial(operator, prefix="fused_")


@fused_operator
def pack_balls(backend: str, neighbours: Tensor, points_per_scene: int) -> list[Tensor]:
    """Each row's point, and whatever else the back end's `Balls` holds."""
    new_size = torch.library.get_ctx().new_dynamic_size
    point = neighbours.new_empty(new_size())
    if backend == "triton":
        return [point]
    ball, repeats = torch.empty_like(point), torch.empty_like(point, dtype=torch.float32)
    starts = point.new_empty(_ball_count(neighbours) + 1, dtype=torch.int64)
    return [point, ball, repeats, starts, starts.new_empty(new_size())]


@fused_operator
def first_moments(backend: str, balls: list[Tensor], first: list[Tensor]) -> Tensor:
    return first[0].new_empty(2, first[-1].shape[-1], dtype=torch.float64)


@fused_operator
def first_moments_backward(
    backend: str, balls: list[Tensor], first: list[Tensor], d_moments: Tensor
) -> list[Tensor]:
    return _empty_like(*FirstLayer(*first).differentiable())


@gradient_of(first_moments, keep=lambda inputs, output: inputs)
def _first_moments(backend: str, balls: list[Tensor], *arguments: Any) -> Any:
    return None, [None] * len(balls), _placed(first_moments_backward(backend, balls, *arguments))


@fused_operator
def hidden(
    backend: str,
    balls: list[Tensor],
    first: list[Tensor],
    act: Tensor,
    weight: Tensor,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """z2, in the `dtype` that the products' operands have too, and its moments.

    A processor that gains nothing from bfloat16 keeps to float32.
    """
    if backend == "numba":
        from ..cpu.abstraction import row_dtype  # which imports Numba

        dtype = row_dtype(dtype)
    z2 = weight.new_empty(balls[1].shape[0], weight.shape[1], dtype=dtype)
    return z2, weight.new_empty(2, weight.shape[1], dtype=torch.float64)


@fused_operator
def hidden_backward(
    backend: str,
    balls: list[Tensor],
    first: list[Tensor],
    act: Tensor,
    weight: Tensor,
    z2: Tensor,
    d_z2: Tensor,
    d_moments: Tensor,
) -> list[Tensor]:
    return _empty_like(act, weight, *FirstLayer(*first).differentiable())


@gradient_of(hidden, keep=lambda inputs, output: (*inputs[:-1], output[0]))
def _hidden(backend: str, balls: list[Tensor], *arguments: Any) -> Any:
    d_act, d_weight, *d_first = hidden_backward(backend, balls, *arguments)
    return None, [None] * len(balls), _placed(d_first), d_act, d_weight, None


@fused_operator
def pool(
    backend: str, balls: list[Tensor], z2: Tensor, act: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The maxima (B·M, C3), the row of its ball that holds each, the sum and the Gram matrix."""
    inputs, outputs = weight.shape
    best = weight.new_empty(_ball_count(balls[0]), outputs)
    total = weight.new_empty(inputs, dtype=torch.float64)
    return best, torch.empty_like(best, dtype=torch.uint8), total, total.new_empty(inputs, inputs)


@fused_operator
def pool_backward(
    backend: str,
    balls: list[Tensor],
    z2: Tensor,
    act: Tensor,
    weight: Tensor,
    winners: Tensor,
    d_best: Tensor,
    d_total: Tensor,
    d_gram: Tensor,
) -> list[Tensor]:
    return _empty_like(z2, act, weight)


@gradient_of(pool, keep=lambda inputs, output: (*inputs, output[1]))
def _pool(backend: str, balls: list[Tensor], *arguments: Any) -> Any:
    z2, act, weight, winners, d_best, _, d_total, d_gram = arguments
    gradients = pool_backward(backend, balls, z2, act, weight, winners, d_best, d_total, d_gram)
    return None, [None] * len(balls), *gradients


@fused_operator
def infer(
    backend: str,
    neighbours: Tensor,
    first: list[Tensor],
    act1: Tensor,
    weight2: Tensor,
    act2: Tensor,
    weight3: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """The maxima (B·M, C3) in one step, for fixed statistics and no gradient."""
    return weight3.new_empty(_ball_count(neighbours), weight3.shape[1])


def _ball_count(neighbours: Tensor) -> int:
    return neighbours.shape[0] * neighbours.shape[1]


def _empty_like(*tensors: Tensor) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in tensors]


def _placed(d_first: list[Tensor]) -> list[Tensor | None]:
    """A gradient or None for each tensor of `first`."""
    return [None, None, *d_first] if len(d_first) == 1 else [*d_first]
