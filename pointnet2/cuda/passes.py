"""The kernels of the fused layer. Each takes a `Matrix` through all its rows.

A program keeps to one block of channels and strides through the tiles. Sums have a leading axis
with one entry a program. No program reads what it or another has written, and only `d_source`
is shared: balls overlap, so it takes atomic additions, whose order is not repeatable.
"""

import triton
import triton.language as tl

from ..first_layer import MOST_NARROW_INPUTS
from .balls import Table, balls_of, rows_of
from .matrices import Matrix, cells, load_activation, multiply, read

NARROW = tl.constexpr(MOST_NARROW_INPUTS)


@triton.jit
def measure(
    table: Table,
    z: Matrix,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
    out: tl.tensor = None,  # (R, C): receives z
    moments: tl.tensor = None,  # (programs, 2, C)
) -> None:
    channels = _channels(0, BLOCK)
    total, squares = tl.zeros((BLOCK,), tl.float64), tl.zeros((BLOCK,), tl.float64)
    for tile in range(tl.program_id(2), table.rows // TILE, tl.num_programs(2)):
        rows = rows_of(table, tile, TILE)
        value = read(z, rows, channels)
        if out is not None:
            tl.store(cells(out, z.width, rows.number, channels), value)
        if moments is not None:
            # Squares are taken about the tile's mean, so that a large mean costs no digits.
            live, count = rows.live[None, :], tl.sum(rows.live.to(tl.int32))
            mean = tl.sum(tl.where(live, value, 0.0), axis=1) / count
            step = tl.where(live, value - mean[:, None], 0.0)
            wide = mean.to(tl.float64)
            total += wide * count
            squares += wide * wide * count + tl.sum(step * step, axis=1)
    if moments is not None:
        _store_sums(moments, z.width, channels, total, squares)


@triton.jit
def maximise(
    table: Table,
    z: Matrix,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
    BALL_ROWS: tl.constexpr,
    best: tl.tensor,  # (B·M, C)
    winners: tl.tensor = None,  # (B·M, C): the first slot that reaches the maximum
) -> None:
    channels = _channels(0, BLOCK)
    for tile in range(tl.program_id(2), table.rows // TILE, tl.num_programs(2)):
        rows = rows_of(table, tile, TILE)
        value = tl.where(rows.live[None, :], read(z, rows, channels), float("-inf"))
        value = value.reshape(BLOCK, TILE // BALL_ROWS, BALL_ROWS)
        top = tl.max(value, axis=2)
        ball, exists = balls_of(table, tile, TILE // BALL_ROWS)
        tl.store(cells(best, z.width, ball, channels), top, exists)
        if winners is not None:
            slot = tl.where(
                value == top[:, :, None],
                tl.arange(0, BALL_ROWS)[None, None, :],
                BALL_ROWS - 1,
            )
            tl.store(cells(winners, z.width, ball, channels), tl.min(slot, axis=2), exists)


@triton.jit
def correlate(
    table: Table,
    a: Matrix,
    b: Matrix,
    TILE: tl.constexpr,
    BLOCK_A: tl.constexpr,
    BLOCK_B: tl.constexpr,
    DTYPE: tl.constexpr,
    products: tl.tensor,  # (programs, Ca, Cb): aᵀb
    totals: tl.tensor = None,  # (programs, Ca): the sum of the rows of a
) -> None:
    of_a, of_b = _channels(0, BLOCK_A), _channels(1, BLOCK_B)
    product = tl.zeros((BLOCK_A, BLOCK_B), tl.float32)
    total = tl.zeros((BLOCK_A, TILE), tl.float32)
    for tile in range(tl.program_id(2), table.rows // TILE, tl.num_programs(2)):
        rows = rows_of(table, tile, TILE)
        left = tl.where(rows.live[None, :], read(a, rows, of_a), 0.0).to(DTYPE)
        product = multiply(left, read(b, rows, of_b).T, product, DTYPE)
        if totals is not None:
            total += left.to(tl.float32)
    at = tl.program_id(2) * a.width + of_a
    tl.store(cells(products, b.width, at, of_b), product.T)
    if totals is not None and tl.program_id(1) == 0:
        tl.store(totals + at, tl.sum(total, axis=1))


@triton.jit
def propagate(
    table: Table,
    gradient: Matrix,  # of z, or of act(z) if there is an activation
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
    z: Matrix,
    act: tl.tensor = None,  # (3, C)
    d_act: tl.tensor = None,  # (programs, 2, C)
    d_z: tl.tensor = None,  # (R, C), if z is stored
    d_weight: tl.tensor = None,  # (programs, NARROW, C), if z is a product of offsets
    d_source: tl.tensor = None,  # (B·N, C) and zeroed, if z is offsets
    d_centres: tl.tensor = None,  # (B·M, C), likewise
    BALL_ROWS: tl.constexpr = None,
) -> None:
    """Carry a gradient back to whatever z was read from."""
    channels = _channels(0, BLOCK)
    d_scale, d_shift = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    d_map = tl.zeros((BLOCK, NARROW), tl.float32)
    for tile in range(tl.program_id(2), table.rows // TILE, tl.num_programs(2)):
        rows = rows_of(table, tile, TILE)
        d = tl.where(rows.live[None, :], read(gradient, rows, channels), 0.0)
        if act is not None:
            scale, shift, floor = load_activation(act, z.width, channels)
            value = read(z, rows, channels)
            d = tl.where(value * scale + shift > floor, d, 0.0)
            d_scale += tl.sum(d * value, axis=1)
            d_shift += tl.sum(d, axis=1)
            d *= scale
        if d_z is not None:
            tl.store(cells(d_z, z.width, rows.number, channels), d)
        elif d_weight is not None:
            d_map = multiply(
                d, read(z.operands[0], rows, tl.arange(0, NARROW)).T, d_map, tl.float32
            )
        else:
            tl.atomic_add(
                cells(d_source, z.width, rows.point, channels), d, rows.live[None, :], sem="relaxed"
            )
            ball, exists = balls_of(table, tile, TILE // BALL_ROWS)
            d_ball = tl.sum(d.reshape(BLOCK, TILE // BALL_ROWS, BALL_ROWS), axis=2)
            tl.store(cells(d_centres, z.width, ball, channels), -d_ball, exists)
    if act is not None:
        _store_sums(d_act, z.width, channels, d_scale, d_shift)
    if d_weight is not None:
        inputs = tl.program_id(2) * NARROW + tl.arange(0, NARROW)
        tl.store(cells(d_weight, z.width, inputs, channels), d_map)


@triton.jit
def _channels(AXIS: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    return tl.program_id(AXIS) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _store_sums(
    sums: tl.tensor, WIDTH: tl.constexpr, channels: tl.tensor, first: tl.tensor, second: tl.tensor
) -> None:
    at = sums + tl.program_id(2) * 2 * WIDTH + channels
    tl.store(at, first)
    tl.store(at + WIDTH, second)
