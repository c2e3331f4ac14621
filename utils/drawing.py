"""Pictures of a scan and its boxes. They are files, so no display is needed."""

import io
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch

from .boxes import EDGES, BoxSet, corners

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
PIXELS = 600  # along a view's longer side


def png(figure: "Figure") -> bytes:
    """A letter that no installed font has is drawn as a box, without a warning."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(file, format="png")
    return file.getvalue()


@cache
def fonts() -> list[str]:
    """The families for users' text. Each letter comes from the first that has it."""
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *sorted(set(CJK_FONTS) & set(get_font_names()))]


def class_colors(*shown: BoxSet | None) -> dict[str, tuple[float, ...]]:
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
) -> "Figure":
    """Each storey from above and at an angle, the highest first. True boxes are dashed."""
    from matplotlib.figure import Figure

    palette, storeys = class_colors(found, truth), np.digitize(xyz[:, 2], storey_cuts)
    present = np.unique(storeys)[:MOST_STOREYS]
    figure = Figure(figsize=(14, 7 * len(present)), dpi=100)
    title = title.encode(errors="replace").decode()  # file names need not be UTF-8
    figure.suptitle(title, y=1 - 0.02 / len(present), family=fonts(), parse_math=False)
    for row, storey in enumerate(present):
        rows = storeys == storey
        points, tints = thinned(xyz[rows], None if colors is None else colors[rows], MOST_POINTS)
        shown = [
            b.take(np.digitize(b.boxes[:, 2], storey_cuts) == storey) for b in (found, truth) if b
        ]
        origin, below = np.median(points, axis=0), points[:, 2] <= ceiling_cut(points, shown)
        for left, view in ((0.01, _view(0, 90)), (0.51, _view(25, 50))):
            axes = figure.add_axes((left, (row + 0.01) / len(present), 0.48, 0.93 / len(present)))
            _draw_points(axes, (points[below] - origin) @ view.T, tints[below])
            for layer, boxes in enumerate(shown):
                outlines = (corners(torch.tensor(boxes.boxes)).numpy() - origin) @ view[:2].T
                dashed, captions = layer > 0 or not found, layer == 0 and left < 0.5
                _draw_boxes(
                    axes, outlines, boxes, [palette[n] for n in boxes.labels], dashed, captions
                )
            axes.autoscale()
            axes.set_axis_off()
    return figure


def _view(azimuth: float, elevation: float) -> np.ndarray:
    """Rows: right, up, and towards the viewer."""
    a, e = np.radians([azimuth, elevation])
    right = np.array([np.cos(a), np.sin(a), 0])
    towards = np.array([np.sin(a) * np.cos(e), -np.cos(a) * np.cos(e), np.sin(e)])
    return np.stack([right, np.cross(towards, right), towards])


def _draw_points(axes: "Axes", points: np.ndarray, colors: np.ndarray) -> None:
    """As an image in which the nearest point wins each pixel: far quicker than a scatter plot."""
    low, high = np.quantile(points[:, :2], [0.001, 0.999], axis=0)
    step = max(*(high - low), 1e-6) / PIXELS
    order = np.argsort(points[:, 2])
    pixels = np.floor((points[order, :2] - low) / step).astype(int)
    width, height = ((high - low) / step).astype(int) + 1
    inside = ((pixels >= 0) & (pixels < (width, height))).all(axis=1)
    dot = int(np.clip(PIXELS / len(points) ** 0.5 + 0.7, 1, 4))  # sparse points are drawn larger
    spread = np.indices((dot, dot)).reshape(2, -1)
    image = np.ones((height + dot, width + dot, 3))
    rows, columns = pixels[inside, 1, None] + spread[0], pixels[inside, 0, None] + spread[1]
    image[rows, columns] = colors[order[inside], None].clip(0, 1)
    extent = (low[0], low[0] + (width + dot) * step, low[1], low[1] + (height + dot) * step)
    axes.imshow(image, origin="lower", extent=extent, interpolation="nearest")


def _draw_boxes(
    axes: "Axes",
    outlines: np.ndarray,
    boxes: BoxSet,
    tints: list[tuple[float, ...]],
    dashed: bool,
    captions: bool,
) -> None:
    from matplotlib.collections import LineCollection

    segments = outlines[:, np.array(EDGES)].reshape(-1, 2, 2)
    lines = LineCollection(list(segments), colors=[tint for tint in tints for _ in EDGES])
    lines.set(linestyle="--" if dashed else "-", linewidth=0.9 if dashed else 1.5)
    axes.add_collection(lines)
    for row, label in enumerate(boxes.labels[:MOST_CAPTIONS] if captions else ()):
        score = "" if boxes.scores is None else f" {boxes.scores[row]:.2f}"
        x, y = outlines[row].mean(axis=0)
        plate = {"facecolor": tints[row], "edgecolor": "none", "pad": 1, "alpha": 0.85}
        caption = axes.text(x, y, label + score, bbox=plate, parse_math=False)
        caption.set(color="white", size=8, ha="center", family=fonts())
