"""A linear map in float32, with its norm and ReLU in inference, and its weights' gradient.

PyTorch's float32 product is half as fast on AMD's processors. oneDNN's is not, but it compiles
for each new number of rows, and every room has another.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import as_array, as_rows
from .launch import contracted, share, thread_count, threaded
from .products import PANEL, multiply, scratch, transposed, whole_panels
from .vectors import floats, larger, load, store_within

TILE = 96  # rows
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
    more = np.empty((len(rows), 0), np.float32) if beside is None else as_rows(beside)
    check_channels(rows.shape[1] + more.shape[1], weights)
    if len(more) != len(rows):
        raise RuntimeError(f"{len(more)} rows cannot lie beside {len(rows)}")
    out = x.new_empty((*x.shape[:-1], len(weights)))
    shift = NO_BIAS if bias is None else as_array(bias)
    _dense_batch(rows, more, weights, shift, stacked(norm), eps, as_rows(out), thread_count())
    return out


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return dense(x, None, weight, bias, [], 0.0)


def linear_backward(x: Tensor, d_out: Tensor) -> Tensor:
    inputs = x.shape[-1]
    sums = torch.zeros(thread_count(), d_out.shape[-1], -(-inputs // PANEL) * PANEL, dtype=x.dtype)
    _correlate_batch(as_rows(x), as_rows(d_out), sums)
    return sums[..., :inputs].sum(dim=0)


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
        if c < norm.shape[1]:
            scale = norm[0, c] / np.sqrt(norm[3, c] + np.float32(eps))
            shift = (shift - norm[2, c]) * scale + norm[1, c]
        affine[0, c], affine[1, c] = scale, shift
    return affine


@contracted
def map_rows(
    x: ndarray, beside: ndarray, weight: ndarray, affine: ndarray, floor: float, out: ndarray
) -> None:
    right, inputs = transposed(weight), x.shape[1]
    sums = scratch(TILE, right.shape[1])
    for at in range(0, len(x), TILE):
        tile = out[at : at + TILE]
        multiply(x[at : at + TILE], right[:inputs], sums, False)
        if beside.shape[1]:
            multiply(beside[at : at + TILE], right[inputs:], sums, True)
        for c in range(0, len(weight), PANEL):
            scales, shifts = load(affine, 0, c), load(affine, 1, c)
            for i in range(len(tile)):
                store_within(tile, i, c, larger(load(sums, i, c) * scales + shifts, floats(floor)))


@threaded
def _correlate_batch(x: ndarray, d_out: ndarray, sums: ndarray) -> None:
    for task in prange(len(sums)):
        start, stop = share(len(x), task, len(sums))
        _correlate(x[start:stop], d_out[start:stop], sums[task])


@contracted
def _correlate(x: ndarray, d_out: ndarray, sums: ndarray) -> None:
    """Add `d_out.T @ x` to `sums`, whose rows are padded to whole panels."""
    padded = sums.shape[1]
    right = scratch(TILE, padded)
    right[:] = 0
    for at in range(0, len(x), TILE):
        tile = x[at : at + TILE]
        for i in range(len(tile)):
            for k in range(x.shape[1]):
                right[i, k] = tile[i, k]
        multiply(d_out[at : at + TILE].T, right[: len(tile), :padded], sums, True)
