"""Weighted sums of chosen rows. PyTorch's own sorts the indices for its gradient."""

from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import borrowing, contracted, share, thread_count, threaded
from .products import copy_rows, zeros
from .vectors import LANES, add_to, floats, load_within, store_within


def blend(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    blended = values.new_empty((*indices.shape[:2], values.shape[2]))
    _blend_batch(values, indices, weights, blended, thread_count())
    return blended


def blend_backward(d_blended: Tensor, indices: Tensor, weights: Tensor, rows: int) -> Tensor:
    d_values = d_blended.new_empty((indices.shape[0], rows, d_blended.shape[2]))
    _scatter_batch(d_blended, indices, weights, d_values)
    return d_values


@threaded
def _blend_batch(
    values: ndarray, indices: ndarray, weights: ndarray, blended: ndarray, tasks: int
) -> None:
    for task in prange(tasks):
        start, stop = share(indices.shape[1], task, tasks)
        for b in range(len(values)):
            _blend(
                values[b], indices[b, start:stop], weights[b, start:stop], blended[b, start:stop]
            )


@borrowing
def _blend(values: ndarray, indices: ndarray, weights: ndarray, blended: ndarray) -> None:
    for i in range(len(indices)):
        for c in range(0, values.shape[1], LANES):
            total = floats(0)
            for slot in range(indices.shape[1]):
                total += load_within(values, indices[i, slot], c) * weights[i, slot]
            store_within(blended, i, c, total)


@threaded
def _scatter_batch(
    d_blended: ndarray, indices: ndarray, weights: ndarray, d_values: ndarray
) -> None:
    for b in prange(len(indices)):
        _scatter(d_blended[b], indices[b], weights[b], d_values[b])


@contracted
def _scatter(d_blended: ndarray, indices: ndarray, weights: ndarray, d_values: ndarray) -> None:
    rows, width = d_values.shape
    sums = zeros(rows, width)
    for i in range(len(indices)):
        for c in range(0, width, LANES):
            gradient = load_within(d_blended, i, c)
            for slot in range(indices.shape[1]):
                add_to(sums, indices[i, slot], c, gradient * weights[i, slot])
    copy_rows(sums, d_values)
