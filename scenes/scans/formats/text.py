"""Tables of points in text: XYZ and its kin, ASC, PTS, TXT, CSV and TSV."""

import logging
import math
import re
from itertools import islice
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, unit_colors
from ..options import ScanOptions
from .checks import COLMAP, check_lines
from .text_layout import COMMENTS, NAME_THE_COLUMNS, Layout, find_layout

logger = logging.getLogger(__name__)

HEAD_LINES = 100
BLOCK_CHARACTERS = 1 << 18
COUNT = re.compile(r" *\d{1,12}\s*")  # PTS puts one before each of its scans
# An empty cell, or what a program or a spreadsheet writes for one.
MISSING = re.compile(r"|n/?a|null|none|#n/a|#[a-z/0]+[!?]|-?1\.#(qnan|ind|inf)0*", re.IGNORECASE)


def read_text(path: Path, options: ScanOptions) -> Cloud:
    check_lines(path, b"\n", options)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, HEAD_LINES)) or [""]
        while head[-1].startswith(COMMENTS) and (more := list(islice(file, HEAD_LINES))):
            head += more
        refuse_other_formats(head)
        layout = find_layout(head)
        counts = [int(line) for line in head[: layout.start] if COUNT.fullmatch(line)]
        blocks, lines, number = [], head[layout.start :], layout.start + 1
        while lines:
            following = file.readlines(BLOCK_CHARACTERS)
            try:
                blocks.append(parse_regular(lines, layout))
            except ValueError:
                blocks.append(parse_irregular(lines, layout, number, is_last=not following))
                counts += [int(line) for line in lines if COUNT.fullmatch(line)]
            lines, number = following, number + len(lines)
    xyz = np.concatenate([block[:3] for block in blocks], axis=1).T
    rest = np.concatenate([block[3:] for block in blocks], axis=1, dtype=np.float32).T
    del blocks
    if not layout.is_named:
        check_columns(xyz, rest, head[layout.start])
    is_pts = path.suffix.lower() == ".pts"
    if is_pts and len(xyz) < sum(counts):
        logger.warning(
            f"{path}: it states {sum(counts):,} points but holds {len(xyz):,}, so part of the scan "
            "may be missing. If it was cut short, copy or export it again."
        )
    return Cloud(xyz, find_colors(rest, intensity_first=is_pts), metres=layout.metres)


def refuse_other_formats(head: list[str]) -> None:
    """Refuse files that look like tables of points, and are not."""
    if any(line.startswith("#") and "POINT3D_ID" in line for line in head):
        raise InputError(COLMAP)
    if [len(line.split()) for line in head[:10]] == [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]:
        raise InputError("it is a Leica PTX file. Export it as E57 or PLY, as CloudCompare can.")


def check_columns(xyz: np.ndarray, rest: np.ndarray, example: str) -> None:
    """Refuse unnamed columns if ids, pixels or times seem to precede the coordinates."""
    step = len(xyz) // 1000 + 1
    sample = np.nan_to_num(np.hstack([xyz[::step], rest[::step]]), posinf=0, neginf=0)
    is_whole = (sample % 1 == 0).all(axis=0)
    is_xyz_next = len(is_whole) > 3 and len(set(is_whole[1:4])) == 1
    if is_xyz_next and not is_whole[0] and could_be_a_clock(sample):
        raise InputError(
            f"its rows, such as {example.strip()[:80]!r}, begin with a column that looks more like "
            f"a time than like x. {NAME_THE_COLUMNS}"
        )
    if not is_whole[:3].any():
        return
    for start in range(1, sample.shape[1] - 2):
        # Normals and colours have fractions too, but do not exceed 1.
        triple = slice(start, start + 3)
        if not is_whole[triple].any() and np.abs(sample[:, triple]).max() > 1.01:
            raise InputError(
                f"its rows, such as {example.strip()[:80]!r}, have whole numbers before columns "
                f"that look more like x, y and z. {NAME_THE_COLUMNS}"
            )


def could_be_a_clock(sample: np.ndarray) -> bool:
    """Whether the first of (N, 4+) columns may hold seconds, with x, y and z after it."""
    first = sample[:, 0]
    if len(first) < 20 or np.ptp(first) == 0:
        return False
    rises = np.mean(np.diff(first) >= 0) > 0.95
    ticks = np.abs(first - np.linspace(first[0], first[-1], len(first))).max() < np.ptp(first) / 100
    is_far = np.median(first) > 1000 * np.abs(np.median(sample[:, 1:4], axis=0)).max() + 10_000
    # Points are often sorted by x. Their fourth column is then a colour, a normal or an intensity.
    following = sample[:, 3:6]
    if following.shape[1] == 3:
        are_normals = np.median(np.abs(np.linalg.norm(following, axis=1) - 1)) < 0.01
        if are_normals or (sample.shape[1] == 6 and find_colors(following, False) is not None):
            return False
    return bool(ticks or ((rises or is_far) and np.abs(sample[:, 3]).max() > 1.01))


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
        if COUNT.fullmatch(line):
            continue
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
