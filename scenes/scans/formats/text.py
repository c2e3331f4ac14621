"""Tables of points in text: XYZ, ASC, PTS, TXT, CSV and TSV."""

import math
import re
from itertools import islice
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, unit_colors
from ..options import ScanOptions
from .text_layout import COMMENTS, Layout, find_layout

HEAD_LINES = 100
BLOCK_CHARACTERS = 1 << 18
# An empty cell, or what a program or a spreadsheet writes for one.
MISSING = re.compile(r"|n/?a|null|none|#n/a|#[a-z/0]+[!?]|-?1\.#(qnan|ind|inf)0*", re.IGNORECASE)


def read_text(path: Path, options: ScanOptions) -> Cloud:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, HEAD_LINES))
        while head[-1].startswith(COMMENTS) and (more := list(islice(file, HEAD_LINES))):
            head += more
        layout = find_layout(head)
        blocks, lines, number = [], head[layout.start :], layout.start + 1
        while lines:
            following = file.readlines(BLOCK_CHARACTERS)
            try:
                blocks.append(parse_regular(lines, layout))
            except ValueError:
                blocks.append(parse_irregular(lines, layout, number, is_last=not following))
            lines, number = following, number + len(lines)
    xyz = np.concatenate([block[:3] for block in blocks], axis=1).T
    rest = np.concatenate([block[3:] for block in blocks], axis=1, dtype=np.float32).T
    del blocks
    colors = find_colors(rest, intensity_first=path.suffix.lower() == ".pts")
    return Cloud(xyz, colors, metres=layout.metres)


def parse_regular(lines: list[str], layout: Layout) -> np.ndarray:
    """The wanted columns, (C, N), of rows that are all whole and of the same width."""
    if layout.decimal_comma:
        lines = [line.replace(",", ".") for line in lines] if layout.separator != "," else []
    if not any(map(str.strip, lines)):
        raise ValueError("nothing that NumPy can parse")
    row = np.dtype([(str(i), "f8" if i in layout.columns else "U1") for i in range(layout.width)])
    rows = np.loadtxt(lines, row, delimiter=layout.separator, comments=None, quotechar='"', ndmin=1)
    return np.stack([rows[str(column)] for column in layout.columns])


def parse_irregular(lines: list[str], layout: Layout, first: int, is_last: bool) -> np.ndarray:
    """The same, a row at a time. `first` is the first line's number in the file."""
    rows = []
    for number, line in enumerate(lines, first):
        cells = layout.split(line)
        filled = [cell for cell in cells if cell]
        if line.lstrip().startswith(COMMENTS) and not MISSING.fullmatch(cells[0]):
            continue
        if all(layout.number(cell) is None for cell in filled):
            continue  # blank, or a header again
        if len(cells) < layout.width and is_last and number == first + len(lines) - 1:
            rows.append([math.nan] * len(layout.columns))  # the file was cut off
            continue
        if len(cells) == 1 and cells[0].isdigit():
            continue  # PTS puts a count before each of its scans
        if len(cells) <= max(layout.columns) or any(cells[layout.width :]):
            raise InputError(
                f"line {number} has {len(cells)} values where others have {layout.width}: "
                f"{line.strip()[:80]!r}. Mend or delete it."
            )
        rows.append([value(cells[column], layout, number) for column in layout.columns])
    return np.array(rows, float).reshape(-1, len(layout.columns)).T


def value(cell: str, layout: Layout, line: int) -> float:
    number = math.nan if MISSING.fullmatch(cell) else layout.number(cell)
    if number is None:
        raise InputError(
            f"line {line} has {cell[:40]!r} where a number belongs. "
            "Write plain numbers, with no units or thousands separators, or delete the line."
        )
    return number


def find_colors(rest: np.ndarray, intensity_first: bool) -> np.ndarray | None:
    """Colours among the (N, K) columns after x, y, z, perhaps past an intensity or normals."""
    for start in (1, 0, 3, 4) if intensity_first else (0, 1, 3, 4):
        triple = rest[:, start : start + 3]
        if triple.shape[1] == 3:
            head = np.nan_to_num(triple[:: len(triple) // 1000 + 1])
            fractions = head.max(initial=0) <= 1
            if head.min(initial=0) >= 0 and (fractions or (head % 1 == 0).all()):
                return unit_colors(triple)
    return None
