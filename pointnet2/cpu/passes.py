"""The kernels of the fused layer, as `..fused` defines them.

A thread takes a run of tiles and keeps each in cache from its first step to its last. Sums have a
leading axis with one entry a thread, so results do not depend on timing.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from ..first_layer import MOST_NARROW_INPUTS
from .balls import Balls, gather, rows_of, scatter, tiles_of
from .launch import contracted, threaded
from .products import LINE, PANEL, add_scaled, address, multiply, scratch
from .rows import TILE, activate_backward, activate_rows, add_moments, moments_backward

Arrays = tuple[ndarray, ...]


@threaded
def first_moments(balls: Balls, first: Arrays, moments: ndarray) -> None:
    for task in prange(balls.tasks):
        inputs, z1 = scratch(TILE, MOST_NARROW_INPUTS), scratch(TILE, moments.shape[2])
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            gather(balls, first, at, count, inputs, z1)
            add_moments(z1, np.int64(0), balls.repeats[at : at + count], moments[task])


@threaded
def first_moments_backward(
    balls: Balls, first: Arrays, d_moments: ndarray, d_first: Arrays
) -> None:
    width, top = d_moments.shape[1], np.int64(0)
    for task in prange(balls.tasks):
        inputs, z1 = scratch(TILE, MOST_NARROW_INPUTS), scratch(TILE, width)
        d_z1, nothing = scratch(TILE, width), np.zeros((TILE, width), np.float32)
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            gather(balls, first, at, count, inputs, z1)
            moments_backward(z1, top, balls.repeats[at : at + count], d_moments, nothing, d_z1, top)
            scatter(balls, d_first, at, count, inputs, d_z1, task)


@threaded
def hidden(
    balls: Balls, first: Arrays, act: ndarray, weight: ndarray, z2: ndarray, moments: ndarray
) -> None:
    (width1, width2), top = weight.shape, np.int64(0)
    for task in prange(balls.tasks):
        inputs, z1 = scratch(TILE, MOST_NARROW_INPUTS), scratch(TILE, width1)
        h1, z = scratch(TILE, width1), scratch(TILE, width2)
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            gather(balls, first, at, count, inputs, z1)
            activate_rows(z1, top, count, act, h1, top)
            multiply(h1[:count, :width1], weight, z[:count, :width2], False)
            add_moments(z, top, balls.repeats[at : at + count], moments[task])
            _copy_rows(z, count, z2, at)


@threaded
def hidden_backward(
    balls: Balls,
    first: Arrays,
    act: ndarray,
    transposed: ndarray,
    z2: ndarray,
    d_z2: ndarray,
    d_moments: ndarray,
    d_act: ndarray,
    d_weight: ndarray,
    d_first: Arrays,
) -> None:
    (width2, width1), top = transposed.shape, np.int64(0)
    for task in prange(balls.tasks):
        inputs, z1 = scratch(TILE, MOST_NARROW_INPUTS), scratch(TILE, width1)
        h1, d_z1, d_z = scratch(TILE, width1), scratch(TILE, width1), scratch(TILE, width2)
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            gather(balls, first, at, count, inputs, z1)
            activate_rows(z1, top, count, act, h1, top)
            moments_backward(z2, at, balls.repeats[at : at + count], d_moments, d_z2, d_z, top)
            multiply(h1[:count, :width1].T, d_z[:count, :width2], d_weight[task][:, :width2], True)
            d_h1 = h1
            multiply(d_z[:count, :width2], transposed, d_h1[:count, :width1], False)
            activate_backward(z1, top, count, act, d_h1, top, d_z1, d_act[task])
            scatter(balls, d_first, at, count, inputs, d_z1, task)


@threaded
def pool(
    balls: Balls,
    z2: ndarray,
    act: ndarray,
    weight: ndarray,
    best: ndarray,
    winners: ndarray,
    total: ndarray,
    gram: ndarray,
) -> None:
    (width2, width3), top = weight.shape, np.int64(0)
    for task in prange(balls.tasks):
        h2, z3, square = scratch(TILE, width2), scratch(TILE, width3), scratch(width2, width2)
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            activate_rows(z2, at, count, act, h2, top)
            multiply(h2[:count, :width2], weight, z3[:count, :width3], False)
            _find_winners(balls, tile, z3, best, winners)
            _add_gram(h2, balls.repeats[at : at + count], square, total[task], gram[task])


@threaded
def pool_backward(
    balls: Balls,
    z2: ndarray,
    act: ndarray,
    columns: ndarray,
    winners: ndarray,
    d_best: ndarray,
    d_total: ndarray,
    d_gram: ndarray,
    d_z2: ndarray,
    d_act: ndarray,
    d_columns: ndarray,
) -> None:
    width2, top = z2.shape[1], np.int64(0)
    for task in prange(balls.tasks):
        h2, d_h2 = scratch(TILE, width2), scratch(TILE, width2)
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            activate_rows(z2, at, count, act, h2, top)
            multiply(h2[:count, :width2], d_gram, d_h2[:count, :width2], False)
            _add_and_repeat(d_h2, d_total, balls.repeats[at : at + count])
            _credit_winners(balls, tile, h2, columns, winners, d_best, d_h2, d_columns[task])
            activate_backward(z2, at, count, act, d_h2, top, d_z2, d_act[task])


@threaded
def infer(
    balls: Balls,
    first: Arrays,
    act1: ndarray,
    weight2: ndarray,
    act2: ndarray,
    weight3: ndarray,
    best: ndarray,
) -> None:
    width1, (width2, width3), top = len(weight2), weight3.shape, np.int64(0)
    widest = max(width1, width2, width3)
    for task in prange(balls.tasks):
        inputs, z, h = (
            scratch(TILE, MOST_NARROW_INPUTS),
            scratch(TILE, widest),
            scratch(TILE, widest),
        )
        for tile in tiles_of(balls, task):
            at, count = rows_of(balls, tile)
            gather(balls, first, at, count, inputs, z)
            activate_rows(z, top, count, act1, h, top)
            multiply(h[:count, :width1], weight2, z[:count, :width2], False)
            activate_rows(z, top, count, act2, h, top)
            multiply(h[:count, :width2], weight3, z[:count, :width3], False)
            _find_best(balls, tile, z, best)


@contracted
def _copy_rows(tile: ndarray, count: int, out: ndarray, to: int) -> None:
    for i in range(count):
        for c in range(out.shape[1]):
            out[to + i, c] = tile[i, c]


@contracted
def _find_best(balls: Balls, tile: int, z: ndarray, best: ndarray) -> None:
    at, _ = rows_of(balls, tile)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        start, stop = balls.starts[ball] - at, balls.starts[ball + 1] - at
        for c in range(best.shape[1]):
            best[ball, c] = z[start, c]
        for i in range(start + 1, stop):
            for c in range(best.shape[1]):
                best[ball, c] = z[i, c] if z[i, c] > best[ball, c] else best[ball, c]


@contracted
def _find_winners(balls: Balls, tile: int, z: ndarray, best: ndarray, winners: ndarray) -> None:
    """Each ball's maximum, and the first slot that reaches it."""
    _find_best(balls, tile, z, best)
    at, _ = rows_of(balls, tile)
    first_slot = np.zeros(best.shape[1], np.int32)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        start = balls.starts[ball] - at
        last = np.int32(balls.starts[ball + 1] - balls.starts[ball] - 1)
        first_slot[:] = last
        for slot in range(last):
            for c in range(len(first_slot)):
                first_slot[c] = min(
                    first_slot[c], np.int32(slot) if z[start + slot, c] == best[ball, c] else last
                )
        for c in range(len(first_slot)):
            winners[ball, c] = first_slot[c]


