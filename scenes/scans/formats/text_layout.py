"""How a text table of points is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from statistics import median

from ....utils.errors import InputError
from ..cloud import COLOR_NAMES
from ..options import METRES

COMMENTS = ("#", "//")
SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of blanks
AXIS_NAMES = {
    **dict.fromkeys(("east", "easting", "points0", "pointsxyz0"), "x"),
    **dict.fromkeys(("north", "northing", "points1", "pointsxyz1"), "y"),
    **dict.fromkeys(("elevation", "height", "points2", "pointsxyz2"), "z"),
}
# Words that go with an axis in headers such as "Position X" and "x_coord".
FILLERS = {"pos", "position", "point", "coord", "coordinate", "cartesian", "color", "colour"}
NAME_THE_COLUMNS = "Name each column in a first line, with x, y and z for the coordinates."
# Some published scans have control characters for blanks; word processors have their own minus.
PLAIN = dict.fromkeys([*range(1, 9), *range(14, 32)], " ") | {0x2212: "-"}
MISSPELT = re.compile(rf"[-+(]?[\d.,][\d.,\s'’]*[-)]? ?({'|'.join(METRES)})?")
EPOCH = 1e8  # Unix and GPS times are larger, and no coordinate in metres is
MAX_COLUMNS = 10  # x, y, z, and room for an intensity, normals and colours


@dataclass(frozen=True)
class Layout:
    separator: str | None
    decimal_comma: bool
    width: int = 0  # cells a row
    start: int = 0  # lines before the first row
    columns: tuple[int, ...] = ()  # x, y, z, then any that may hold colours
    is_named: bool = False  # whether a header says which they are
    metres: float | None = None  # from a header such as "x (mm)"

    def split(self, line: str) -> list[str]:
        line = line.translate(PLAIN).rstrip("\n")
        if self.separator is None:
            return [cell.strip('"') for cell in line.split()]
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | None:
        if self.decimal_comma and "." in cell:
            return None  # it may separate thousands
        try:
            return float(cell.replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            return None

    def numeric_columns(self, cells: list[str]) -> tuple[int, ...]:
        return tuple(i for i, cell in enumerate(cells) if self.number(cell) is not None)


def find_layout(lines: list[str]) -> Layout:
    layout = find_dialect(lines)
    rows = [layout.split(line) for line in lines]
    points = {i: row for i, row in enumerate(rows) if len(layout.numeric_columns(row)) >= 2}
    width = Counter(map(len, points.values())).most_common(1)[0][0]
    points = {i: row for i, row in points.items() if len(row) == width}
    layout = replace(layout, width=width, start=min(points))

    shapes = {i: layout.numeric_columns(row) for i, row in points.items()}
    usual = Counter(shapes.values()).most_common(1)[0][0]
    for index in reversed(range(next(i for i in shapes if shapes[i] == usual))):
        if named := from_header(lines[index], layout):
            layout = replace(named, start=index + 1)
            break
    else:
        layout = replace(layout, columns=unnamed_columns(list(points.values()), layout))
        if above := [row for row in rows[: layout.start] if any(row)]:
            check_unknown_header(above[-1], layout)
    check_thousands([row[i] for row in points.values() for i in layout.columns[:3]])
    return layout


def find_dialect(lines: list[str]) -> Layout:
    """The way to split lines and to read decimals that gives the most numbers."""
    text = "".join(lines)
    dialects = [
        Layout(separator, decimal_comma)
        for separator in SEPARATORS
        if separator is None or separator in text
        for decimal_comma in ((False, True) if "," in text else (False,))
    ]
    scores = [
        sum(n for line in lines if (n := len(dialect.numeric_columns(dialect.split(line)))) >= 3)
        for dialect in dialects
    ]
    if "\0" in text[:4]:
        raise InputError("it is UTF-16 or not text at all. Save it as UTF-8 text.")
    if not any(scores):
        example = "".join(text.strip().splitlines()[-1:])[:60]
        raise InputError(
            f"it has 0 points: its lines, such as {example!r}, do "
            "not hold x, y and z. Write three plain numbers a line, with no units."
        )
    return dialects[scores.index(max(scores))]


def unnamed_columns(rows: list[list[str]], layout: Layout) -> tuple[int, ...]:
    """The columns of numbers, but for those that number the rows or give the date and time."""
    # A column of misspelt numbers counts, to be refused later, or the next would pass for it.
    columns = [
        column
        for column, cells in enumerate(zip(*rows, strict=True))
        if sum(layout.number(c) is not None or bool(MISSPELT.fullmatch(c)) for c in cells)
        > len(cells) / 4
    ]
    while len(columns) >= 3:
        first, *next_three = ([layout.number(row[i]) or 0.0 for row in rows] for i in columns[:4])
        counts_up = len(first) > 5 and first == [first[0] + step for step in range(len(first))]
        # On a map, the northing is as large as the easting.
        is_date = median(first) > max(EPOCH, *(100 * abs(median(other)) for other in next_three))
        if not (is_date or (counts_up and len(columns) > 3)):
            return tuple(columns[:MAX_COLUMNS])
        del columns[0]
    raise InputError(f"its rows, such as {rows[-1]}, lack x, y or z. Add that column.")


def check_unknown_header(names: list[str], layout: Layout) -> None:
    """Refuse a header whose names leave more than three columns that could be x, y and z."""
    if len(names) != layout.width or names[0].startswith(COMMENTS):
        return
    known = {"", "intensity", "nx", "ny", "nz"}.union(*COLOR_NAMES)
    unknown = tuple(column for column in layout.columns if names[column].lower() not in known)
    if len(unknown) >= 3 and unknown != layout.columns[:3]:
        raise InputError(
            f"its columns are {', '.join(names)[:200]}, and none is called x, y or z. "
            f"{NAME_THE_COLUMNS}"
        )


def check_thousands(cells: list[str]) -> None:
    """Refuse coordinates such as 987 and 1,234, which would parse, a thousand times apart."""
    grouped = [cell for cell in cells if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell)]
    small = [cell for cell in cells if re.fullmatch(r"-?\d{1,3}", cell)]
    if grouped and len(grouped) + len(small) == len(cells) and len(set(small)) > 3:
        raise InputError(
            f"it has values such as {small[0]} and {grouped[0]}, where the mark may separate "
            "thousands or decimals. Save it with no thousands separator."
        )


def from_header(line: str, layout: Layout) -> Layout | None:
    """The layout with the columns that this line names, if it is a header."""
    is_comment = line.startswith(COMMENTS)
    line = line.lstrip("#/ ") if layout.separator != "\t" else line.lstrip("#/")
    if layout.separator is None:
        line = re.sub(r"\s+(?=[(\[])", "", line)  # "x (m)" is one cell
    cells = layout.split(line)
    words = [re.findall(r"[^\W_]+", cell.lower()) for cell in cells]
    names = ["".join(w for w in cell if w not in FILLERS and w not in METRES) for cell in words]
    # An alias stands in only for an axis that no column is named after.
    names = [
        name if AXIS_NAMES.get(name) in names else AXIS_NAMES.get(name, name) for name in names
    ]
    missing = [axis for axis in "xyz" if axis not in names]
    if len(missing) > 1 or len(cells) < 3 or (missing and is_comment):
        return None
    if missing:
        raise InputError(f"its header {line.strip()[:80]!r} has no {missing[0]}. Add that column.")

    colors = next((group for group in COLOR_NAMES if set(group) <= set(names)), ())
    columns = tuple(names.index(name) for name in (*"xyz", *colors))
    if max(columns) >= layout.width or any(names[layout.width :]) or len(names) < layout.width - 1:
        if layout.separator != "," and (is_comment or columns[:3] == (0, 1, 2)):
            return None  # prose, or names with blanks in them
        raise InputError(
            f"its header {line.strip()[:80]!r} has {len(names)} names, but its rows have "
            f"{layout.width} values. Give each column one name, and write decimals with a point."
        )
    units = {METRES[unit] for unit in METRES for i in columns[:3] if unit in words[i]}
    if len(units) > 1:
        raise InputError(f"its header {line.strip()[:80]!r} mixes units. Give x, y, z in one.")
    return replace(layout, columns=columns, is_named=True, metres=units.pop() if units else None)
