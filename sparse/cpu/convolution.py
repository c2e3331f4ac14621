"""Gather, product and scatter, on tiles of output rows that stay in cache for all of a kernel.

A slice's pairs are sorted by both of their rows. So those of a tile are one run of them, and the
same map with its sides exchanged carries the gradient back. Every sum is made by one thread in a
fixed order, and does not depend on the number of threads.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from ...pointnet2.cpu.launch import borrowing, contracted, share, thread_count, threaded
from ...pointnet2.cpu.products import as_right, multiply, paired, right_room, scratch
from ...pointnet2.cpu.rows import activate
from ...pointnet2.cpu.vectors import HAS_BFLOAT16, LANES, add_to, load, store

TILE = 512  # output rows, whose sums stay in the second-level cache
CHUNK = 128  # pairs that are multiplied at once


def convolve(
    x: Tensor,
    kernel: Tensor,
    inputs: Tensor,
    outputs: Tensor,
    starts: Tensor,
    num_outputs: int,
    activation: Tensor | None,
    bfloat16: bool,
) -> Tensor:
    width = kernel.shape[2]
    if activation is None:
        activation = x.new_tensor([[1], [0], [-torch.inf]]).repeat(1, width)
    x, kernel, activation = _padded(x), _padded(kernel, axes=2), _padded(activation)
    out, operand = x.new_empty(num_outputs, kernel.shape[2]), _operand(bfloat16)
    _convolve_all(x, kernel, inputs, outputs, starts, activation, operand, out, thread_count())
    return out[:, :width]


def convolve_backward(
    x: Tensor,
    kernel: Tensor,
    inputs: Tensor,
    outputs: Tensor,
    starts: Tensor,
    bfloat16: bool,
    d_out: Tensor,
    wanted: list[bool],
) -> tuple[Tensor, Tensor]:
    d_x, d_kernel = x.new_empty(0), x.new_empty(0)
    if wanted[0]:
        transposed = torch.empty_like(kernel.mT, memory_format=torch.contiguous_format)
        _transpose(kernel, transposed)
        d_x = convolve(d_out, transposed, outputs, inputs, starts, len(x), None, bfloat16)
    if wanted[1]:
        x, d_out, operand = _padded(x), _padded(d_out), _operand(bfloat16)
        sums = x.new_zeros(len(kernel), x.shape[1], d_out.shape[1])
        _correlate_all(x, d_out, inputs, outputs, starts, operand, sums, thread_count())
        d_kernel = sums[:, : kernel.shape[1], : kernel.shape[2]]
    return d_x, d_kernel


def _padded(values: Tensor, axes: int = 1) -> Tensor:
    """With zeros, so that its last axes are whole vectors long."""
    sides = [side for size in values.shape[::-1][:axes] for side in (0, -size % LANES)]
    return functional.pad(values, sides) if any(sides) else values


def _operand(bfloat16: bool) -> ndarray:
    """An empty array, which tells a kernel the dtype to multiply in."""
    return np.empty(0, np.uint16 if bfloat16 and HAS_BFLOAT16 else np.float32)


@threaded
def _convolve_all(
    x: ndarray,
    kernel: ndarray,
    inputs: ndarray,
    outputs: ndarray,
    starts: ndarray,
    activation: ndarray,
    operand: ndarray,
    out: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        first, last = share(len(out), task, tasks)
        _convolve(x, kernel, inputs, outputs, starts, activation, operand, out, first, last)


@contracted
def _convolve(
    x: ndarray,
    kernel: ndarray,
    inputs: ndarray,
    outputs: ndarray,
    starts: ndarray,
    activation: ndarray,
    operand: ndarray,
    out: ndarray,
    first: int,
    last: int,
) -> None:
    """Write the rows of `out` from `first` to `last`."""
    slices, depth, width = kernel.shape
    rows, room = scratch(CHUNK, depth, operand.dtype), right_room(depth, width, operand)
    products, sums = scratch(CHUNK, width), scratch(TILE, width)
    for top in range(first, last, TILE):
        height = min(TILE, last - top)
        sums[:height] = 0
        for k in range(slices):
            start, stop = _pairs_of_tile(outputs, starts[k], starts[k + 1], top, top + height)
            if start == stop:
                continue
            right = as_right(kernel[k], room)
            for at in range(start, stop, CHUNK):
                end = min(at + CHUNK, stop)
                _gather(x, inputs[at:end], rows)
                multiply(rows[: end - at], right, products, False)
                _scatter_add(products, outputs[at:end], top, width, sums)
        activate(sums, height, activation, out[top:])


@threaded
def _correlate_all(
    x: ndarray,
    d_out: ndarray,
    inputs: ndarray,
    outputs: ndarray,
    starts: ndarray,
    operand: ndarray,
    sums: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        first, last = share(len(sums), task, tasks)
        _correlate(x, d_out, inputs, outputs, starts[first : last + 1], operand, sums[first:last])


@contracted
def _correlate(
    x: ndarray,
    d_out: ndarray,
    inputs: ndarray,
    outputs: ndarray,
    starts: ndarray,
    operand: ndarray,
    sums: ndarray,
) -> None:
    """Add to each slice of `sums` its pairs' `x.T @ d_out`."""
    slices, depth, width = sums.shape
    rows, d_rows = scratch(CHUNK, depth, operand.dtype), scratch(CHUNK, width, operand.dtype)
    room, d_room = scratch(CHUNK // 2, depth, np.int32), scratch(CHUNK // 2, width, np.int32)
    for top in range(0, len(d_out), TILE):
        for k in range(slices):
            start, stop = _pairs_of_tile(outputs, starts[k], starts[k + 1], top, top + TILE)
            for at in range(start, stop, CHUNK):
                end = min(at + CHUNK, stop)
                _gather(x, inputs[at:end], rows)
                _gather(d_out, outputs[at:end], d_rows)
                left, right = paired(rows, end - at, room), paired(d_rows, end - at, d_room)
                multiply(left[:, :depth].T, right[:, :width], sums[k], True)


@borrowing
def _pairs_of_tile(outputs: ndarray, start: int, stop: int, top: int, bottom: int) -> Any:
    """Those of the pairs from `start` to `stop` that lead to the rows from `top` to `bottom`."""
    rows = outputs[start:stop]
    return start + np.searchsorted(rows, top), start + np.searchsorted(rows, bottom)


@borrowing
def _gather(source: ndarray, rows: ndarray, tile: ndarray) -> None:
    for i in range(len(rows)):
        for c in range(0, source.shape[1], LANES):
            store(tile, i, c, load(source, rows[i], c))


@borrowing
def _scatter_add(tile: ndarray, rows: ndarray, top: int, width: int, sums: ndarray) -> None:
    for i in range(len(rows)):
        for c in range(0, width, LANES):
            add_to(sums, rows[i] - top, c, load(tile, i, c))


@threaded
def _transpose(kernel: ndarray, out: ndarray) -> None:
    """PyTorch's own copy of a transposed view takes longer than a small level's convolution."""
    for k in prange(len(kernel)):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[k, i, j] = kernel[k, j, i]
