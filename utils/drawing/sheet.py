"""One picture of a whole scan: a title, then each storey's name, legend and views."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from ..boxes import BoxSet
from ..class_names import extended
from ..colors import Color, class_colors
from ..outcomes import mark
from .lettering import WHITE, lettered, shortened
from .outlines import Outline
from .views import SIDE, StoreyViews, draw_storeys

BORDER, GAP = 16, 8  # pixels
RULE = Color(210, 214, 220)
WIDEST_PAIR = 2400  # pixels; wider views go one under the other


def draw_scene(
    xyz: np.ndarray,
    colors: np.ndarray | None,
    found: BoxSet | None,
    truth: BoxSet | None = None,
    title: str = "",
    *,
    storey_cuts: Sequence[float] = (),
    storey_names: Sequence[str] = (),
    scale: float = 1.0,
) -> Image.Image:
    """Boxes have their class's colour. Beside detections, true boxes are dashed."""
    outlines, legends = _outlines(found, truth)
    storeys = list(draw_storeys(xyz, colors, outlines, storey_cuts, scale=scale))
    views = [_views(storey) for storey in storeys]
    width = max(SIDE, *(view.width for pair in views for view in pair))
    if len(storeys) < len(storey_names):
        title += f" (the lowest {len(storeys)} of {len(storey_names)} storeys)"

    rows = [lettered(shortened(title, width // 12), 22)]
    for storey, pair in zip(storeys, views, strict=True):
        name = storey_names[storey.storey] if storey_names else ""
        entries = [(*legends[row], outlines[row].color) for row in storey.rows]
        left_out = sum(bool(outlines[row].caption) for row in storey.rows) - len(storey.captions)
        rows.append(Image.new("RGB", (width, 1), RULE))
        rows += [*_legend(name, entries, left_out, width), *pair]
    return _stacked(rows)


def _outlines(
    found: BoxSet | None, truth: BoxSet | None
) -> tuple[list[Outline], list[tuple[str, str]]]:
    """Each with what it counts as in the legend: a class, a mark, both or neither."""
    shown = found if found is not None else truth
    if shown is None:
        return [], []
    classes = extended(shown.classes, truth.classes if truth else ())
    palette = class_colors(shown.classes, truth.classes if truth else ())
    outlines = [
        Outline(box, facing, palette[label], shortened(label) + score)
        for box, facing, label, score in zip(
            shown.boxes, shown.facing, shown.labels, _scores(shown), strict=True
        )
    ]
    if found is None or truth is None:
        return outlines, [(label, "") for label in shown.labels]

    truth = truth.with_classes(classes)
    outcomes = mark(found, truth)
    legends = []
    for row, verdict in enumerate(outcomes.detection_marks):
        if verdict != "found":
            is_really = shortened(truth.labels[outcomes.object_of[row]]) if truth else ""
            note = "false" if verdict == "false" else f"true: {is_really}"
            outlines[row] = outlines[row]._replace(caption=f"{outlines[row].caption} ({note})")
        legends.append((found.labels[row], verdict if verdict == "false" else ""))
    for row, verdict in enumerate(outcomes.object_marks):
        label = truth.labels[row]
        caption = f"{shortened(label)} (missed)" if verdict == "missed" else ""
        outlines.append(Outline(truth.boxes[row], truth.facing[row], palette[label], caption, True))
        legends.append(("", verdict))
    return outlines, legends


def _scores(boxes: BoxSet) -> list[str]:
    return [""] * len(boxes) if boxes.scores is None else [f" {s:.2f}" for s in boxes.scores]


def _legend(
    storey: str, entries: Sequence[tuple[str, str, Color]], left_out: int, width: int
) -> Iterator[Image.Image]:
    """Lines that say what a storey holds, from each box's class, mark and colour."""
    classes = Counter((label, color) for label, _, color in entries if label)
    marks, total = Counter(verdict for _, verdict, _ in entries if verdict), classes.total()
    heading = f"{total or 'no'} object{'' if total == 1 else 's'}"
    words = [lettered(f"{storey}: {heading}" if storey else heading.capitalize(), 16)]
    if marks:
        counts = ", ".join(f"{marks[key]} {key}" for key in ("found", "wrong class", "missed"))
        words.append(
            lettered(f"True boxes (dashed): {counts}. Detections: {marks['false']} false.", 14)
        )
    if left_out:
        words.append(lettered(f"No room for {left_out} of the captions.", 14))
    yield from _flowed(words, width)
    keys = [
        _side_by_side(
            [Image.new("RGB", (13, 13), color), lettered(f"{count} {shortened(label)}", 14)], 5
        )
        for (label, color), count in classes.most_common()
    ]
    yield from _flowed(keys, width)


def _views(storey: StoreyViews) -> list[Image.Image]:
    pair = [storey.plan, storey.angled]
    return pair if sum(view.width for view in pair) > WIDEST_PAIR else [_side_by_side(pair, GAP)]


def _flowed(items: Sequence[Image.Image], width: int) -> Iterator[Image.Image]:
    """In as many lines as they need."""
    line: list[Image.Image] = []
    for item in items:
        if line and sum(each.width + BORDER for each in line) + item.width > width:
            yield _side_by_side(line, BORDER)
            line = []
        line.append(item)
    if line:
        yield _side_by_side(line, BORDER)


def _side_by_side(items: Sequence[Image.Image], gap: int) -> Image.Image:
    height = max(item.height for item in items)
    row, x = Image.new("RGB", (sum(item.width + gap for item in items) - gap, height), WHITE), 0
    for item in items:
        row.paste(item, (x, (height - item.height) // 2))
        x += item.width + gap
    return row


def _stacked(rows: Sequence[Image.Image]) -> Image.Image:
    width, height = max(row.width for row in rows), sum(row.height + GAP for row in rows)
    sheet, y = Image.new("RGB", (width + 2 * BORDER, height + 2 * BORDER - GAP), WHITE), BORDER
    for row in rows:
        sheet.paste(row, (BORDER, y))
        y += row.height + GAP
    return sheet
