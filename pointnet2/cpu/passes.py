"""The kernels of the fused layer, as `..fused` defines them.

A thread takes a run of tiles and keeps each in cache from its first step to its last. Sums have a
leading axis with one entry a thread, so results do not depend on timing. Each kernel is compiled
for the precision of its weights, which come from `products.right_operand`.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from ..first_layer import MOST_NARROW_INPUTS
from .balls import Arrays, Balls, gather, gather_inputs, point_shift, rows_of, scatter, tiles_of
from .launch import borrowing, reordered, threaded
from .products import PANEL, left_dtype, multiply, paired, scratch
from .rows import TILE, activate, activate_backward, add_moments, moments_backward
from .vectors import LANES, add_to, floats, if_greater, load, store


@threaded
def input_moments(balls: Balls, first: Arrays, total: ndarray, gram: ndarray) -> None:
    """The sum of a narrow first layer's inputs, and the upper half of their Gram matrix."""
    for task in prange(balls.tasks):
        inputs = scratch(MOST_NARROW_INPUTS, TILE)
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            gather_inputs(balls, first, tile, inputs)
            _add_input_moments(inputs, balls.repeats[at:stop], total[task], gram[task])


@threaded
def first_moments(balls: Balls, first: Arrays, moments: ndarray) -> None:
    for task in prange(balls.tasks):
        inputs, z1 = scratch(MOST_NARROW_INPUTS, TILE), scratch(TILE, moments.shape[2])
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            gather(balls, first, tile, inputs, z1)
            add_moments(z1, balls.repeats[at:stop], moments[task])


@threaded
def first_moments_backward(
    balls: Balls, first: Arrays, d_moments: ndarray, d_first: Arrays
) -> None:
    for task in prange(balls.tasks):
        for tile in tiles_of(balls, task):
            _scatter_through_moments(balls, first, tile, d_moments, d_first, task)


