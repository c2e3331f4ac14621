"""Pictures of a scan and its boxes. They are files, so no display is needed."""

import io
import math
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from .boxes import EDGES, BoxSet, corners

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 150_000
MOST_STOREYS = 12
MOST_CAPTIONS = 80
PALETTE = (
    *("d62839", "1d6fd8", "1a9c48", "f07c00", "8a3ffc", "009fb0", "e0309a"),
    *("8c5a2b", "7d9100", "1b2f8f", "c49a00", "0b5d4b", "7a1745", "ef6f6c"),
)
HEADROOM = 2.1  # metres above the floor; a ceiling would hide the room
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with the common systems.
CJK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS"),
    *("Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
PANEL, MARGIN, TITLE = 700, 20, 30  # pixels: a view's side, its border, and the title's height
FINER = 2  # lines are drawn so many times larger and then reduced, which smooths them
DASH = 6  # pixels

Color = tuple[float, ...]


def png(picture: "Image.Image | Figure") -> bytes:
    """A letter that no installed font has is drawn as a box, without a warning."""
    file = io.BytesIO()
    if isinstance(picture, Image.Image):
        picture.save(file, format="png", compress_level=2)
        return file.getvalue()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        picture.savefig(file, format="png")
    return file.getvalue()


@cache
def fonts() -> list[str]:
    """The families for users' text. Each letter comes from the first that has it."""
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *sorted(set(CJK_FONTS) & set(get_font_names()))]


def _font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The font that has most of its letters. Only Matplotlib, slow to import, can find others."""
    if text.isascii():
        return _font(None, size)
    from matplotlib.font_manager import FontProperties, findfont, get_font

    files = [findfont(FontProperties(family=[family])) for family in fonts()]
    best = max(
        files, key=lambda file: sum(bool(get_font(file).get_char_index(ord(c))) for c in text)
    )
    return _font(best, size)


@cache
def _font(file: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size) if file is None else ImageFont.truetype(file, size)


def class_colors(*shown: BoxSet | None) -> dict[str, Color]:
    """RGB from 0 to 1. A name prefers one colour, and takes the next if another has it."""
    places: dict[str, int] = {}
    uses = Counter[int]()
    for name in (name for boxes in shown if boxes for name in sorted(set(boxes.labels))):
        wish = zlib.crc32(name.encode(errors="replace"))
        choices = [(wish + step) % len(PALETTE) for step in range(len(PALETTE))]
        if name not in places:
            places[name] = min(choices, key=uses.__getitem__)
            uses[places[name]] += 1
    return {name: tuple(x / 255 for x in bytes.fromhex(PALETTE[p])) for name, p in places.items()}


def thinned(xyz: np.ndarray, colors: np.ndarray | None, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` points with colours from 0 to 1: their own, or greys by height."""
    rows = np.random.default_rng(0).choice(len(xyz), min(len(xyz), most), replace=False)
    if colors is not None:
        return xyz[rows], 0.1 + 0.85 * colors[rows] ** 0.7  # lightened, so that boxes stand out
    z = xyz[rows, 2]
    low, high = np.quantile(z, [0.01, 0.99])
    grey = 0.85 - 0.6 * np.sqrt(((z - low) / max(high - low, 1e-9)).clip(0, 1))
    return xyz[rows], grey[:, None].repeat(3, axis=1)


def ceiling_cut(xyz: np.ndarray, shown: Sequence[BoxSet]) -> float:
    """A height that takes the ceiling off and leaves most objects whole."""
    tops = [np.quantile(b.boxes[:, 2] + b.boxes[:, 5] / 2, 0.8) for b in shown if b]
    return float(max([np.quantile(xyz[:, 2], 0.01) + HEADROOM, *tops]))


def draw_scene(
    xyz: np.ndarray,
    colors: np.ndarray | None,
    found: BoxSet | None,
    truth: BoxSet | None = None,
    title: str = "",
    storey_cuts: Sequence[float] = (),
) -> Image.Image:
    """Each storey from above and at an angle, the highest first. True boxes are dashed."""
    palette, storeys = class_colors(found, truth), np.digitize(xyz[:, 2], storey_cuts)
    present = np.flatnonzero(np.bincount(storeys))[:MOST_STOREYS]
    picture = Image.new("RGB", (2 * PANEL, TITLE + PANEL * len(present)), "white")
    _write(picture, (PANEL, 0.7 * TITLE), title, size=17, color="black")
    for row, storey in enumerate(present[::-1]):
        rows = np.flatnonzero(storeys == storey) if len(storey_cuts) else slice(None)
        points, tints = thinned(xyz[rows], None if colors is None else colors[rows], MOST_POINTS)
        shown = [
            (boxes.take(np.digitize(boxes.boxes[:, 2], storey_cuts) == storey), boxes is truth)
            for boxes in (found, truth)
            if boxes
        ]
        below = points[:, 2] <= ceiling_cut(points, [boxes for boxes, _ in shown])
        for column, view in enumerate((_view(0, 90), _view(25, 50))):
            panel = _draw_view(view, points[below], tints[below], shown, palette, column == 0)
            picture.paste(panel, (column * PANEL, TITLE + row * PANEL))
    return picture


