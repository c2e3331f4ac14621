"""A linear map and its gradients, and in inference its norm and ReLU too.

PyTorch's float32 product is half as fast on AMD's processors. oneDNN's is not, but it compiles
for each new number of rows, and every room has another.

Rows are float32, or bfloat16 with an even number of inputs and of outputs. Weights are float32.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import as_array, as_rows
from .launch import borrowing, contracted, share, thread_count, threaded
from .products import (
    PANEL,
    as_right,
    copy_rows,
    for_rows,
    multiply,
    right_room,
    scratch,
    transposed,
    whole_panels,
    zeros,
)
from .vectors import add_to, floats, larger, load, load_within, store_within

TILE, DEEP = 96, 192  # rows at a time: forward, and where they are summed over
NO_BIAS, NO_NORM = np.empty(0, np.float32), np.empty((0, 0), np.float32)


def dense(
    x: Tensor,
    beside: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    norm: list[Tensor],
    eps: float,
) -> Tensor:
    rows, weights = as_rows(x), as_array(weight)
    more = np.empty((len(rows), 0), rows.dtype) if beside is None else as_rows(beside)
    check_channels(rows.shape[1] + more.shape[1], weights)
    if len(more) != len(rows):
        raise RuntimeError(f"{len(more)} rows cannot lie beside {len(rows)}")
    out = x.new_empty((*x.shape[:-1], len(weights)))
    shift = NO_BIAS if bias is None else as_array(bias)
    _dense_batch(rows, more, weights, shift, stacked(norm), eps, as_rows(out), thread_count())
    return out


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return dense(x, None, weight, bias, [], 0.0)


def linear_backward(
    x: Tensor, weight: Tensor, d_out: Tensor, for_x: bool
) -> tuple[Tensor, Tensor, Tensor]:
    outputs, inputs = weight.shape
    d_x, d_weight = x.new_empty(x.shape if for_x else (0, inputs)), torch.empty_like(weight)
    d_bias, rows = weight.new_empty(outputs), (as_rows(x), as_rows(d_out), as_rows(d_x))
    _backward_batch(weight, *rows, d_weight, d_bias, thread_count())
    return d_x, d_weight, d_bias


def stacked(norm: list[Tensor]) -> ndarray:
    return np.array([as_array(values) for values in norm]) if norm else NO_NORM


def check_channels(channels: int, weight: ndarray) -> None:
    if channels != weight.shape[1]:  # the kernels check no bounds
        raise RuntimeError(f"a layer for {weight.shape[1]} channels was given {channels}")


@threaded
def _dense_batch(
    x: ndarray,
    beside: ndarray,
    weight: ndarray,
    bias: ndarray,
    norm: ndarray,
    eps: float,
    out: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        start, stop = share(len(x), task, tasks)
        affine, floor = folded(len(weight), bias, norm, eps), 0.0 if len(norm) else -np.inf
        map_rows(x[start:stop], beside[start:stop], weight, affine, floor, out[start:stop])


@contracted
def folded(width: int, bias: ndarray, norm: ndarray, eps: float) -> ndarray:
    """The scale and the shift that a bias and a stacked norm come to. Either may be empty."""
    affine = scratch(2, whole_panels(width))
    for c in range(affine.shape[1]):
        scale, shift = 1.0, bias[c] if c < len(bias) else 0.0
        if len(norm) and c < width:
            scale = norm[0, c] / np.sqrt(norm[3, c] + np.float32(eps))
            shift = (shift - norm[2, c]) * scale + norm[1, c]
        affine[0, c], affine[1, c] = scale, shift
    return affine


@contracted
def map_rows(
    x: ndarray, beside: ndarray, weight: ndarray, affine: ndarray, floor: float, out: ndarray
) -> None:
    """`out` is the larger of `floor` and the scaled and shifted product."""
    weights = transposed(weight)
    right, more = for_rows(weights[: x.shape[1]], x), for_rows(weights[x.shape[1] :], x)
    sums = scratch(TILE, right.shape[1])
    for at in range(0, len(x), TILE):
        tile = out[at : at + TILE]
        multiply(x[at : at + TILE], right, sums, False, (x[at + TILE : at + 2 * TILE], tile))
        if beside.shape[1]:
            multiply(beside[at : at + TILE], more, sums, True)
        for c in range(0, len(weight), PANEL):
            scales, shifts = load(affine, 0, c), load(affine, 1, c)
            for i in range(len(tile)):
                store_within(tile, i, c, larger(load(sums, i, c) * scales + shifts, floats(floor)))


@threaded
def _backward_batch(
    weight: ndarray,
    x: ndarray,
    d_out: ndarray,
    d_x: ndarray,
    d_weight: ndarray,
    d_bias: ndarray,
    tasks: int,
) -> None:
    weight_sums = zeros(tasks * len(weight), weight.shape[1])
    bias_sums = zeros(tasks, len(weight))
    for task in prange(tasks):
        start, stop = share(len(x), task, tasks)
        first, last = share(len(weight_sums), task, tasks)
        sums = weight_sums[first:last], bias_sums[task : task + 1]
        map_rows_backward(
            weight, x[start:stop], d_out[start:stop], d_x[start:stop], sums[0], sums[1]
        )
    add_up(weight_sums, d_weight)
    add_up(bias_sums, d_bias.reshape(1, -1))


@contracted
def map_rows_backward(
    weight: ndarray, x: ndarray, d_out: ndarray, d_x: ndarray, d_weight: ndarray, d_bias: ndarray
) -> None:
    """Write `d_x`, unless it is empty, and add to the other two, which are in whole panels."""
    outputs, inputs = weight.shape
    right, sums = (
        as_right(weight, right_room(outputs, inputs, x)),
        scratch(DEEP, whole_panels(inputs)),
    )
    room, d_room = right_room(DEEP, inputs, x), right_room(DEEP, outputs, x)
    for at in range(0, len(x), DEEP):
        d_tile, d_x_tile = d_out[at : at + DEEP], d_x[at : at + DEEP]
        after = slice(at + DEEP, at + 2 * DEEP)
        left = as_right(d_tile, d_room)[:, :outputs].T
        multiply(left, as_right(x[at : at + DEEP], room), d_weight, True, (d_x_tile, x[after]))
        for c in range(0, outputs, PANEL):
            total = floats(0)
            for i in range(len(d_tile)):
                total += load_within(d_tile, i, c)
            add_to(d_bias, 0, c, total)
        multiply(d_tile[: len(d_x_tile)], right, sums, False, (d_out[after],))
        copy_rows(sums, d_x_tile)


@borrowing
def add_up(parts: ndarray, total: ndarray) -> None:
    """The threads' parts lie one below another."""
    for i in range(len(total)):
        for c in range(0, total.shape[1], PANEL):
            values = floats(0)
            for row in range(i, len(parts), len(total)):
                values += load(parts, row, c)
            store_within(total, i, c, values)
