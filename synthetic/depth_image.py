"""What a depth camera and its software do to one image: shadows, in-painting and smoothing.

Images are (H * W,), row after row.
"""

from typing import NamedTuple

import numpy as np

from .jit import inlined
from .raycast import f32, u64

NOTHING, STRAY = -1, -2  # in place of a part: a pixel with no depth, and one that lies on no part
ASTRAY = 0.08  # a pixel that is moved further than this no longer lies on its part


class Processing(NamedTuple):
    """Lengths are in metres. The defaults leave an image as it is."""

    baseline: float = 0.0  # between the projector and the camera, which makes edges cast shadows
    leak: float = 0.0  # how far in-painting drags a hole's depth across an edge; 0 leaves holes
    blur: float = 0.0  # the largest difference in depth that smoothing blends
    bands: float = 0.0  # upright streaks, at 1 m; they grow with the square of the depth


@inlined
def process(
    depth: np.ndarray,
    hit: np.ndarray,
    width: int,
    pixel: float,  # its width, one metre away
    loss: np.ndarray,  # (P,), the share of each part that returns nothing
    processing: Processing,
    dice: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],  # images to write over
) -> None:
    """Change the depths and the parts that were rendered into those that a camera reports."""
    true, total, weight = scratch
    for n in range(len(depth)):
        true[n] = depth[n]
    if processing.baseline:
        _cast_shadows(depth, width, pixel / processing.baseline)
    if processing.leak:
        _lose_patches(depth, hit, width, loss, dice)
        _inpaint(depth, true, width, f32(processing.leak), total, weight)
    if processing.blur:
        _smooth(depth, total, 1, f32(processing.blur))
        _smooth(total, depth, width, f32(processing.blur))
    for n in range(len(depth)):
        moved = (abs(depth[n] - true[n]) > ASTRAY) | ((hit[n] < 0) & (processing.leak > 0))
        hit[n] = NOTHING if depth[n] == 0 else STRAY if moved else hit[n]
        depth[n] = depth[n] if depth[n] else true[n]
    _add_bands(depth, width, processing.bands, dice, total)


@inlined
def _cast_shadows(depth: np.ndarray, width: int, slope: float) -> None:
    """Set to 0 the depths that something nearer hides from the projector."""
    for start in range(0, len(depth), width):
        horizon = f32(0)  # the least disparity that is lit
        for n in range(u64(start), u64(start + width)):
            disparity = f32(1) / depth[n]
            horizon = max(horizon - f32(slope), disparity)
            depth[n] *= horizon == disparity


@inlined
def _lose_patches(
    depth: np.ndarray, hit: np.ndarray, width: int, loss: np.ndarray, dice: np.ndarray
) -> None:
    for row in range(len(depth) // width):
        for column in range(width):
            n = u64(row * width + column)
            patch = (row + column // 4 >> 3) * 67 + (column >> 3) * 331
            depth[n] *= (hit[n] >= 0) & (dice[patch & 4095] >= loss[hit[n]])


@inlined
def _inpaint(
    depth: np.ndarray,
    true: np.ndarray,
    width: int,
    leak: np.float32,
    total: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Fill each hole from the nearest pixels to its left and right, and above and below it.

    Real in-painting is guided by colour, so it prefers pixels of the hole's own surface. Here the
    true depth is the guide. Thin legs vanish, and the gaps between slats close.
    """
    total.fill(0)
    weight.fill(0)
    size = len(depth)
    for step, across in ((1, width), (-1, -width), (width, 1), (-width, -1)):
        length = width if abs(step) == 1 else size // width
        for line in range(size // length):
            known, distance, n = f32(0), f32(0), (size - 1) * (step < 0) + line * across
            for _ in range(length):
                at, distance = u64(n), distance + f32(1)
                if depth[at]:
                    known, distance = depth[at], f32(0)
                elif known:
                    share = f32(1) / (distance * (leak + abs(known - true[at])))
                    total[at] += share / known  # a plane is linear in disparity
                    weight[at] += share
                n += step
    for n in range(size):
        depth[n] = weight[n] / total[n] if weight[n] else depth[n]


@inlined
def _smooth(depth: np.ndarray, smoothed: np.ndarray, step: int, blur: np.float32) -> None:
    """Average five pixels in a line, leaving out those beyond an edge."""
    for n in range(len(depth)):
        smoothed[n] = depth[n]
    for n in range(u64(2 * step), u64(len(depth) - 2 * step)):
        change = f32(0)
        for k in range(5):
            rise = depth[n - u64(2 * step) + u64(k * step)] - depth[n]
            change += rise if abs(rise) < blur else f32(0)
        smoothed[n] = depth[n] + change / f32(5)


@inlined
def _add_bands(
    depth: np.ndarray, width: int, bands: float, dice: np.ndarray, errors: np.ndarray
) -> None:
    """Structured light errs alike all down a column, which folds a bare wall like a curtain."""
    for column in range(width):
        place = column / (3 + 9 * dice[0])
        left, right = dice[int(place) + 1], dice[int(place) + 2]
        errors[column] = bands * (2 * (left + (right - left) * (place - int(place))) - 1)
    for start in range(0, len(depth), width):
        for column in range(width):
            n = u64(start + column)
            depth[n] += errors[u64(column)] * min(depth[n], f32(5)) ** 2
