"""Each ball's points, spread over a grid."""

from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import borrowing, contracted, exact, share, thread_count, threaded
from .products import scratch, whole_panels
from .vectors import LANES, absolute, add_to, floats, larger, load, root, store, store_within

ONE = np.float32(1)


def ball_density(
    xyz: Tensor, centres: Tensor, neighbours: Tensor, radius: float, nodes: int
) -> Tensor:
    grids = xyz.new_empty(*neighbours.shape[:2], nodes**3)
    _spread_batch(xyz, centres, neighbours, radius, nodes, grids, thread_count())
    return grids


@threaded
def _spread_batch(
    xyz: ndarray,
    centres: ndarray,
    neighbours: ndarray,
    radius: float,
    nodes: int,
    grids: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        start, stop = share(neighbours.shape[1], task, tasks)
        for b in range(len(xyz)):
            balls = centres[b, start:stop], neighbours[b, start:stop]
            _spread(xyz[b], *balls, radius, nodes, grids[b, start:stop])


@contracted
def _spread(
    xyz: ndarray, centres: ndarray, neighbours: ndarray, radius: float, nodes: int, grids: ndarray
) -> None:
    """A plane of the grid lies along the lanes. Each point is shared between two planes."""
    plane, slots = nodes * nodes, neighbours.shape[1]
    width = whole_panels(plane)
    at_nodes, planes = scratch(2, width), scratch(nodes, width)
    for node in range(width):
        at_nodes[0, node], at_nodes[1, node] = node // nodes, node % nodes
    places, scale = scratch(3, slots), np.float32((nodes - 1) / 2 / radius)
    for ball in range(len(centres)):
        count = 0
        for slot in range(slots):
            point = neighbours[ball, slot]
            if slot and point == neighbours[ball, 0]:
                break
            for axis in range(3):
                places[axis, slot] = xyz[np.uint32(point), axis] - centres[ball, axis]
            count += 1
        for axis in range(3):
            for slot in range(slots):
                places[axis, slot] = _on_the_grid(places[axis, slot] * scale, nodes)
        for c in range(0, width, LANES):
            for i in range(nodes):
                store(planes, i, c, floats(0))
            for slot in range(count):
                i = min(int(places[0, slot]), nodes - 2)
                past = places[0, slot] - np.float32(i)
                shares = _tent(load(at_nodes, 0, c) - places[1, slot])
                shares *= _tent(load(at_nodes, 1, c) - places[2, slot])
                add_to(planes, i, c, shares * (ONE - past))
                add_to(planes, i + 1, c, shares * past)
            for i in range(nodes):
                roots = root(load(planes, i, c) * (1 / count))
                store_within(grids[ball : ball + 1, i * plane : (i + 1) * plane], 0, c, roots)


@borrowing
def _tent(steps: Any) -> Any:
    return larger(floats(0), floats(1) - absolute(steps))


@exact
def _on_the_grid(offset: np.float32, nodes: int) -> np.float32:
    """A place in steps from the first node, given its offset from the grid's middle."""
    place, last = offset + np.float32((nodes - 1) / 2), np.float32(nodes - 1)
    place = place if place > 0 else np.float32(0)  # also for NaN
    return place if place < last else last
