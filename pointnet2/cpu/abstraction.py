"""The fused layer's passes on tensors: their buffers, and the sums over threads.

They compute in float32, which is the only `dtype` that they are given.
"""

import numpy as np
import torch
from torch import Tensor

from ..first_layer import FirstLayer
from . import passes
from .balls import Balls, pack_balls, scenes_of_copies, unpack_balls
from .passes import Arrays
from .products import padded


def first_moments(packed: list[Tensor], inputs: list[Tensor]) -> Tensor:
    balls, arrays = unpack_balls(packed), _arrays(FirstLayer(*inputs))
    moments = _sums(balls, 2, arrays[2].shape[1])
    passes.first_moments(balls, arrays, moments)
    return moments.sum(dim=0)


def first_moments_backward(
    packed: list[Tensor], inputs: list[Tensor], d_moments: Tensor
) -> list[Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    d_first = _empty_gradients(balls, first)
    passes.first_moments_backward(balls, _arrays(first), d_moments.float(), d_first)
    return _joined_gradients(balls, first, d_first)


def hidden(
    packed: list[Tensor], inputs: list[Tensor], act: Tensor, weight: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    z2, moments = _per_row(balls, weight.shape[1]), _sums(balls, 2, weight.shape[1])
    passes.hidden(balls, _arrays(first), act, padded(weight), z2, moments)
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
    given = act, padded(weight.T), z2, d_z2, d_moments.float()
    passes.hidden_backward(balls, _arrays(first), *given, d_act, d_weight, d_first)
    return [d_act.sum(0).float(), d_weight.sum(0), *_joined_gradients(balls, first, d_first)]


def pool(packed: list[Tensor], z2: Tensor, act: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    balls, (inputs, outputs) = unpack_balls(packed), weight.shape
    best = z2.new_empty(len(balls.starts) - 1, outputs)
    winners = torch.empty_like(best, dtype=torch.uint8)
    total, gram = _sums(balls, inputs), _sums(balls, inputs, inputs)
    passes.pool(balls, z2, act, padded(weight), best, winners, total, gram)
    upper = gram.sum(dim=0).triu()
    return best, winners, total.sum(dim=0), upper + upper.triu(1).T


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
    d_z2, d_act = _per_row(balls, z2.shape[1]), _sums(balls, *act.shape)
    d_columns = _sums(balls, *weight.T.shape).float()
    given = d_best, d_total.float(), padded(d_gram + d_gram.T)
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
    passes.infer(balls, _arrays(first), act1, padded(weight2), act2, padded(weight3), best)
    return best


def _sums(balls: Balls, *shape: int) -> Tensor:
    return torch.zeros(balls.tasks, *shape, dtype=torch.float64)


def _per_row(balls: Balls, width: int) -> Tensor:
    # NumPy asks for huge pages, which are far cheaper to touch for the first time.
    return torch.from_numpy(np.empty((len(balls.point), width), np.float32))


def _arrays(first: FirstLayer) -> Arrays:
    source, centres = (x.detach().flatten(0, 1).numpy() for x in first[:2])
    weight = first.source.new_empty(0, source.shape[1]) if first.weight is None else first.weight
    return source, centres, weight.detach().numpy()


def _empty_gradients(balls: Balls, first: FirstLayer) -> Arrays:
    scenes, points, width = first.source.shape
    shapes: list[tuple[int, ...]]
    if first.weight is None:
        copies = scenes + balls.tasks - 1
        shapes = [(copies * points, width), (len(balls.starts) - 1, width), (balls.tasks, 0, width)]
    else:
        shapes = [(0, 0), (0, 0), (balls.tasks, *first.weight.shape)]
    return tuple(torch.zeros(shape, dtype=torch.float32).numpy() for shape in shapes)


def _joined_gradients(balls: Balls, first: FirstLayer, d_first: Arrays) -> list[Tensor]:
    d_source, d_centres, d_weight = map(torch.from_numpy, d_first)
    if first.weight is not None:
        return [d_weight.sum(dim=0)]
    owners = torch.from_numpy(scenes_of_copies(balls))
    copies = d_source.view(len(owners), *first.source.shape[1:])
    joined = torch.zeros_like(first.source).index_add_(0, owners, copies)
    return [joined, d_centres.view_as(first.centres)]
