"""A scan's points, as pictures and pages show them."""

import numpy as np
from PIL import Image

HEADROOM = 2.1  # metres above the floor; a ceiling would hide the room
DOT = 3  # pixels: the side of a lone point
FADE = 0.2  # towards white, so that boxes stand out
PATCH = 16  # pixels: the side of the squares in which the density of points is measured


def thinned(xyz: np.ndarray, colors: np.ndarray | None, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` points with colours from 0 to 1: their own, or greys by height."""
    rows = np.random.default_rng(0).choice(len(xyz), min(len(xyz), most), replace=False)
    if colors is not None:
        lightened = 0.1 + 0.85 * colors.take(rows, axis=0) ** 0.7  # so that boxes stand out
        return xyz.take(rows, axis=0), lightened
    z = xyz[rows, 2]
    low, high = np.quantile(z, [0.01, 0.99])
    grey = 0.85 - 0.6 * np.sqrt(((z - low) / max(high - low, 1e-9)).clip(0, 1))
    return xyz.take(rows, axis=0), grey[:, None].repeat(3, axis=1)


def ceiling_cut(xyz: np.ndarray, boxes: np.ndarray, scale: float = 1.0) -> float:
    """A height that takes the ceiling off and leaves most of the (M, 7) boxes' objects whole."""
    tops = np.quantile(boxes[:, 2] + boxes[:, 5] / 2, 0.8) if len(boxes) else -np.inf
    return float(max(np.quantile(xyz[:, 2], 0.01) + HEADROOM * scale, tops))


def draw_points(
    pixels: np.ndarray,
    nearness: np.ndarray,
    colors: np.ndarray,
    size: tuple[int, int],
    widest_gap: float,
) -> Image.Image:
    """(N, 2) places, (N,) nearness and (N, 3) colours from 0 to 1. The nearest wins each pixel."""
    width, height = size
    x, y = pixels.T.clip(-1, max(size)).astype(np.int32, order="C")
    order = np.flatnonzero((np.minimum(x, y) >= 0) & (x < width) & (y < height))
    order = order[nearness[order].argsort()]
    x, y = x[order], y[order]
    # Among randomly placed points, few gaps are wider than 3.3 times their spacing.
    gap = int(min(3.3 * _spacing(x, y, width), widest_gap, PATCH))

    # Points are numbered from the farthest, so a maximum takes the nearest. Growing the dots and
    # shrinking them again closes the gaps in a surface, and keeps its edges where they are.
    owners = np.zeros((height + gap + DOT, width + gap + DOT), np.int32)
    owners[y, x] = np.arange(1, len(order) + 1)
    _spread(owners, np.maximum, gap + DOT)
    _spread(owners, np.minimum, gap + 1)
    table = np.full((len(order) + 1, 3), 255, np.uint8)
    table[1:] = (255 * FADE + 255 * (1 - FADE) * colors.take(order, axis=0)).clip(0, 255)
    first = gap + DOT // 2
    return Image.fromarray(table.take(owners[first:, first:][:height, :width], axis=0))


def _spacing(x: np.ndarray, y: np.ndarray, width: int) -> float:
    """The pixels between neighbouring points, in a typical patch."""
    counts = np.bincount(y // PATCH * (width // PATCH + 1) + x // PATCH)
    return PATCH / np.sqrt(np.median(counts[counts > 0])) if len(x) else 0


def _spread(grid: np.ndarray, pick: np.ufunc, side: int) -> None:
    """In place, the maximum or minimum over the square that ends at each pixel."""
    done = 1
    while step := min(done, side - done):
        grid[step:] = pick(grid[step:], grid[:-step])
        grid[:, step:] = pick(grid[:, step:], grid[:, :-step])
        done += step
