"""Farthest point sampling in buckets.

Points are sorted along a Morton curve into buckets, each with its bounds and its largest gap to the
picks so far. A new pick can only change the few buckets whose bounds are nearer than that gap.
Gaps are never negative, so they order like their bits, and integer maxima vectorise.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from ..reference import FARTHEST
from .grid import bounds, cell_of, unpadded_size, widened
from .launch import exact, threaded

BUCKET = 128
CELLS = 32  # along each axis of the curve
# A cell's number with two zeros after each bit, ready to interleave.
SPREAD = np.array([int("00".join(f"{cell:b}"), 2) for cell in range(CELLS)], np.int32)


def sample_farthest(xyz: Tensor, count: int) -> Tensor:
    picks = torch.zeros(len(xyz), count, dtype=torch.int32)
    _sample_batch(xyz, picks)
    return picks


@threaded
def _sample_batch(xyz: ndarray, picks: ndarray) -> None:
    for scene in prange(len(xyz)):
        _sample(xyz[scene], picks[scene])


@exact
def _sample(xyz: ndarray, picks: ndarray) -> None:
    index, points, low, high = _fill_buckets(xyz[: unpadded_size(xyz)])
    buckets = len(index)
    gaps = np.full((buckets, BUCKET), FARTHEST, np.float32)
    largest = np.full(buckets, FARTHEST, np.float32)
    gap_bits, largest_bits = gaps.view(np.int32), largest.view(np.int32)
    flags = np.zeros(-(-buckets // 8) * 8, np.bool_)
    flagged = np.empty(len(flags) + 1, np.uint32)

    for step in range(1, len(picks)):
        last = picks[step - 1]
        x, y, z = xyz[last, 0], xyz[last, 1], xyz[last, 2]
        for b in range(buckets):
            dx = _outside(x, low[0, b], high[0, b])
            dy = _outside(y, low[1, b], high[1, b])
            dz = _outside(z, low[2, b], high[2, b])
            flags[b] = dx * dx + dy * dy + dz * dz < largest[b]
        for n in range(_list_flags(flags, flagged)):
            b = flagged[n]
            top = np.int32(0)
            for i in range(BUCKET):
                dx, dy, dz = points[b, 0, i] - x, points[b, 1, i] - y, points[b, 2, i] - z
                gap = dx * dx + dy * dy + dz * dz
                gaps[b, i] = gap if gap < gaps[b, i] else gaps[b, i]
            for i in range(BUCKET):
                top = max(top, gap_bits[b, i])
            largest_bits[b] = top

        top = np.int32(0)
        for b in range(buckets):
            top = max(top, largest_bits[b])
        for b in range(buckets):
            flags[b] = largest_bits[b] == top
        pick = none = np.int32(len(xyz))
        for n in range(_list_flags(flags, flagged)):
            b = flagged[n]
            for i in range(BUCKET):
                candidate = index[b, i]
                pick = min(pick, candidate if gap_bits[b, i] == top else none)
        picks[step] = pick


@exact
def _outside(value: float, low: float, high: float) -> float:
    below, above = low - value, value - high
    distance = below if below > above else above
    return distance if distance > 0 else np.float32(0)  # type: ignore[return-value]


@exact
def _list_flags(flags: ndarray, flagged: ndarray) -> int:
    """Write the positions of the few set flags to `flagged`, skipping eight at a time."""
    words = flags.view(np.uint64)
    count = 0
    for word in range(len(words)):
        if words[word]:
            for position in range(8 * word, 8 * word + 8):
                flagged[count] = position
                count += flags[position]
    return count


@exact
def _fill_buckets(xyz: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Indices (K, BUCKET), points (K, 3, BUCKET) and bounds, (3, K) each, of K buckets."""
    size, buckets = len(xyz), -(-len(xyz) // BUCKET)
    order = np.empty(buckets * BUCKET, np.int32)
    _sort_along_curve(xyz, order)
    for spare in range(size, len(order)):
        order[spare] = order[size - 1]  # a second copy of a point changes nothing
    index = order.reshape(buckets, BUCKET)

    points = np.empty((buckets, 3, BUCKET), np.float32)
    low, high = np.empty((3, buckets), np.float32), np.empty((3, buckets), np.float32)
    for b in range(buckets):
        for axis in range(3):
            least, most = np.float32(np.inf), np.float32(-np.inf)
            for i in range(BUCKET):
                value = points[b, axis, i] = xyz[np.uint32(index[b, i]), axis]
                least, most = widened(least, most, value)
            low[axis, b], high[axis, b] = least, most
    return index, points, low, high


@exact
def _sort_along_curve(xyz: ndarray, order: ndarray) -> None:
    low, extent = bounds(xyz)
    density = CELLS / max(extent[0], extent[1], extent[2])
    keys = np.empty(len(xyz), np.uint16)
    starts = np.zeros(CELLS**3 + 1, np.uint32)
    for i in range(len(xyz)):
        key = 0
        for axis in range(3):
            key |= int(SPREAD[cell_of(xyz[i, axis], low[axis], density, CELLS)]) << axis
        keys[i] = key
        starts[key + 1] += 1
    for key in range(CELLS**3):
        starts[key + 1] += starts[key]
    for i in range(len(xyz)):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1
