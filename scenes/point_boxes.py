"""Which true boxes each point belongs to."""

import numpy as np

from ..utils.jit import compiled
from ..utils.occupancy import mark_inside
from ..utils.targets import BOXES_PER_POINT


def boxes_of_instances(xyz: np.ndarray, instances: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each instance, the row of the axis-aligned box most like its bounds. The last is -1."""
    if not len(boxes):
        return np.full(instances.max() + 2, -1)
    low, high = _bounds(xyz, instances.astype(np.int64), instances.max() + 1)
    half = boxes[:, 3:6] / 2
    misfit = abs(low[:, None] - (boxes[:, :3] - half)) + abs(high[:, None] - (boxes[:, :3] + half))
    return np.append(misfit.sum(axis=-1).argmin(axis=1), -1)


def middles_of_points(xyz: np.ndarray, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(M, 3): the middle of each box's own points, or its centre if it has none."""
    low, high = _bounds(xyz, rows.astype(np.int64), len(centres))
    seen, middles = low[:, 0] <= high[:, 0], centres.copy()
    middles[seen] = (low[seen] + high[seen]) / 2
    return middles


def boxes_around_points(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 3) rows of the boxes that hold each point: (a, a, a), (a, b, a), or (a, b, the last)."""
    return _boxes_around(np.ascontiguousarray(xyz.T, np.float32), boxes.astype(np.float32))


@compiled
def _boxes_around(columns: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    rows = np.full((columns.shape[1], BOXES_PER_POINT), -1, np.int32)
    counts, inside = np.zeros(len(rows), np.int32), np.empty(len(rows), np.bool_)
    for row in range(len(boxes)):
        mark_inside(boxes, row, columns, 0, inside)
        for i in range(len(rows)):
            if inside[i]:
                if counts[i] == 0:
                    rows[i] = row
                rows[i, min(counts[i], BOXES_PER_POINT - 1)] = row
                counts[i] += 1
    return rows


@compiled
def _bounds(xyz: np.ndarray, instances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low = np.full((count, 3), np.inf)
    high = -low
    for i, instance in enumerate(instances):
        if instance >= 0:
            for axis in range(3):
                low[instance, axis] = min(low[instance, axis], xyz[i, axis])
                high[instance, axis] = max(high[instance, axis], xyz[i, axis])
    return low, high
