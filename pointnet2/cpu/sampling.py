"""Farthest point sampling in buckets.

Points are sorted along a Morton curve into buckets, each with its bounds and its largest gap to the
picks so far. A new pick can only change the few buckets whose bounds are nearer than that gap.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from ..reference import FARTHEST
from .bfloat import as_array
from .grid import bounds, cell_of, unpadded_size, widened
from .launch import borrowing, exact, threaded
from .masks import farthest, lowest_bit, squared_distances, squared_length, where_equal, where_less
from .products import scratch, whole_panels
from .vectors import LANES, floats, larger, load, smaller, store

BUCKET = 128
# A point's rows are its place and its gap. A bucket's are its lowest corner, its widest gap and its
# highest corner.
GAP, HIGH = 3, 4
CELLS = 32  # along each axis of the curve
# A cell's number with two zeros after each bit, ready to interleave.
SPREAD = np.array([int("00".join(f"{cell:b}"), 2) for cell in range(CELLS)], np.int32)


def sample_farthest(xyz: Tensor, count: int) -> Tensor:
    picks = torch.zeros(len(xyz), count, dtype=torch.int32)
    if len(xyz) == 1:  # which spares detection the compiling of a loop over threads
        _sample(as_array(xyz)[0], as_array(picks)[0])
    else:
        _sample_batch(xyz, picks)
    return picks


@threaded
def _sample_batch(xyz: ndarray, picks: ndarray) -> None:
    for scene in prange(len(xyz)):
        _sample(xyz[scene], picks[scene])


@exact
def _sample(xyz: ndarray, picks: ndarray) -> None:
    index, points, boxes = _fill_buckets(xyz[: unpadded_size(xyz)])
    buckets = len(index) // BUCKET
    for step in range(1, len(picks)):
        last = picks[step - 1]
        _close_gaps(points, boxes, buckets, xyz[last, 0], xyz[last, 1], xyz[last, 2])
        picks[step] = _widest_gap(index, points, boxes, buckets)


@borrowing
def _close_gaps(points: ndarray, boxes: ndarray, buckets: int, x: Any, y: Any, z: Any) -> None:
    for first in range(0, buckets, LANES):
        dx, dy = _outside(boxes, 0, first, x), _outside(boxes, 1, first, y)
        distances = squared_length(dx, dy, _outside(boxes, 2, first, z))
        reached = where_less(distances, load(boxes, GAP, first))
        while reached:
            bucket, widest = first + lowest_bit(reached), floats(0)
            for offset in range(0, BUCKET, LANES):
                at = bucket * BUCKET + offset
                gaps = smaller(load(points, GAP, at), squared_distances(points, at, x, y, z))
                store(points, GAP, at, gaps)
                widest = larger(widest, gaps)
            boxes[GAP, bucket] = farthest(widest)
            reached &= reached - 1


@borrowing
def _outside(boxes: ndarray, axis: int, first: int, value: Any) -> Any:
    below, above = load(boxes, axis, first) - value, floats(value) - load(boxes, HIGH + axis, first)
    return larger(floats(0), larger(below, above))


@borrowing
def _widest_gap(index: ndarray, points: ndarray, boxes: ndarray, buckets: int) -> int:
    """The lowest index of the points that have it."""
    widest = floats(0)
    for first in range(0, buckets, LANES):
        widest = larger(widest, load(boxes, GAP, first))
    widest, pick = floats(farthest(widest)), 2**31
    for first in range(0, buckets, LANES):
        holders = where_equal(load(boxes, GAP, first), widest)
        while holders:
            start = (first + lowest_bit(holders)) * BUCKET
            for at in range(start, start + BUCKET, LANES):
                tied = where_equal(load(points, GAP, at), widest)
                while tied:
                    pick = min(pick, index[at + lowest_bit(tied)])
                    tied &= tied - 1
            holders &= holders - 1
    return pick


@exact
def _fill_buckets(xyz: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """The points' indices, and a column for each point and for each bucket."""
    size, buckets = len(xyz), -(-len(xyz) // BUCKET)
    index = np.empty(buckets * BUCKET, np.int32)
    _sort_along_curve(xyz, index)
    for spare in range(size, len(index)):
        index[spare] = index[size - 1]  # a second copy of a point changes nothing

    points, boxes = scratch(GAP + 1, len(index)), scratch(HIGH + 3, whole_panels(buckets))
    for i in range(len(index)):
        for axis in range(3):
            points[axis, i] = xyz[np.uint32(index[i]), axis]
        points[GAP, i] = FARTHEST
    for bucket in range(boxes.shape[1]):
        boxes[GAP, bucket] = FARTHEST if bucket < buckets else -1  # never reached, never widest
        for axis in range(3):
            boxes[axis, bucket], boxes[HIGH + axis, bucket] = np.inf, -np.inf
    for i in range(BUCKET):  # across the buckets, whose chains of comparisons then overlap
        for axis in range(3):
            for bucket in range(buckets):
                boxes[axis, bucket], boxes[HIGH + axis, bucket] = widened(
                    boxes[axis, bucket],
                    boxes[HIGH + axis, bucket],
                    points[axis, bucket * BUCKET + i],
                )
    return index, points, boxes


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
