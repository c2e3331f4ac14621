"""A V and Aᵀ V, where A is the softmax of each row of Q Kᵀ, a few rows of A at a time.

The backward pass computes those rows again, which is cheap while queries and keys are narrow.
"""

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from .launch import contracted, reordered, share, thread_count, threaded
from .products import LINE, PANEL, multiply, scratch

ROWS = 48
DEPTH = 128  # of a long sum at a time, so that its operands stay in cache


def attention(queries: Tensor, keys: Tensor, values: Tensor, transposed: bool) -> Tensor:
    out = _sums_like(values, rows=(keys if transposed else queries).shape[1])
    _forward(_wide(queries), _wide(keys.mT), keys.shape[1], _wide(values), transposed, out)
    return _total(out, values)


def attention_backward(
    queries: Tensor, keys: Tensor, values: Tensor, transposed: bool, d_out: Tensor
) -> list[Tensor]:
    inputs = queries, keys, values
    by_row, by_column = (values, d_out) if transposed else (d_out, values)
    given = [_wide(x) for x in (queries, keys, keys.mT, d_out, by_row, by_column.mT)]
    sums = [_sums_like(x, x.shape[1]) for x in inputs]
    _backward(*given, transposed, *sums)
    return list(map(_total, sums, inputs))


def _wide(x: Tensor) -> Tensor:
    """Rows padded with zeros to whole panels, and then as in `products.right_operand`."""
    width = -(-x.shape[-1] // PANEL) * PANEL
    spare = LINE * (width // LINE % 2 == 0)
    return functional.pad(x.detach(), (0, width + spare - x.shape[-1])).contiguous()[..., :width]


def _sums_like(x: Tensor, rows: int) -> Tensor:
    """(parts, B, rows, C): with fewer scenes than threads, each is shared among several."""
    return _wide(x.new_zeros(-(-thread_count() // len(x)), len(x), rows, x.shape[2]))


def _total(sums: Tensor, like: Tensor) -> Tensor:
    return sums[..., : like.shape[-1]].sum(dim=0)


@threaded
def _forward(
    queries: ndarray,
    key_columns: ndarray,
    points: int,
    values: ndarray,
    transposed: bool,
    out: ndarray,
) -> None:
    parts, scenes = out.shape[:2]
    for task in prange(parts * scenes):
        part, scene = divmod(np.int64(task), scenes)
        weights = scratch(ROWS, key_columns.shape[2])
        start, stop = share(queries.shape[1], part, parts)
        for at in range(start, stop, ROWS):
            count = min(ROWS, stop - at)
            _weigh(queries[scene, at : at + count], key_columns[scene], points, weights)
            _add_product(weights[:count, :points], at, values[scene], transposed, out[part, scene])


@threaded
def _backward(
    queries: ndarray,
    keys: ndarray,
    key_columns: ndarray,
    d_out: ndarray,
    by_row: ndarray,
    by_column: ndarray,
    transposed: bool,
    d_queries: ndarray,
    d_keys: ndarray,
    d_values: ndarray,
) -> None:
    parts, scenes, points, _ = d_keys.shape
    channels, width = by_column.shape[1:]
    for task in prange(parts * scenes):
        part, scene = divmod(np.int64(task), scenes)
        weights, d_scores = scratch(ROWS, width), scratch(ROWS, width)
        start, stop = share(queries.shape[1], part, parts)
        for at in range(start, stop, ROWS):
            count = min(ROWS, stop - at)
            _weigh(queries[scene, at : at + count], key_columns[scene], points, weights)
            block = weights[:count, :points]
            _add_product(block, at, d_out[scene], not transposed, d_values[part, scene])
            rows = by_row[scene, at : at + count, :channels]
            multiply(rows, by_column[scene], d_scores[:count, :width], False)
            _softmax_backward(weights, count, points, d_scores)
            block = d_scores[:count, :points]
            _add_product(block, at, keys[scene], False, d_queries[part, scene])
            _add_product(block, at, queries[scene], True, d_keys[part, scene])


@contracted
def _add_product(block: ndarray, at: int, x: ndarray, transposed: bool, out: ndarray) -> None:
    """Add the part of M x, or of Mᵀ x, that comes from a block of M's rows starting at `at`."""
    rows = slice(at, at + len(block))
    for start in range(0, block.shape[1], DEPTH):
        columns = slice(start, start + DEPTH)
        if transposed:
            multiply(block[:, columns].T, x[rows], out[columns], True)
        else:
            multiply(block[:, columns], x[columns], out[rows], True)


@reordered
def _weigh(queries: ndarray, key_columns: ndarray, points: int, weights: ndarray) -> None:
    depth, width = key_columns.shape
    multiply(queries[:, :depth], key_columns, weights[: len(queries), :width], False)
    bits = weights.view(np.int32)
    for i in range(len(queries)):
        # Flipped so that all floats order like integers, whose maxima vectorise.
        top = np.int32(-(2**31))
        for j in range(points):
            top = max(top, _ordered(bits[i, j]))
        largest, total = np.int32(_ordered(top)).view(np.float32), np.float32(0)
        for j in range(points):
            weights[i, j] = _exp(weights[i, j] - largest)
            total += weights[i, j]
        factor = np.float32(1) / total
        for j in range(points):
            weights[i, j] *= factor


@reordered
def _softmax_backward(weights: ndarray, count: int, points: int, d_weights: ndarray) -> None:
    for i in range(count):
        mean = np.float32(0)
        for j in range(points):
            mean += weights[i, j] * d_weights[i, j]
        for j in range(points):
            d_weights[i, j] = weights[i, j] * (d_weights[i, j] - mean)


@contracted
def _ordered(bits: int) -> np.int32:
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@contracted
def _exp(x: np.float32) -> np.float32:
    """eˣ for x ≤ 0, in a form that vectorises. It stops at e⁻⁶⁰, clear of slow subnormals."""
    x = np.float32(-60) if x < -60 else x
    twos = np.floor(x * np.float32(1 / np.log(2)) + np.float32(0.5))
    # ln 2 in two parts, the first of which multiplies exactly.
    rest = x - twos * np.float32(0.693359375) - twos * np.float32(np.log(2) - 0.693359375)
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return series * np.int32(np.int32(twos) + 127 << 23).view(np.float32)
