"""What can be trusted in one depth image: its surfaces, and the free space in front of them."""

import math
from typing import NamedTuple

import numpy as np

from ...utils.errors import InputError
from ...utils.jit import compiled
from .cloud import unit_colors

MAX_DEPTH = 8.0  # metres; beyond it, a depth camera's noise is as large as furniture
SAMPLES = 80_000  # pixels of a frame, which lie about a centimetre apart 3 m away
NOISE = 0.02  # of the depth; a sensor's noise stays within it
STEEPEST = 8.0  # a surface's slope away from the camera, which is 83 degrees
CELL = 4  # samples along each side of a pixel of `free_space`
# A surface may be this much nearer than it was measured, through noise and errors in the pose.
SLACK_METRES, SLACK_SHARE = 0.05, 0.03


class Samples(NamedTuple):
    """An (h, w) grid of a frame's pixels, of which N lie on a surface."""

    x: np.ndarray  # (w,); a sample's ray is (x, y, 1) in the camera's frame
    y: np.ndarray  # (h,)
    is_surface: np.ndarray  # (h, w)
    xyz: np.ndarray  # (N, 3) float32, in the camera's frame
    areas: np.ndarray  # (N,) the square metres that each covers
    free: np.ndarray  # the coarse image of `free_space`
    to_free: np.ndarray  # (3, 3), the camera matrix of that image

    def colors(self, image: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """(N, 3) from an image and its fx, fy, cx, cy, with NaN for the points outside it."""
        (height, width, channels), (fx, fy, cx, cy) = image.shape, camera
        u, v = np.rint(fx * self.x + cx).astype(int), np.rint(fy * self.y + cy).astype(int)
        pixels = image.take(v, axis=0, mode="clip").take(u, axis=1, mode="clip")
        pixels = pixels.reshape(-1, channels).compress(self.is_surface.ravel(), axis=0)
        if (colors := unit_colors(pixels[:, :3])) is None:
            raise InputError("The colour is out of range. Give it from 0 to 1, or in 8 or 16 bits.")
        is_outside = ((v < 0) | (v >= height))[:, None] | (u < 0) | (u >= width)
        colors[is_outside[self.is_surface]] = np.nan
        return np.ascontiguousarray(colors)


def sample_frame(depth: np.ndarray, camera: np.ndarray) -> Samples:
    """From (H, W) float32 metres, with 0 for no reading, and fx, fy, cx, cy."""
    (height, width), (fx, fy, cx, cy) = depth.shape, camera
    step = max(1, round(math.sqrt(depth.size / SAMPLES)))
    z = smooth_samples(depth, step, min(fx, fy))
    x = ((np.arange(0, width, step) - cx) / fx).astype(np.float32)
    y = ((np.arange(0, height, step) - cy) / fy).astype(np.float32)
    is_surface = (z > 0) & (z < MAX_DEPTH)
    xyz = np.stack([values[is_surface] for values in (x * z, y[:, None] * z, z)]).T
    areas = np.square(xyz[:, 2]) * np.float32(step**2 / (fx * fy))
    to_free = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, step * CELL]]) / (step * CELL)
    return Samples(x, y, is_surface, xyz, areas, free_space(z), to_free)


def smooth_samples(depth: np.ndarray, step: int, focal: float) -> np.ndarray:
    """Every `step`th pixel of (H, W) float32 metres, averaged with its neighbours on its surface.

    Speckle, and the flying pixels between an edge and its background, become 0 for no reading.
    """
    tolerance = np.float32(max(STEEPEST / focal, NOISE))  # between neighbours on one surface
    samples = np.zeros(depth[::step, ::step].shape, np.float32)
    _smooth(np.pad(depth, 1), step, tolerance, samples)
    return samples


def free_space(samples: np.ndarray) -> np.ndarray:
    """For each cell of samples, a depth in front of which nothing stands, or 0 if unknown."""
    from scipy.ndimage import minimum_filter

    nearest = np.zeros([-(-side // CELL) for side in samples.shape], np.float32)
    _nearest_in_cells(samples, nearest)
    # The cells around count too, or a small error in the pose would carve away thin things.
    nearest = minimum_filter(nearest, 3, mode="nearest")
    return np.maximum(nearest * (1 - SLACK_SHARE) - SLACK_METRES, 0)


@compiled(error_model="numpy")
def _smooth(padded: np.ndarray, step: int, tolerance: float, samples: np.ndarray) -> None:
    for row in range(samples.shape[0]):
        for column in range(samples.shape[1]):
            v, u = row * step + 1, column * step + 1
            z = padded[v, u]
            total, count, is_attached = z, 1, z > 0
            for dv, du in ((0, 1), (1, 0), (1, 1), (1, -1)):
                before, after = padded[v - dv, u - du], padded[v + dv, u + du]
                has_before = abs(before - z) < tolerance * z
                has_after = abs(after - z) < tolerance * z
                is_attached &= has_before | has_after | (dv * du != 0)
                # Only pairs in line with the pixel are averaged, so slopes and steps stay in place.
                is_in_line = has_before & has_after & (abs(before + after - 2 * z) < NOISE * z)
                total += is_in_line * (before + after)
                count += is_in_line * 2
            samples[row, column] = is_attached * total / count


@compiled
def _nearest_in_cells(samples: np.ndarray, nearest: np.ndarray) -> None:
    """A cell that is mostly without readings may hide something dark or shiny, and stays 0."""
    height, width = samples.shape
    for row in range(nearest.shape[0]):
        for column in range(nearest.shape[1]):
            least, readings = np.inf, 0
            for v in range(row * CELL, min((row + 1) * CELL, height)):
                for u in range(column * CELL, min((column + 1) * CELL, width)):
                    least = min(least, samples[v, u] if samples[v, u] > 0 else np.inf)
                    readings += samples[v, u] > 0
            if 2 * readings >= CELL * CELL:
                nearest[row, column] = least
