"""Turns depth images into points, with a real sensor's faults."""

from typing import Any, NamedTuple

import numpy as np

from .depth_image import NOTHING, Processing, process
from .item import LOSS, PITCH, SOFT, YAW
from .jit import inlined, kernel
from .noise import CHANNELS, noise
from .raycast import axes, f32, render, u64

CLOSEST = 0.4
CELL_BITS = 22  # cells are hashed to this many bits; a rare clash only loses a point
NO_RETURN = 1 << CELL_BITS  # the cell of a pixel that gives no point
BLOCK = 256  # points whose noise is found together, few enough to stay in the first-level cache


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
    processing: Processing = Processing()
    # West, south, east, north and top: where the scan frays out.
    limits: tuple[float, ...] = (-99.0, -99.0, 99.0, 99.0, 99.0)


class _Image(NamedTuple):
    """One view's pixels on their way to becoming points. Each array is (H * W,), row after row."""

    u: np.ndarray  # the pixel's ray is (u, v, 1)
    v: np.ndarray
    depth: np.ndarray
    hit: np.ndarray  # the part that the ray meets, or -1
    luck: np.ndarray  # uniform in [0, 1), or -1 if the pixel is not sampled
    other: np.ndarray  # a second draw
    x: np.ndarray  # the pixel's point
    y: np.ndarray
    z: np.ndarray
    cell: np.ndarray  # the point's hashed cell, or NO_RETURN


class _Cloud(NamedTuple):
    """The points fused so far, with room for every pixel."""

    xyz: np.ndarray  # (V * H * W, 3)
    source: np.ndarray  # (V * H * W,), each point's part, or -1
    filled: np.ndarray  # a bit for each cell


def measure(
    parts: np.ndarray,  # (P, 16), in the room's frame
    views: np.ndarray,  # (V, 5): x, y, z, yaw, pitch
    sensor: Sensor,
    field: np.ndarray,  # from `random_field`
    dice: np.ndarray,  # (4096,) uniform in [0, 1)
) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, 3) and the part (N,) that each lies on, or -1."""
    # Arrays are made here, since each NumPy function in a kernel adds to the time that it compiles.
    image = _blank_image(sensor)
    pixels, filled = len(views) * len(image.depth), np.zeros(NO_RETURN // 8 + 1, np.uint8)
    filled[-1] = 1  # so that NO_RETURN never takes a point
    cloud = _Cloud(np.empty((pixels, 3), f32), np.empty(pixels, np.int32), filled)
    frames, cameras = axes(parts[:, YAW], parts[:, PITCH]), axes(views[:, 3], views[:, 4])
    eyes = views[:, :3].copy()
    drifted = eyes + (dice[: eyes.size].reshape(-1, 3) - 0.5) * 2 * sensor.drift
    count = _capture(parts, frames, eyes, drifted, cameras, sensor, dice, image, cloud)

    # A logistic curve spreads the noise about evenly over 0 to 1, to be compared with the loss.
    loss = parts[:, LOSS].clip(1e-9, 1 - 1e-9)
    has_holes = (loss > 0.005) & (not sensor.processing.leak)
    thresholds = np.where(has_holes, np.log(1 / loss - 1), 99).astype(f32)
    bumps = (sensor.ripple + parts[:, SOFT]).astype(f32)
    count = _weather(cloud.xyz[:count], cloud.source[:count], thresholds, bumps, sensor, field)
    return cloud.xyz[:count], cloud.source[:count]


def _blank_image(sensor: Sensor) -> _Image:
    width, height, pixel = sensor.columns, sensor.rows, 2 * sensor.half_width / sensor.columns
    u, v, depth, x, y, z = np.empty((6, width * height), f32)
    u.reshape(height, width)[:] = ((np.arange(width) - (width - 1) / 2) * pixel).astype(f32)
    v.reshape(height, width).T[:] = ((np.arange(height) - (height - 1) / 2) * pixel).astype(f32)
    (hit, cell), (luck, other) = np.empty((2, len(u)), np.int32), np.full((2, len(u)), -1.0)
    return _Image(u, v, depth, hit, luck, other, x, y, z, cell)


@kernel
def _capture(
    parts: np.ndarray,
    frames: np.ndarray,  # (P, 3, 3), the parts' axes
    eyes: np.ndarray,  # (V, 3), where the camera is
    drifted: np.ndarray,  # (V, 3), where tracking believes it to be
    cameras: np.ndarray,  # (V, 3, 3), its axes
    sensor: Sensor,
    dice: np.ndarray,
    image: _Image,
    cloud: _Cloud,
) -> int:
    """Fuse every view into the cloud, and return its count of points."""
    us, vs = image.u[: sensor.columns], image.v[:: sensor.columns]
    count, state = 0, 1
    for n in range(len(eyes)):
        render(parts, frames, eyes[n], cameras[n], us, vs, sensor.reach, image.depth, image.hit)
        if len(eyes) == 1:  # fusion averages these faults away
            pixel, scratch = 2 * sensor.half_width / sensor.columns, (image.x, image.y, image.z)
            loss, processing = parts[:, LOSS], sensor.processing
            process(image.depth, image.hit, sensor.columns, pixel, loss, processing, dice, scratch)
        state = _roll(image, sensor, dice, state)
        _unproject(image, sensor, drifted[n], cameras[n])
        count = _fuse(image, sensor, cloud, count)
    return count


@inlined
def _roll(image: _Image, sensor: Sensor, dice: np.ndarray, state: int) -> int:
    """Draw the pixels' numbers. The last row and column lack a neighbour, so are never sampled."""
    luck, other = image.luck, image.other
    for row in range(sensor.rows - 1):
        for n in range(u64(row * sensor.columns), u64((row + 1) * sensor.columns - 1)):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            draw, other[n] = dice[(state >> 14) & 4095], dice[(state >> 8) & 4095]
            luck[n] = -1.0 if dice[state >> 20] > sensor.keep else draw
    return state


