"""What can be trusted in one depth image: its surfaces, and the free space in front of them."""

import numpy as np

from ...utils.jit import compiled

NOISE = 0.02  # of the depth; a sensor's noise stays within it
STEEPEST = 8.0  # a surface's slope away from the camera, which is 83 degrees
CELL = 4  # samples along each side of a pixel of `free_space`
# A surface may be this much nearer than it was measured, through noise and errors in the pose.
SLACK_METRES, SLACK_SHARE = 0.05, 0.03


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