@threaded
def hidden(
    balls: Balls, first: Arrays, act: ndarray, weight: ndarray, z2: ndarray, moments: ndarray
) -> None:
    width1 = act.shape[1]
    for task in prange(balls.tasks):
        inputs, z1 = scratch(MOST_NARROW_INPUTS, TILE), scratch(TILE, width1)
        h1 = scratch(TILE, width1, z2.dtype)
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            gather(balls, first, tile, inputs, z1)
            activate(z1, stop - at, act, h1)
            multiply(h1[: stop - at], weight, z2[at:], False, (z2[stop : stop + TILE],))
            add_moments(z2[at:], balls.repeats[at:stop], moments[task])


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
    _, width1, width2 = d_weight.shape
    for task in prange(balls.tasks):
        inputs, z1 = scratch(MOST_NARROW_INPUTS, TILE), scratch(TILE, width1)
        h1, d_z = scratch(TILE, width1, z2.dtype), scratch(TILE, width2, z2.dtype)
        room1, room2 = scratch(TILE // 2, width1, np.int32), scratch(TILE // 2, width2, np.int32)
        d_h1 = d_z1 = scratch(TILE, width1)
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            count, upcoming = stop - at, slice(stop, stop + TILE)
            gather(balls, first, tile, inputs, z1)
            activate(z1, count, act, h1)
            moments_backward(z2[at:], balls.repeats[at:stop], d_moments, d_z2[at:], d_z)
            left, right = paired(h1, count, room1), paired(d_z, count, room2)
            multiply(left[:, :width1].T, right[:, :width2], d_weight[task], True, (z2[upcoming],))
            multiply(d_z[:count], transposed, d_h1, False, (d_z2[upcoming],))
            activate_backward(z1, count, act, d_h1, d_z1, d_act[task])
            scatter(balls, d_first, tile, inputs, d_z1, task)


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
    width2, width3 = z2.shape[1], best.shape[1]
    for task in prange(balls.tasks):
        h2, z3 = scratch(TILE, width2, z2.dtype), scratch(TILE, width3)
        room = scratch(TILE // 2, width2, np.int32)
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            activate(z2[at:], stop - at, act, h2)
            multiply(h2[: stop - at], weight, z3, False, (z2[stop : stop + TILE],))
            _find_best(balls, tile, z3, best, winners)
            _add_gram(h2, balls.repeats[at:stop], room, total[task], gram[task])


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
    width2 = z2.shape[1]
    for task in prange(balls.tasks):
        h2, d_h2 = scratch(TILE, width2, z2.dtype), scratch(TILE, width2)
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            activate(z2[at:], stop - at, act, h2)
            multiply(h2[: stop - at], d_gram, d_h2, False, (d_z2[at:stop], z2[stop : stop + TILE]))
            _complete_gradient(
                balls, tile, h2, columns, winners, d_best, d_total, d_h2, d_columns[task]
            )
            activate_backward(z2[at:], stop - at, act, d_h2, d_z2[at:], d_act[task])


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
    widest = max(act1.shape[1], act2.shape[1], best.shape[1])
    for task in prange(balls.tasks):
        inputs, z = scratch(MOST_NARROW_INPUTS, TILE), scratch(TILE, widest)
        h = scratch(TILE, widest, left_dtype(weight2))
        for tile in tiles_of(balls, task):
            at, stop = rows_of(balls, tile)
            gather(balls, first, tile, inputs, z)
            activate(z, stop - at, act1, h)
            multiply(h[: stop - at], weight2, z, False)
            activate(z, stop - at, act2, h)
            multiply(h[: stop - at], weight3, z, False)
            _find_best(balls, tile, z, best, None)


@reordered
def _add_input_moments(inputs: ndarray, repeats: ndarray, total: ndarray, gram: ndarray) -> None:
    for a in range(len(gram)):
        for b in range(a, len(gram)):
            plain = products = 0.0
            for i in range(len(repeats)):
                weighted = np.float64(repeats[i]) * inputs[a, i]
                plain += weighted
                products += weighted * inputs[b, i]
            gram[a, b] += products
        total[a] += plain


@borrowing
def _scatter_through_moments(
    balls: Balls, first: Arrays, tile: int, d_moments: ndarray, d_first: Arrays, task: int
) -> None:
    """`gather`, `moments_backward` and `scatter` for wide inputs, with no tile between them."""
    (source, centres, _), (d_source, d_centres, _) = first, d_first
    shift = point_shift(balls, d_source, tile, task)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        for c in range(0, source.shape[1], LANES):
            offset, slope = load(d_moments, 0, c), load(d_moments, 1, c) * 2
            centre, d_centre = load(centres, ball, c), floats(0)
            for row in range(balls.starts[ball], balls.starts[ball + 1]):
                point = balls.point[row]
                gradient = ((load(source, point, c) - centre) * slope + offset) * balls.repeats[row]
                add_to(d_source, point + shift, c, gradient)
                d_centre -= gradient
            store(d_centres, ball, c, d_centre)


@borrowing
def _find_best(balls: Balls, tile: int, z: ndarray, best: ndarray, winners: ndarray | None) -> None:
    """Each ball's maximum, and the first of its rows to reach it."""
    at, _ = rows_of(balls, tile)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        start, stop = balls.starts[ball] - at, balls.starts[ball + 1] - at
        for c in range(0, best.shape[1], LANES):
            top, winner, place = load(z, start, c), floats(0), floats(0)
            for i in range(start + 1, stop):
                value, place = load(z, i, c), place + 1
                winner = if_greater(value, top, place, winner)
                top = if_greater(value, top, value, top)
            store(best, ball, c, top)
            if winners is not None:
                store(winners, ball, c, winner)


@borrowing
def _add_gram(h: ndarray, repeats: ndarray, room: ndarray, total: ndarray, gram: ndarray) -> None:
    """Add a tile's rows to their sum and to the upper half of their Gram matrix. Spoils `h`."""
    for c in range(0, len(gram), LANES):
        column_sums = floats(0)
        for i in range(len(repeats)):
            column_sums += load(h, i, c) * repeats[i]
        add_to(total, 0, c, column_sums)
    for i in range(len(repeats)):
        if repeats[i] != 1:
            for c in range(0, len(gram), LANES):
                store(h, i, c, load(h, i, c) * np.sqrt(repeats[i]))
    words = paired(h, len(repeats), room)
    for start in range(0, len(gram), PANEL):
        stop = start + PANEL
        multiply(words[:, :stop].T, words[:, start:stop], gram[:, start:], True)


@borrowing
def _complete_gradient(
    balls: Balls,
    tile: int,
    h: ndarray,
    columns: ndarray,
    winners: ndarray,
    d_best: ndarray,
    d_total: ndarray,
    d_h: ndarray,
    d_columns: ndarray,
) -> None:
    """To `d_h`, which holds the Gram matrix's part, add those of the sum and of the maxima."""
    at, stop = rows_of(balls, tile)
    first, last = np.uint64(balls.tiles[tile]), np.uint64(balls.tiles[tile + 1])
    for c in range(0, columns.shape[1], LANES):
        shared = load(d_total, 0, c)
        for i in range(stop - at):
            store(d_h, i, c, (load(d_h, i, c) + shared) * balls.repeats[at + i])
        # Each output reaches only the row that won it.
        for output in range(np.uint64(len(columns))):
            column, d_column = load(columns, output, c), load(d_columns, output, c)
            for ball in range(first, last):
                gradient, row = (
                    d_best[ball, output],
                    balls.starts[ball] - at + winners[ball, output],
                )
                d_column += load(h, row, c) * gradient
                add_to(d_h, row, c, column * gradient)
            store(d_columns, output, c, d_column)