@inlined
def _unproject(image: _Image, sensor: Sensor, eye: np.ndarray, camera: np.ndarray) -> None:
    """Give each pixel its point and cell. The loop never leaves early, so that it is vectorised."""
    us, vs, depth, hit, lucks, others, xs, ys, zs, cells = image
    x0, y0, z0 = eye[0], eye[1], eye[2]
    right, forward, up = _row(camera, 0), _row(camera, 1), _row(camera, 2)
    steepest, width = sensor.steepest * 2 * sensor.half_width / sensor.columns, u64(sensor.columns)
    scale = 1 / sensor.spacing if sensor.spacing else 0.0
    for n in range(u64(len(depth) - sensor.columns)):
        part, luck, other = hit[n], lucks[n], others[n]
        t: Any = np.float64(depth[n])
        across, above = depth[n + u64(1)] - t, depth[n + width] - t
        edge = max(abs(across), abs(above)) > steepest * t * (0.6 + other)
        flying = edge & (luck < sensor.flying) & (abs(across + above) <= 1)
        returned = (part != NOTHING) & (t >= CLOSEST) & (luck >= 0) & (flying | (not edge))
        t += flying * other * (across + above)
        t += (luck - other) * sensor.noise * t * t
        if sensor.step:
            t = 1 / (max(1.0, np.rint(1 / (t * sensor.step))) * sensor.step)
        x = x0 + t * (forward[0] + vs[n] * up[0] + us[n] * right[0])
        y = y0 + t * (forward[1] + vs[n] * up[1] + us[n] * right[1])
        z = z0 + t * (forward[2] + vs[n] * up[2])
        xs[n], ys[n], zs[n], cell = x, y, z, _cell(x, y, z, scale)
        hit[n], cells[n] = -1 if flying else max(part, -1), cell if returned else NO_RETURN


@inlined
def _row(matrix: np.ndarray, i: int) -> tuple[float, float, float]:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2]


@inlined
def _cell(x: float, y: float, z: float, scale: float) -> np.integer:
    i, j, k = np.int32((x + 99) * scale), np.int32((y + 99) * scale), np.int32((z + 99.01) * scale)
    # Scrambled, or clashes would stamp one object's shape as a hole into another.
    mixed = ((i * 73856093) ^ (j * 19349663) ^ (k * 83492791)) & 0x7FFFFFFF
    return (mixed * 2654435761 & 0xFFFFFFFF) >> (32 - CELL_BITS)


@inlined
def _fuse(image: _Image, sensor: Sensor, cloud: _Cloud, count: int) -> int:
    """Append the points whose cells are still empty, and return the new count."""
    xs, ys, zs, hit, cells = image.x, image.y, image.z, image.hit, image.cell
    (xyz, source, filled), fused, found = cloud, np.int64(sensor.spacing > 0), 0
    # The new pixels' numbers are listed over the cells that have been read. Which are new is too
    # random for a branch, so every pixel is written to the list, and only a new one lengthens it.
    for n in range(len(cells) - sensor.columns):
        byte, bit = u64(cells[n] >> 3), cells[n] & 7
        cells[u64(found)], before = n, filled[byte]
        filled[byte] = before | (fused << bit)
        found += ~before >> bit & 1
    for i in range(found):
        new, row = u64(cells[i]), u64(count + i)
        xyz[row, 0], xyz[row, 1], xyz[row, 2], source[row] = xs[new], ys[new], zs[new], hit[new]
    return count + found


@kernel
def _weather(
    xyz: np.ndarray,
    source: np.ndarray,
    thresholds: np.ndarray,  # (P,), the noise above which a part has a hole
    bumps: np.ndarray,  # (P,), the depth of its wrinkles
    sensor: Sensor,
    field: np.ndarray,
) -> int:
    """Wrinkle and bend the surfaces, and eat holes into them. Returns how many points are left."""
    count, warp, (west, south, east, north, top) = u64(0), f32(sensor.warp), sensor.limits
    fine, coarse = np.empty((BLOCK, CHANNELS), f32), np.empty((BLOCK, CHANNELS), f32)
    for start in range(0, len(xyz), BLOCK):
        block, parts = xyz[start : start + BLOCK], source[start : start + BLOCK]
        noise(field, block, 8.0, fine)
        noise(field, block, 1.9, coarse)
        for n in range(len(block)):
            x, y, z, p = block[n, 0], block[n, 1], block[n, 2], parts[n]
            margin = min(x - west, y - south, east - x, north - y, top - z)
            within = margin >= f32(0.2) * coarse[n, 0] + f32(0.04) * fine[n, 0]
            solid = f32(2.6) * coarse[n, 3] + f32(1.6) * fine[n, 3] <= thresholds[p]
            bump, source[count] = bumps[p], p
            xyz[count, 0] = x + fine[n, 0] * bump + coarse[n, 0] * warp
            xyz[count, 1] = y + fine[n, 1] * bump + coarse[n, 1] * warp
            xyz[count, 2] = z + fine[n, 2] * bump + coarse[n, 2] * warp
            count += u64(within & solid)  # a lost point is overwritten by the next
    return int(count)