def _view(azimuth: float, elevation: float) -> np.ndarray:
    """Rows: right, up, and towards the viewer."""
    a, e = np.radians([azimuth, elevation])
    right = np.array([np.cos(a), np.sin(a), 0])
    towards = np.array([np.sin(a) * np.cos(e), -np.cos(a) * np.cos(e), np.sin(e)])
    return np.stack([right, np.cross(towards, right), towards])


def _draw_view(
    view: np.ndarray,
    xyz: np.ndarray,
    colors: np.ndarray,
    shown: Sequence[tuple[BoxSet, bool]],
    palette: dict[str, Color],
    captions: bool,
) -> Image.Image:
    """Each set of boxes comes with whether it is dashed. Only the first gets captions."""
    right, up, nearness = view @ xyz.T
    outlines = [corners(torch.tensor(boxes.boxes)).numpy() @ view[:2].T for boxes, _ in shown]
    bounds = np.quantile([right, up], [0.001, 0.999], axis=1)
    bounds = np.concatenate([bounds, *(outline.reshape(-1, 2) for outline in outlines)])
    middle = (bounds.min(axis=0) + bounds.max(axis=0)) / 2
    zoom = np.array([1, -1]) * (PANEL - 2 * MARGIN) / max(np.ptp(bounds, axis=0).max(), 1e-6)
    outlines = [(outline - middle) * zoom + PANEL / 2 for outline in outlines]

    x, y = ((values - middle[i]) * zoom[i] + PANEL / 2 for i, values in enumerate((right, up)))
    panel = _draw_points(x, y, nearness, colors)
    panel = panel.resize((FINER * PANEL, FINER * PANEL), Image.Resampling.NEAREST)
    for (boxes, dashed), outline in zip(shown, outlines, strict=True):
        _draw_boxes(panel, outline, [palette[label] for label in boxes.labels], dashed)
    panel = panel.reduce(FINER)
    if captions and shown:
        _draw_captions(panel, outlines[0].mean(axis=1), shown[0][0], palette)
    return panel


def _draw_points(
    x: np.ndarray, y: np.ndarray, nearness: np.ndarray, colors: np.ndarray
) -> Image.Image:
    """The nearest point wins each pixel."""
    dot = int(np.clip(PANEL / len(x) ** 0.5 + 0.3, 1, 4))  # sparse points are drawn larger
    order = np.flatnonzero((np.minimum(x, y) >= 0) & (np.maximum(x, y) < PANEL - dot))
    order = order[nearness[order].argsort()]
    pixels = y[order].astype(int) * PANEL + x[order].astype(int)
    owners = np.full(PANEL**2, -1)
    owners[pixels[:, None] + [PANEL, 1] @ np.indices((dot, dot)).reshape(2, -1)] = order[:, None]
    table = (255 * np.vstack([colors.clip(0, 1), (1, 1, 1)])).astype(np.uint8)
    return Image.fromarray(table.take(owners, axis=0).reshape(PANEL, PANEL, 3))


def _draw_boxes(
    panel: Image.Image, outlines: np.ndarray, tints: Sequence[Color], dashed: bool
) -> None:
    """(M, 8, 2) corners in pixels, on a panel that is still `FINER`."""
    pen = ImageDraw.Draw(panel)
    for edges, tint in zip(FINER * outlines[:, np.array(EDGES)], tints, strict=True):
        for start, stop in edges:
            dashes = int(math.dist(start, stop) / (2 * FINER * DASH)) + 1 if dashed else 1
            places = start + np.arange(2 * dashes)[:, None] / (2 * dashes - 1) * (stop - start)
            for line in places.reshape(-1, 4).tolist():
                pen.line(line, hex_color(tint), width=FINER * (1 if dashed else 2))


def _draw_captions(
    panel: Image.Image, places: np.ndarray, boxes: BoxSet, palette: dict[str, Color]
) -> None:
    # The best come last, and so lie on top.
    for row, label in reversed(list(enumerate(boxes.labels[:MOST_CAPTIONS]))):
        score = "" if boxes.scores is None else f" {boxes.scores[row]:.2f}"
        plate = hex_color(palette[label])
        _write(panel, tuple(places[row]), label[:80] + score, size=12, color="white", plate=plate)


def _write(
    picture: Image.Image,
    middle: tuple[float, float],
    text: str,
    *,
    size: int,
    color: str,
    plate: str | None = None,
) -> None:
    text = " ".join(text.encode(errors="replace").decode().split())  # file names need not be UTF-8
    pen, font = ImageDraw.Draw(picture), _font_for(text, size)
    if plate:
        left, top, right, bottom = pen.textbbox(middle, text, font, anchor="mm")
        pen.rectangle((left - 2, top - 2, right + 1, bottom + 1), plate)
    pen.text(middle, text, color, font, anchor="mm")


def hex_color(color: Color) -> str:
    return "#" + bytes(round(255 * part) for part in color).hex()