@contracted
def _add_gram(h: ndarray, repeats: ndarray, square: ndarray, total: ndarray, gram: ndarray) -> None:
    """Add a tile's rows to their sum and to the upper half of their Gram matrix. Spoils `h`."""
    count, width = len(repeats), len(total)
    sums = np.zeros(width, np.float32)
    for i in range(count):
        repeat = repeats[i]
        for c in range(width):
            sums[c] += repeat * h[i, c]
        if repeat != 1:
            root = np.sqrt(repeat)
            for c in range(width):
                h[i, c] *= root
    for c in range(width):
        total[c] += sums[c]
    for stop in range(PANEL, width + 1, PANEL):
        start = stop - PANEL
        multiply(h[:count, :stop].T, h[:count, start:stop], square[:stop, start:stop], False)
        for row in range(stop):
            for c in range(PANEL):
                gram[row, np.uint64(start + c)] += square[row, np.uint64(start + c)]


@contracted
def _add_and_repeat(d_h: ndarray, d_total: ndarray, repeats: ndarray) -> None:
    for i in range(len(repeats)):
        repeat = repeats[i]
        for c in range(len(d_total)):
            d_h[i, c] = (d_h[i, c] + d_total[c]) * repeat


@contracted
def _credit_winners(
    balls: Balls,
    tile: int,
    h: ndarray,
    columns: ndarray,
    winners: ndarray,
    d_best: ndarray,
    d_h: ndarray,
    d_columns: ndarray,
) -> None:
    """The sparse part of the gradient: each output reaches only the row that won it."""
    at, _ = rows_of(balls, tile)
    live = np.empty(len(columns) + 1, np.uint32)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        count = 0
        for output in range(len(columns)):  # ReLU leaves about half, too many to branch on
            live[count] = output
            count += d_best[ball, output] != 0
        for n in range(count):
            output = live[n]
            gradient, row = d_best[ball, output], balls.starts[ball] - at + winners[ball, output]
            for c in range(0, columns.shape[1], LINE):
                add_scaled(address(d_h, row, c), address(columns, output, c), gradient)
                add_scaled(address(d_columns, output, c), address(h, row, c), gradient)
