"""Depth images of convex parts.

Each part is tested only against the pixels that it can cover, a row at a time, in loops that
compile to vector instructions. A ray is (u, v, 1) in the camera's frame, so its length is a depth.
"""

import math

import numpy as np

from .item import CENTER, HALF, HOLLOW, SHAPE
from .jit import inlined

NEAR = 0.05
f32 = np.float32
u64 = np.uint64  # an unsigned index needs no check for a negative one, which would block vectors
ONE, TINY, FAR = f32(1), f32(1e-12), f32(1e6)

Vector = tuple[np.float32, np.float32, np.float32]


def axes(yaw: np.ndarray | float, pitch: np.ndarray | float) -> np.ndarray:
    """Rows (..., 3, 3) that are a frame's right, forward and up. Pitch lifts its forward axis."""
    cos, sin, level, lift = np.cos(yaw), np.sin(yaw), np.cos(pitch), np.sin(pitch)
    rows = (cos, sin, 0 * cos, -sin * level, cos * level, lift, sin * lift, -cos * lift, level)
    return np.array(rows).T.copy().reshape(*np.shape(yaw), 3, 3)


@inlined
def render(
    parts: np.ndarray,  # (P, 16), in the room's frame
    frames: np.ndarray,  # (P, 3, 3), the parts' `axes`
    eye: np.ndarray,  # (3,)
    camera: np.ndarray,  # (3, 3), likewise
    us: np.ndarray,  # (W,) float32, evenly spaced about 0
    vs: np.ndarray,  # (H,) likewise
    reach: float,
    depth: np.ndarray,  # (H * W,) float32, row after row
    hit: np.ndarray,  # (H * W,) int32
) -> None:
    """Write each pixel's depth and part. The part is -1 where nothing is within reach."""
    depth.fill(reach)
    hit.fill(-1)
    center, edges, corners = np.empty(3), np.empty((3, 3)), np.empty((8, 3))
    unit = np.empty((4, 3), np.float32)  # the camera's axes and the eye, in the part's unit cube
    for p in range(len(parts)):
        part = parts[p]
        x, y, z = part[CENTER] - eye[0], part[CENTER + 1] - eye[1], part[CENTER + 2] - eye[2]
        for i in range(3):
            center[i] = camera[i, 0] * x + camera[i, 1] * y + camera[i, 2] * z
        radius = math.sqrt(part[HALF] ** 2 + part[HALF + 1] ** 2 + part[HALF + 2] ** 2)
        if center[1] - radius > reach or _is_aside(center[0], center[1], radius, us[-1]):
            continue
        if _is_aside(center[2], center[1], radius, vs[-1]):
            continue
        for k in range(3):
            a, b, c, half = frames[p, k, 0], frames[p, k, 1], frames[p, k, 2], part[HALF + k]
            unit[3, k] = -(a * x + b * y + c * z) / half
            for i in range(3):
                along = camera[i, 0] * a + camera[i, 1] * b + camera[i, 2] * c
                edges[k, i], unit[i, k] = along * half, along / half
        left, right, bottom, top = _outline(center, edges, corners)
        first, last = _pixels(left, right, us)
        lowest, highest = _pixels(bottom, top, vs)
        if first >= last or lowest >= highest:
            continue
        # Whole groups of eight, since a vector loop's remainder runs one pixel at a time.
        last = min(len(us), first + (last - first + 7) // 8 * 8)
        job = (part, p, unit, us, vs, first, last, lowest, highest, depth, hit)
        # Each constant gets a loop of its own, so plain boxes do not pay for curves.
        if part[HOLLOW]:
            _draw(job, curved=True, scooped=True)
        elif part[SHAPE] + part[SHAPE + 1]:
            _draw(job, curved=True, scooped=False)
        else:
            _draw(job, curved=False, scooped=False)


@inlined
def _is_aside(offset: float, depth: float, radius: float, edge: float) -> bool:
    """Whether a sphere lies wholly beyond one of two opposite edges of the image."""
    return abs(offset) - edge * depth > radius * math.sqrt(1 + edge * edge)


@inlined
def _outline(center: np.ndarray, edges: np.ndarray, corners: np.ndarray) -> tuple[float, ...]:
    """The bounds in the image of a box, cut where it passes behind the camera."""
    for n in range(8):
        a, b, c = 2 * (n & 1) - 1, (n & 2) - 1, (n & 4) // 2 - 1
        for i in range(3):
            corners[n, i] = center[i] + a * edges[0, i] + b * edges[1, i] + c * edges[2, i]
    left, right, bottom, top = 1e6, -1e6, 1e6, -1e6
    for n in range(8):
        x, y, z = corners[n, 0], corners[n, 1], corners[n, 2]
        for bit in (0, 1, 2, 4):
            m = n ^ bit
            if y > NEAR and (bit == 0 or corners[m, 1] <= NEAR):
                share = (y - NEAR) / (y - corners[m, 1]) if bit else 0.0
                scale = 1 / (NEAR if bit else y)
                u = (x + share * (corners[m, 0] - x)) * scale
                v = (z + share * (corners[m, 2] - z)) * scale
                left, right, bottom, top = min(left, u), max(right, u), min(bottom, v), max(top, v)
    return left, right, bottom, top


@inlined
def _pixels(low: float, high: float, grid: np.ndarray) -> tuple[int, int]:
    step = grid[1] - grid[0]
    first, last = math.ceil((low - grid[0]) / step), math.floor((high - grid[0]) / step) + 1
    return min(max(first, 0), len(grid)), min(max(last, 0), len(grid))


@inlined
def _draw(job: tuple, curved: bool, scooped: bool) -> None:
    part, index, unit, us, vs, first, last, lowest, highest, depth, hit = job
    eye, right = (unit[3, 0], unit[3, 1], unit[3, 2]), (unit[0, 0], unit[0, 1], unit[0, 2])
    a, b, c, d, e = part[SHAPE], part[SHAPE + 1], part[SHAPE + 2], part[SHAPE + 3], part[SHAPE + 4]
    shape, hollow = (f32(a), f32(b), f32(c), f32(d), f32(e)), f32(part[HOLLOW])
    for row in range(lowest, highest):
        v = vs[row]
        x, y = unit[1, 0] + v * unit[2, 0], unit[1, 1] + v * unit[2, 1]
        z = unit[1, 2] + v * unit[2, 2]
        start_of_row = u64(row * len(us))
        for column in range(u64(first), u64(last)):
            u, n = us[column], start_of_row + column
            ray = (x + u * right[0], y + u * right[1], z + u * right[2])
            enter, leave = _cube(eye, ray)
            if curved:
                start, end = _quadric(eye, ray, shape)
                enter, leave = max(enter, start), min(leave, end)
            if scooped:
                enter = min(_cavity(eye, ray, hollow, enter), max(enter, leave))
            nearer = (enter <= leave) & (enter > f32(NEAR)) & (enter < depth[n])
            depth[n] = enter if nearer else depth[n]
            hit[n] = np.int32(index) if nearer else hit[n]


@inlined
def _cube(eye: Vector, ray: Vector) -> tuple[np.float32, np.float32]:
    """Where a ray enters and leaves [-1, 1]³. It leaves first if it misses."""
    x, y, z = ONE / (ray[0] + TINY), ONE / (ray[1] + TINY), ONE / (ray[2] + TINY)
    a, b, c = -eye[0] * x, -eye[1] * y, -eye[2] * z
    return max(a - abs(x), b - abs(y), c - abs(z)), min(a + abs(x), b + abs(y), c + abs(z))


@inlined
def _quadric(eye: Vector, ray: Vector, shape: tuple) -> tuple[np.float32, np.float32]:
    """The same for a part's curved surface."""
    (x, y, z), (p, q, r), (a, b, c, d, e) = eye, ray, shape
    square = a * p * p + b * q * q + c * r * r + TINY
    linear = a * x * p + b * y * q + (c * z + d * f32(0.5)) * r
    gap = linear * linear - square * (a * x * x + b * y * y + (c * z + d) * z - e)
    root, scale = np.sqrt(abs(gap)), ONE / square
    return (-linear - root) * scale if gap > 0 else FAR, (root - linear) * scale


@inlined
def _cavity(eye: Vector, ray: Vector, width: np.float32, enter: np.float32) -> np.float32:
    """Where a ray that enters a hollow part meets it: on the bowl, if it came through the mouth."""
    eye, ray = (eye[0] / width, eye[1] / width, eye[2]), (ray[0] / width, ray[1] / width, ray[2])
    squareness = max(f32(0.8), f32(5) * width - f32(3.1))  # thick rims surround oval bowls
    start, end = _quadric(eye, ray, (ONE, ONE, f32(0.2), f32(-0.4), squareness))
    through_mouth = (eye[2] + enter * ray[2] > f32(0.999)) & (start <= enter)
    inner_start, inner_end = _cube(eye, ray)
    through_mouth &= inner_start <= enter + f32(1e-4)
    return max(enter, min(end, inner_end)) if through_mouth else enter
