"""Where each point should vote: a table of centres, and three rows of it for each point."""

import numpy as np
import torch

from ..utils.boxes import contains
from ..utils.jit import compiled
from ..utils.targets import VOTES_PER_POINT


def votes_by_instance(xyz: np.ndarray, instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point votes for the middle of its own object's sampled points."""
    low, high = _bounds_by_instance(xyz, instances)
    seen = low[:, 0] <= high[:, 0]
    rows = np.append(seen.cumsum() - 1, -1).astype(np.int32)[instances]
    return (low[seen] + high[seen]) / 2, rows[:, None].repeat(VOTES_PER_POINT, axis=1)


def votes_by_box(xyz: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point votes for the boxes that hold it: (a, a, a), (a, b, a), or (a, b, the last)."""
    votes = np.full((len(xyz), VOTES_PER_POINT), -1, np.int32)
    counts = np.zeros(len(xyz), np.int32)
    for row, box in enumerate(boxes.astype(np.float32)):
        reach = np.hypot(box[3], box[4]) / 2 + 1e-3
        near = np.flatnonzero((abs(xyz[:, 0] - box[0]) < reach) & (abs(xyz[:, 1] - box[1]) < reach))
        inside = near[contains(torch.from_numpy(box[None]), torch.from_numpy(xyz[near]))[0].numpy()]
        votes[inside[counts[inside] == 0]] = row
        votes[inside, counts[inside].clip(max=VOTES_PER_POINT - 1)] = row
        counts[inside] += 1
    return boxes[:, :3], votes


@compiled
def _bounds_by_instance(xyz: np.ndarray, instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = np.full((instances.max() + 1, 3), np.inf, np.float32)
    high = -low
    for i, instance in enumerate(instances):
        if instance >= 0:
            for axis in range(3):
                low[instance, axis] = min(low[instance, axis], xyz[i, axis])
                high[instance, axis] = max(high[instance, axis], xyz[i, axis])
    return low, high
