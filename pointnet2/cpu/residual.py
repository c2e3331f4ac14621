"""The layers of `..residual` in inference, each as one kernel.

A thread takes its rows through all of a block, so they stay in its own cache.
"""

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import as_array, as_rows
from .dense import NO_NORM, TILE, check_channels, folded, map_rows, stacked
from .launch import borrowing, contracted, share, thread_count, threaded
from .pooling import rise
from .products import PANEL, multiply, scratch, transposed, whole_panels
from .vectors import add_to, larger, load, load_within, store_within


def pooling_layer(
    features: Tensor,
    xyz: Tensor,
    centres: Tensor,
    neighbours: Tensor,
    pooling: list[Tensor],
    radius: float,
    eps: float,
    mlp: tuple[ndarray, ndarray, ndarray] = (NO_NORM,) * 3,
) -> Tensor:
    rows, weight, offsets = as_rows(features), as_array(pooling[0]), as_array(pooling[1])
    check_channels(rows.shape[1], weight)
    out = features.new_empty((*neighbours.shape[:2], len(weight)))
    balls = as_rows(xyz), as_rows(centres), neighbours
    layer = weight, offsets, radius, stacked(pooling[2:]), eps
    _pool_batch(rows, *balls, *layer, *mlp, as_rows(out), thread_count())
    return out


def residual_block(
    features: Tensor,
    xyz: Tensor,
    neighbours: Tensor,
    pooling: list[Tensor],
    mlp: list[Tensor],
    radius: float,
    eps: float,
) -> Tensor:
    first, *norm, second = mlp
    layers = as_array(first), stacked(norm), as_array(second)
    return pooling_layer(features, xyz, xyz, neighbours, pooling, radius, eps, layers)


@threaded
def _pool_batch(
    features: ndarray,
    xyz: ndarray,
    centres: ndarray,
    neighbours: ndarray,
    weight: ndarray,
    offsets: ndarray,
    radius: float,
    norm: ndarray,
    eps: float,
    first: ndarray,
    hidden_norm: ndarray,
    second: ndarray,
    out: ndarray,
    tasks: int,
) -> None:
    placed, slopes = scratch(len(xyz), whole_panels(len(weight))), _slopes(offsets, radius)
    for task in prange(tasks):
        start, stop = share(len(xyz), task, tasks)
        _place(features[start:stop], xyz[start:stop], weight, slopes, placed[start:stop])
    for task in prange(tasks):
        start, stop = share(len(centres), task, tasks)
        affine = folded(len(weight), norm[0, :0], norm, eps)
        _pool(placed, centres, neighbours, slopes, affine, start, stop, out)
        if len(first):
            _finish_block(features[start:stop], first, hidden_norm, eps, second, out[start:stop])


@contracted
def _slopes(offsets: ndarray, radius: float) -> ndarray:
    slopes = transposed(offsets)
    for axis in range(3):
        for c in range(len(offsets)):
            slopes[axis, c] /= np.float32(radius)
    return slopes


@contracted
def _place(
    features: ndarray, xyz: ndarray, weight: ndarray, slopes: ndarray, placed: ndarray
) -> None:
    right = transposed(weight)
    for at in range(0, len(xyz), TILE):
        multiply(features[at : at + TILE], right, placed[at:], False)
        for i in range(at, min(at + TILE, len(xyz))):
            for c in range(0, len(weight), PANEL):
                add_to(placed, i, c, rise(slopes, c, xyz, i))


@borrowing
def _pool(
    placed: ndarray,
    centres: ndarray,
    neighbours: ndarray,
    slopes: ndarray,
    affine: ndarray,
    start: int,
    stop: int,
    out: ndarray,
) -> None:
    scenes, balls, slots = neighbours.shape
    for row in range(start, stop):
        scene, ball = divmod(row, balls)
        first = scene * (len(placed) // scenes)
        for c in range(0, out.shape[1], PANEL):
            top = load(placed, first + neighbours[scene, ball, 0], c)
            for slot in range(1, slots):  # repeats cost less than a mispredicted end would
                top = larger(top, load(placed, first + neighbours[scene, ball, slot], c))
            top -= rise(slopes, c, centres, row)
            store_within(out, row, c, top * load(affine, 0, c) + load(affine, 1, c))


@contracted
def _finish_block(
    features: ndarray, first: ndarray, norm: ndarray, eps: float, second: ndarray, out: ndarray
) -> None:
    """`out` holds what the rows have pooled."""
    hidden = np.empty((len(out), len(first)), np.float32)
    change, nothing = np.empty_like(out), np.empty((len(out), 0), np.float32)
    _add(features, out)
    map_rows(out, nothing, first, folded(len(first), norm[0, :0], norm, eps), 0.0, hidden)
    as_it_is = folded(len(second), norm[0, :0], norm[:0], eps)
    map_rows(hidden, nothing, second, as_it_is, -np.inf, change)
    _add(change, out)


@borrowing
def _add(values: ndarray, total: ndarray) -> None:
    for i in range(len(total)):
        for c in range(0, total.shape[1], PANEL):
            store_within(total, i, c, load_within(total, i, c) + load_within(values, i, c))
