"""One picture of a whole scan: a title, then each storey's name, legend and views."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..boxes import BoxSet
from ..class_names import class_numbers
from ..colors import Color, class_colors
from ..outcomes import Outcome, mark
from .lettering import WHITE, lettered, shortened
from .outlines import Outline
from .views import SIDE, StoreyViews, draw_storeys

BORDER, GAP = 16, 8  # pixels
RULE = Color(210, 214, 220)
WIDEST_PAIR = 2400  # pixels; wider views go one under the other


class Entry(NamedTuple):
    """A box, and what the legend counts it as."""

    outline: Outline
    label: str | None
    mark: str | None = None


def draw_scene(
    xyz: np.ndarray,
    colors: np.ndarray | None,
    found: BoxSet | None,
    truth: BoxSet | None = None,
    title: str = "",
    *,
    labelled_classes: Sequence[str] | None = None,
    storey_cuts: Sequence[float] = (),
    storey_names: Sequence[str] = (),
    scale: float = 1.0,
) -> Image.Image:
    """Boxes have their class's colour. Beside detections, true boxes are dashed.

    `labelled_classes` are those that the truth is complete for, if that is not all of them.
    """
    given = [boxes for boxes in (found, truth) if boxes is not None]
    palette = class_colors(*(boxes.classes for boxes in given))
    if found is not None and truth is not None:
        entries = list(_compared(found, truth, labelled_classes, palette))
    else:
        entries = [entry for boxes in given for entry in _plain(boxes, palette)]
    outlines = [entry.outline for entry in entries]
    storeys = list(draw_storeys(xyz, colors, outlines, storey_cuts, scale=scale))
    views = [_views(storey) for storey in storeys]
    width = max(SIDE, *(view.width for pair in views for view in pair))
    if len(storeys) < len(storey_names):
        title += f" (the lowest {len(storeys)} of {len(storey_names)} storeys)"

    rows = [lettered(shortened(title, width // 12), 22)]
    for storey, pair in zip(storeys, views, strict=True):
        name = storey_names[storey.storey] if storey_names else ""
        legend = _legend(name, [entries[row] for row in storey.rows], len(storey.captions), width)
        rows += [Image.new("RGB", (width, 1), RULE), *legend, *pair]
    return _stacked(rows)


def _plain(boxes: BoxSet, palette: dict[str, Color]) -> list[Entry]:
    scores = [""] * len(boxes) if boxes.scores is None else [f" {s:.2f}" for s in boxes.scores]
    rows = zip(boxes.boxes, boxes.facing, boxes.labels, scores, strict=True)
    return [
        Entry(Outline(box, facing, palette[label], shortened(label) + score), label)
        for box, facing, label, score in rows
    ]


def _compared(
    found: BoxSet, truth: BoxSet, labelled_classes: Sequence[str] | None, palette: dict[str, Color]
) -> Iterator[Entry]:
    """The captions name each error."""
    outcomes = mark(found, truth)
    verdicts = outcomes.detection_marks
    if labelled_classes is not None:
        fits_nothing = np.isin(outcomes.detections, (Outcome.POOR_BOX, Outcome.BACKGROUND))
        is_unlabelled = class_numbers(found.labels, labelled_classes) < 0
        for row in np.flatnonzero(fits_nothing & is_unlabelled):
            verdicts[row] = "not labelled"
    marks = zip(_plain(found, palette), verdicts, outcomes.object_of, strict=True)
    for (outline, label, _), verdict, row in marks:
        if verdict in ("false", "wrong class"):
            note = "false" if verdict == "false" else f"true: {shortened(truth.labels[row])}"
            outline = outline._replace(caption=f"{outline.caption} ({note})")
        yield Entry(outline, label, "false" if verdict == "false" else None)
    for (outline, _, _), verdict in zip(_plain(truth, palette), outcomes.object_marks, strict=True):
        caption = f"{outline.caption} (missed)" if verdict == "missed" else ""
        yield Entry(outline._replace(caption=caption, dashed=True), None, verdict)


def _legend(name: str, entries: Sequence[Entry], captions: int, width: int) -> list[Image.Image]:
    """Lines that say what a storey holds."""
    classes = Counter((entry.label, entry.outline.color) for entry in entries if entry.label)
    heading = f"{classes.total() or 'no'} object{'' if classes.total() == 1 else 's'}"
    words = [lettered(f"{name}: {heading}" if name else heading.capitalize(), 16)]
    if marks := Counter(entry.mark for entry in entries if entry.mark):
        true = ", ".join(f"{marks[key]} {key}" for key in ("found", "wrong class", "missed"))
        words += [lettered(f"True boxes (dashed): {true}. Detections: {marks['false']} false.", 14)]
    if left_out := sum(bool(entry.outline.caption) for entry in entries) - captions:
        words += [lettered(f"No room for {left_out} of the captions.", 14)]
    keys = []
    for (label, color), count in classes.most_common():
        swatch, text = Image.new("RGB", (13, 13), color), f"{count} {shortened(label)}"
        keys.append(_side_by_side([swatch, lettered(text, 14)], 5))
    return [*_flowed(words, width), *_flowed(keys, width)]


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
