"""The fused layer's passes on tensors: their buffers, and the sums over threads.

z2, its gradient and the operands of the products may be bfloat16. Sums, weights' gradients and z1,
which holds the positions, never are.
"""

import numpy as np
import torch
from torch import Tensor

from ..first_layer import FirstLayer
from . import passes
from .balls import Arrays, Balls, first_scene, pack_balls, unpack_balls
from .products import LINE, right_operand
from .vectors import HAS_BFLOAT16


def row_dtype(wanted: torch.dtype) -> torch.dtype:
    """The precision that the rows are given: bfloat16 only where it is the faster one."""
    return wanted if HAS_BFLOAT16 else torch.float32


def first_moments(packed: list[Tensor], inputs: list[Tensor]) -> Tensor:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    if first.weight is not None:
        (total, gram), weight = _input_moments(balls, first), first.weight.double()
        return torch.stack([total @ weight, (gram @ weight * weight).sum(dim=0)])
    moments = _sums(balls, 2, first.source.shape[2])
    passes.first_moments(balls, _arrays(first), moments)
    return moments.sum(dim=0)


def first_moments_backward(
    packed: list[Tensor], inputs: list[Tensor], d_moments: Tensor
) -> list[Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    if first.weight is not None:
        (total, gram), weight = _input_moments(balls, first), first.weight.double()
        return [(total[:, None] * d_moments[0] + 2 * gram @ weight * d_moments[1]).float()]
    d_first = _empty_gradients(balls, first)
    passes.first_moments_backward(balls, _arrays(first), d_moments.float(), d_first)
    return _joined_gradients(balls, first, d_first)


def hidden(
    packed: list[Tensor], inputs: list[Tensor], act: Tensor, weight: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    z2 = _per_row(balls, weight.shape[1], row_dtype(dtype))
    moments = _sums(balls, 2, weight.shape[1])
    passes.hidden(balls, _arrays(first), act, right_operand(weight, z2.dtype), z2, moments)
    return z2, moments.sum(dim=0)


def hidden_backward(
    packed: list[Tensor],
    inputs: list[Tensor],
    act: Tensor,
    weight: Tensor,
    z2: Tensor,
    d_z2: Tensor,
    d_moments: Tensor,
) -> list[Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    d_act, d_weight = _sums(balls, *act.shape), _sums(balls, *weight.shape).float()
    d_first = _empty_gradients(balls, first)
    given = act, right_operand(weight.T, z2.dtype), z2, d_z2, d_moments.float()
    passes.hidden_backward(balls, _arrays(first), *given, d_act, d_weight, d_first)
    return [d_act.sum(0).float(), d_weight.sum(0), *_joined_gradients(balls, first, d_first)]


def pool(packed: list[Tensor], z2: Tensor, act: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    balls, (inputs, outputs) = unpack_balls(packed), weight.shape
    best = weight.new_empty(len(balls.starts) - 1, outputs)
    winners = torch.empty_like(best, dtype=torch.uint8)
    total, gram = _sums(balls, 1, inputs), _sums(balls, inputs, inputs)
    passes.pool(balls, z2, act, right_operand(weight, z2.dtype), best, winners, total, gram)
    return best, winners, total.sum(dim=(0, 1)), _mirrored(gram.sum(dim=0))


def pool_backward(
    packed: list[Tensor],
    z2: Tensor,
    act: Tensor,
    weight: Tensor,
    winners: Tensor,
    d_best: Tensor,
    d_total: Tensor,
    d_gram: Tensor,
) -> list[Tensor]:
    balls = unpack_balls(packed)
    d_z2, d_act = _per_row(balls, z2.shape[1], z2.dtype), _sums(balls, *act.shape)
    d_columns = _sums(balls, *weight.T.shape).float()
    given = d_best, d_total.float()[None], right_operand(d_gram + d_gram.T, z2.dtype)
    columns = weight.T.contiguous()
    passes.pool_backward(balls, z2, act, columns, winners, *given, d_z2, d_act, d_columns)
    return [d_z2, d_act.sum(dim=0).float(), d_columns.sum(dim=0).T]


def infer(
    neighbours: Tensor,
    inputs: list[Tensor],
    act1: Tensor,
    weight2: Tensor,
    act2: Tensor,
    weight3: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    first = FirstLayer(*inputs)
    balls = unpack_balls([neighbours, *pack_balls(neighbours, first.source.shape[1])])
    best = weight3.new_empty(len(balls.starts) - 1, weight3.shape[1])
    weight2, weight3 = (right_operand(weight, row_dtype(dtype)) for weight in (weight2, weight3))
    passes.infer(balls, _arrays(first), act1, weight2, act2, weight3, best)
    return best


def _input_moments(balls: Balls, first: FirstLayer) -> tuple[Tensor, Tensor]:
    """The sum and the Gram matrix of narrow inputs. z1's moments follow from these few numbers."""
    width = first.source.shape[2]
    total, gram = _sums(balls, width), _sums(balls, width, width)
    passes.input_moments(balls, _arrays(first), total, gram)
    return total.sum(dim=0), _mirrored(gram.sum(dim=0))


def _mirrored(upper: Tensor) -> Tensor:
    return upper.triu() + upper.triu(1).T


def _sums(balls: Balls, *shape: int) -> Tensor:
    return torch.zeros(balls.tasks, *shape, dtype=torch.float64)


def _per_row(balls: Balls, width: int, dtype: torch.dtype) -> Tensor:
    # NumPy asks for huge pages, which are far cheaper to touch for the first time.
    size, line = len(balls.point) * width * dtype.itemsize, 4 * LINE
    memory = np.empty(size + line, np.uint8)
    aligned = memory[-memory.ctypes.data % line :][:size]
    return torch.from_numpy(aligned).view(dtype).view(-1, width)


def _arrays(first: FirstLayer) -> Arrays:
    source, centres = (x.detach().flatten(0, 1).numpy() for x in first[:2])
    weight = first.source.new_empty(0, source.shape[1]) if first.weight is None else first.weight
    return source, centres, weight.detach().numpy()


def _empty_gradients(balls: Balls, first: FirstLayer) -> Arrays:
    scenes, points, width = first.source.shape
    shapes: list[tuple[int, ...]]
    if first.weight is None:
        copies = scenes + balls.tasks
        shapes = [(copies * points, width), (len(balls.starts) - 1, width), (balls.tasks, 0, width)]
    else:
        shapes = [(0, 0), (0, 0), (balls.tasks, *first.weight.shape)]
    return tuple(torch.zeros(shape, dtype=torch.float32).numpy() for shape in shapes)


def _joined_gradients(balls: Balls, first: FirstLayer, d_first: Arrays) -> list[Tensor]:
    d_source, d_centres, d_weight = map(torch.from_numpy, d_first)
    if first.weight is not None:
        return [d_weight.sum(dim=0)]
    d_source = d_source.view(-1, *first.source.shape[1:])
    for task in range(balls.tasks):
        d_source[first_scene(balls, task)] += d_source[balls.scenes + task]
    return [d_source[: balls.scenes], d_centres.view_as(first.centres)]
