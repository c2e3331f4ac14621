"""Turns depth images into points, with a real sensor's faults."""

from typing import NamedTuple

import numpy as np

from .item import LOSS, SOFT
from .raycast import ONE, axes, f32, part_axes, render
from .room import kernel

CLOSEST = 0.4
CELL_BITS = 22  # cells are hashed to this many bits; a rare clash only loses a point


class Sensor(NamedTuple):
    """All lengths are in metres. The defaults describe a flawless instrument."""

    columns: int
    rows: int
    half_width: float  # of the image, one metre away
    reach: float = 30.0
    spacing: float = 0.0  # views are fused to one point in each cell this wide; 0 keeps them all
    keep: float = 1.0  # the share of pixels that is sampled
    steepest: float = 1e6  # the slope beyond which a surface, or an edge, returns nothing
    noise: float = 0.0  # along the ray, at 1 m; it grows with the square of the depth
    step: float = 0.0  # between the depths that can be told apart, likewise
    flying: float = 0.0  # the share of edge pixels that land between the two surfaces
    drift: float = 0.0  # the error in each view's position
    ripple: float = 0.0  # bumps a hand wide
    warp: float = 0.0  # bends an arm long
    # West, south, east, north and top: where the scan frays out.
    limits: tuple[float, ...] = (-99.0, -99.0, 99.0, 99.0, 99.0)


@kernel
def measure(
    parts: np.ndarray,  # (P, 16), in the room's frame
    views: np.ndarray,  # (V, 5): x, y, z, yaw, pitch
    sensor: Sensor,
    field: np.ndarray,  # (16³, 4) float32, standard normal
    dice: np.ndarray,  # (4096,) uniform in [0, 1)
) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, 3) and the part (N,) that each lies on, or -1."""
    pixel = 2 * sensor.half_width / sensor.columns
    us = ((np.arange(sensor.columns) - (sensor.columns - 1) / 2) * pixel).astype(np.float32)
    vs = ((np.arange(sensor.rows) - (sensor.rows - 1) / 2) * pixel).astype(np.float32)
    xyz = np.empty((len(views) * len(us) * len(vs), 3), np.float32)
    source = np.empty(len(xyz), np.int32)
    filled = np.zeros(1 << (CELL_BITS - 3), np.uint8)
    frames, count, state = part_axes(parts), 0, 1
    for n, view in enumerate(views):
        camera = axes(view[3], view[4])
        depth, hit = render(parts, frames, view[:3], camera, us, vs, sensor.reach)
        x0, y0, z0 = view[:3] + (dice[3 * n : 3 * n + 3] - 0.5) * 2 * sensor.drift
        for row in range(len(vs) - 1):
            east, north = (
                camera[1, 0] + vs[row] * camera[2, 0],
                camera[1, 1] + vs[row] * camera[2, 1],
            )
            for column in range(len(us) - 1):
                p, t = hit[row, column], float(depth[row, column])
                state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
                if p < 0 or t < CLOSEST or dice[state >> 20] > sensor.keep:
                    continue
                luck, other = dice[(state >> 14) & 4095], dice[(state >> 8) & 4095]
                across, above = depth[row, column + 1] - t, depth[row + 1, column] - t
                if max(abs(across), abs(above)) > sensor.steepest * pixel * t * (0.6 + other):
                    if luck >= sensor.flying or abs(across + above) > 1:
                        continue
                    p, t = -1, t + other * (across + above)
                t += (luck - other) * sensor.noise * t * t
                if sensor.step:
                    t = 1 / (max(1, round(1 / (t * sensor.step))) * sensor.step)
                x = x0 + t * (east + us[column] * camera[0, 0])
                y = y0 + t * (north + us[column] * camera[0, 1])
                z = z0 + t * (camera[1, 2] + vs[row] * camera[2, 2])
                if sensor.spacing:
                    cell = _cell(x, y, z, 1 / sensor.spacing)
                    if filled[cell >> 3] & (1 << (cell & 7)):
                        continue
                    filled[cell >> 3] |= 1 << (cell & 7)
                xyz[count, 0], xyz[count, 1], xyz[count, 2], source[count] = x, y, z, p
                count += 1
    return _weather(xyz[:count], source[:count], parts, sensor, field)


@kernel
def _cell(x: float, y: float, z: float, scale: float) -> int:
    i, j, k = int((x + 99) * scale), int((y + 99) * scale), int((z + 99.01) * scale)
    # Scrambled, or clashes would stamp one object's shape as a hole into another.
    mixed = ((i * 73856093) ^ (j * 19349663) ^ (k * 83492791)) & 0x7FFFFFFF
    return (mixed * 2654435761 & 0xFFFFFFFF) >> (32 - CELL_BITS)


@kernel
def _weather(
    xyz: np.ndarray, source: np.ndarray, parts: np.ndarray, sensor: Sensor, field: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Wrinkle and bend the surfaces, and eat holes into them."""
    count, (west, south, east, north, top) = 0, sensor.limits
    for n in range(len(xyz)):
        x, y, z, p = xyz[n, 0], xyz[n, 1], xyz[n, 2], source[n]
        fine, coarse = _noise(field, x, y, z, 8), _noise(field, x, y, z, 1.9)
        if min(x - west, y - south, east - x, north - y, top - z) < 0.2 * coarse[0] + fine[0] / 25:
            continue
        # A logistic curve spreads the noise about evenly over 0 to 1.
        loss = parts[p, LOSS]
        if loss > 0.005 and loss * (1 + np.exp(2.6 * coarse[3] + 1.6 * fine[3])) > 1:
            continue
        bump = sensor.ripple + parts[p, SOFT]
        xyz[count, 0] = x + fine[0] * bump + coarse[0] * sensor.warp
        xyz[count, 1] = y + fine[1] * bump + coarse[1] * sensor.warp
        xyz[count, 2] = z + fine[2] * bump + coarse[2] * sensor.warp
        source[count] = p
        count += 1
    return xyz[:count], source[:count]


@kernel
def _noise(field: np.ndarray, x: float, y: float, z: float, per_metre: float) -> tuple:
    """Four smooth random values, blended from the nearest nodes of a repeating grid."""
    x, y, z = (x + 99) * per_metre, (y + 99) * per_metre, (z + 99) * per_metre
    i, j, k = int(x), int(y), int(z)
    u, v, w = f32(x - i), f32(y - j), f32(z - k)
    a = b = c = d = f32(0)
    for n in range(8):
        di, dj, dk = n & 1, (n >> 1) & 1, n >> 2
        weight = (u if di else ONE - u) * (v if dj else ONE - v) * (w if dk else ONE - w)
        at = np.uint64((((i + di) & 15) << 8) + (((j + dj) & 15) << 4) + ((k + dk) & 15))
        a, b = a + weight * field[at, 0], b + weight * field[at, 1]
        c, d = c + weight * field[at, 2], d + weight * field[at, 3]
    return a, b, c, d
