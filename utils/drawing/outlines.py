"""Boxes as lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..boxes import EDGES
from ..colors import Color

FINER = 2  # lines are drawn so many times larger and then reduced, which smooths them
DASH = 5  # pixels
FRONT = 9  # pixels: how far the mark of an object's front sticks out
TINT = 30  # of 255: how strongly a box's top is filled
TOP_EDGES = tuple(edge for edge in EDGES if min(edge) >= 4)


class Outline(NamedTuple):
    """One box, and how to draw it."""

    box: np.ndarray  # (7,)
    facing: float  # NaN for no front
    color: Color
    caption: str = ""
    dashed: bool = False


def front_marks(boxes: np.ndarray, facing: np.ndarray, length: float) -> np.ndarray:
    """(M, 3, 3): a triangle that points out of each box's top, or NaN where there is no front."""
    turn = facing - boxes[:, 6]
    steepness = np.abs([np.cos(turn), np.sin(turn)]).T / np.maximum(boxes[:, 3:5] / 2, 1e-9)
    ahead = np.column_stack([np.cos(facing), np.sin(facing), np.zeros(len(facing))])
    left = ahead[:, [1, 0, 2]] * (-1, 1, 0)
    edge = boxes[:, :3] + boxes[:, 3:6] * (0, 0, 0.5) + ahead / steepness.max(axis=1)[:, None]
    return edge[:, None] + length * np.stack([ahead, 0.75 * left, -0.75 * left], axis=1)


def draw_outline(
    picture: Image.Image,
    outline: Outline,
    corners: np.ndarray,
    front: np.ndarray,
    edges: Sequence[tuple[int, int]],
) -> None:
    """The box's (8, 2) corners and the (3, 2) mark of its front are in pixels."""
    origin = corners.min(axis=0).astype(int) - FRONT - 2
    corners, front = FINER * (corners - origin), FINER * (front - origin)
    width, height = corners.max(axis=0).astype(int) + FINER * (FRONT + 2)
    stencil = Image.new("L", (width, height))
    pen = ImageDraw.Draw(stencil)
    if not outline.dashed:
        pen.polygon(corners[4:].ravel().tolist(), TINT)
    lines = corners[np.array(edges)]
    for line in (_dashes(lines) if outline.dashed else lines).reshape(-1, 4).tolist():
        pen.line(line, 255, width=2 * FINER)
    if np.isfinite(front).all():
        pen.polygon(front.ravel().tolist(), 255)
    picture.paste(outline.color, tuple(origin.tolist()), stencil.reduce(FINER))


def _dashes(lines: np.ndarray) -> np.ndarray:
    """(L, 2, 2) starts and ends, cut up so that each line begins and ends with a dash."""
    starts, spans = lines[:, 0], lines[:, 1] - lines[:, 0]
    counts = (np.linalg.norm(spans, axis=1) // (2 * FINER * DASH)).astype(int) + 1
    line, dash = np.nonzero(np.arange(counts.max()) < counts[:, None])
    shares = (2 * dash[:, None] + [0, 1]) / (2 * counts[line, None] - 1)
    return starts[line, None] + shares[..., None] * spans[line, None]
