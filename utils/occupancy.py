"""Which boxes have points in them."""

import numpy as np
import torch
from torch import Tensor

from .boxes import contains
from .jit import compiled

STRIDE = 256  # points tested between looks at the count, so that the loop vectorises


def occupied(boxes: Tensor, xyz: Tensor, least: int) -> Tensor:
    """Whether each of (K, 7) boxes holds at least `least` of (N, 3) points, faces included."""
    if not boxes.is_cpu:
        return torch.cat([contains(part, xyz).sum(dim=1) >= least for part in boxes.split(256)])
    columns = xyz.float().T.contiguous()
    return torch.from_numpy(_occupied(boxes.float().contiguous().numpy(), columns.numpy(), least))


@compiled
def _occupied(boxes: np.ndarray, columns: np.ndarray, least: int) -> np.ndarray:
    """Stops at a box's `least`th point, which for most boxes comes early."""
    enough, inside = np.zeros(len(boxes), np.bool_), np.empty(STRIDE, np.bool_)
    for box in range(len(boxes)):
        count = 0
        for start in range(0, columns.shape[1], STRIDE):
            count += mark_inside(boxes, box, columns, start, inside)
            if count >= least:
                enough[box] = True
                break
    return enough


@compiled
def mark_inside(
    boxes: np.ndarray, box: int, columns: np.ndarray, start: int, inside: np.ndarray
) -> int:
    """Mark and count a box's (3, N) points, from `start` on, for as long as `inside` is."""
    x, y, z, dx, dy, dz, yaw = boxes[box]
    cos, sin, count = np.cos(yaw), np.sin(yaw), 0
    xs, ys, zs = columns[0, start:], columns[1, start:], columns[2, start:]
    for i in range(min(len(inside), len(xs))):
        along = (xs[i] - x) * cos + (ys[i] - y) * sin
        across = (ys[i] - y) * cos - (xs[i] - x) * sin
        up = zs[i] - z
        beside = (abs(along + along) <= abs(dx)) & (abs(across + across) <= abs(dy))
        inside[i] = holds = beside & (abs(up + up) <= abs(dz))
        count += holds
    return count
