"""The fused layer's passes, as `..fused` defines them: their formulas, buffers and launches."""

from functools import cache
from typing import Any

import torch
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from ..first_layer import MOST_NARROW_INPUTS, FirstLayer
from . import passes
from .balls import Balls, pack_balls, unpack_balls
from .matrices import Matrix, activated, added, affine, at_winners, first_rows, product, stored

PROGRAMS_PER_PROCESSOR = 6  # whole waves, whether its registers hold two at once or three


def first_moments(packed: list[Tensor], inputs: list[Tensor]) -> Tensor:
    return _measure(unpack_balls(packed), first_rows(FirstLayer(*inputs)))


def first_moments_backward(
    packed: list[Tensor], inputs: list[Tensor], d_moments: Tensor
) -> list[Tensor]:
    balls, first = unpack_balls(packed), FirstLayer(*inputs)
    z1 = first_rows(first)
    return _propagate_to_first(balls, _through_moments(z1, d_moments), z1, first)


def hidden(
    packed: list[Tensor], inputs: list[Tensor], act: Tensor, weight: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    balls, first = unpack_balls(packed, dtype), FirstLayer(*inputs)
    z2 = _empty(balls, balls.table.rows, weight.shape[1], dtype=balls.dtype)
    rows = product(activated(first_rows(first), act), weight, balls.dtype)
    return z2, _measure(balls, rows, out=z2)


def hidden_backward(
    packed: list[Tensor],
    inputs: list[Tensor],
    act: Tensor,
    weight: Tensor,
    z2: Tensor,
    d_z2: Tensor,
    d_moments: Tensor,
) -> list[Tensor]:
    balls, first = unpack_balls(packed, z2.dtype), FirstLayer(*inputs)
    z1, d_rows = first_rows(first), added(stored(d_z2), _through_moments(stored(z2), d_moments))
    d_h1, d_act = product(d_rows, weight.T, balls.dtype), _sums(balls, [z1], 2, len(weight))
    d_first = _propagate_to_first(balls, d_h1, z1, first, act=act, d_act=d_act)
    return [_with_floor(d_act), _correlate(balls, activated(z1, act), d_rows).sum(dim=0), *d_first]


def pool(packed: list[Tensor], z2: Tensor, act: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    balls, h2 = unpack_balls(packed, z2.dtype), activated(stored(z2), act)
    winners = _empty(balls, balls.table.balls, weight.shape[1], dtype=torch.uint8)
    best = _maximise(balls, product(h2, weight, balls.dtype), winners=winners)
    total = _sums(balls, [h2, h2], len(weight))
    gram = _correlate(balls, h2, h2, totals=total)
    return best, winners, total.sum(0, dtype=torch.float64), gram.sum(0, dtype=torch.float64)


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
    balls = unpack_balls(packed, z2.dtype)
    z, d_z3 = stored(z2), at_winners(d_best, winners)
    h2 = activated(z, act)
    dense = affine(product(h2, d_gram + d_gram.T, balls.dtype), torch.ones_like(d_total), d_total)
    d_h2 = added(product(d_z3, weight.T, balls.dtype), dense)
    d_z2, d_act = torch.empty_like(z2), _sums(balls, [z], 2, len(weight))
    _launch(passes.propagate, balls, [d_h2], z=z, act=act, d_act=d_act, d_z=d_z2)
    return [d_z2, _with_floor(d_act), _correlate(balls, h2, d_z3).sum(dim=0)]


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
    balls = unpack_balls([neighbours, *pack_balls(neighbours, first.source.shape[1])], dtype)
    # z2 is stored, or each block of z3's channels would compute all of it again.
    z2 = _empty(balls, balls.table.rows, weight2.shape[1], dtype=balls.dtype)
    rows = product(activated(first_rows(first), act1), weight2, balls.dtype)
    _launch(passes.measure, balls, [rows], out=z2)
    return _maximise(balls, product(activated(stored(z2), act2), weight3, balls.dtype))


def _through_moments(z: Matrix, d_moments: Tensor) -> Matrix:
    return affine(z, 2 * d_moments[1], d_moments[0])


def _with_floor(d_act: Tensor) -> Tensor:
    return pad(d_act.sum(dim=0), (0, 0, 0, 1))


def _measure(balls: Balls, z: Matrix, **options: Tensor) -> Tensor:
    moments = _sums(balls, [z], 2, z.width.value, dtype=torch.float64)
    _launch(passes.measure, balls, [z], moments=moments, **options)
    return moments.sum(dim=0)


def _maximise(balls: Balls, z: Matrix, **options: Tensor) -> Tensor:
    best = _empty(balls, balls.table.balls, z.width.value)
    _launch(passes.maximise, balls, [z], BALL_ROWS=balls.ball_rows, best=best, **options)
    return best


def _correlate(balls: Balls, a: Matrix, b: Matrix, **options: Tensor) -> Tensor:
    """Each program's part of aᵀb."""
    products = _sums(balls, [a, b], a.width.value, b.width.value)
    dtype = tl.bfloat16 if balls.dtype == torch.bfloat16 else tl.float32
    # Balls need not be whole here, and two operands of a full tile would overflow the registers.
    _launch(passes.correlate, balls, [a, b], tile=32, DTYPE=dtype, products=products, **options)
    return products


def _propagate_to_first(
    balls: Balls, gradient: Matrix, z1: Matrix, first: FirstLayer, **options: Any
) -> list[Tensor]:
    if first.weight is not None:
        d_weight = _sums(balls, [z1], MOST_NARROW_INPUTS, z1.width.value)
        _launch(passes.propagate, balls, [gradient], z=z1, d_weight=d_weight, **options)
        return [d_weight[:, : len(first.weight)].sum(dim=0)]
    d_source, d_centres = (_empty(balls, *x.shape) for x in (first.source, first.centres))
    options |= {
        "d_source": d_source.zero_(),
        "d_centres": d_centres,
        "BALL_ROWS": balls.ball_rows,
    }
    _launch(passes.propagate, balls, [gradient], z=z1, **options)
    return [d_source, d_centres]


def _empty(balls: Balls, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return balls.table.point.new_empty(shape, dtype=dtype)


def _sums(balls: Balls, matrices: list[Matrix], *shape: int, **options: Any) -> Tensor:
    """Room for a sum from each program of a launch on these matrices."""
    return _empty(balls, _grid(balls, matrices)[2], *shape, **options)


def _launch(kernel: Any, balls: Balls, matrices: list[Matrix], **arguments: Any) -> None:
    tile = arguments.pop("tile", balls.tile)
    options = {"num_warps": max(tile // 16, 4), "num_stages": 1, "enable_fp_fusion": True}
    with torch.cuda.device_of(balls.table.point):
        kernel[_grid(balls, matrices)](
            balls.table, *matrices, tile, *map(_block, matrices), **arguments, **options
        )


def _block(matrix: Matrix) -> int:
    """How many channels a program takes. It divides the width, so no channel needs a mask."""
    return 32 if matrix.width.value % 64 else 64


def _grid(balls: Balls, matrices: list[Matrix]) -> tuple[int, int, int]:
    """Blocks of channels come first: programs that read the same rows then run together."""
    a, b, *_ = [matrix.width.value // _block(matrix) for matrix in matrices] + [1]
    programs = PROGRAMS_PER_PROCESSOR * _processors(balls.table.point.device)
    return a, b, min(max(programs // (a * b), 1), balls.table.rows // balls.tile)


@cache
def _processors(device: torch.device) -> int:
    if device.type != "cuda":
        return 1  # Triton's interpreter
    return torch.cuda.get_device_properties(device).multi_processor_count
