"""How a text table of points is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from ....utils.errors import InputError
from ..cloud import COLOR_NAMES
from ..options import METRES

SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of blanks
AXIS_NAMES = {
    **{name: "x" for name in ("east", "easting", "points0")},
    **{name: "y" for name in ("north", "northing", "points1")},
    **{name: "z" for name in ("elevation", "height", "points2")},
}
# Words that go with an axis in headers such as "Position X" and "x_coord".
FILLERS = {"pos", "position", "point", "coord", "coordinate", "cartesian", "color", "colour"}
# Control characters stand for blanks in some published scans; word processors write their own minus.
PLAIN = dict.fromkeys([*range(1, 9), *range(14, 32)], " ") | {0x2212: "-"}
MAX_COLUMNS = 10  # x, y, z, and room for an intensity, normals and colours


@dataclass(frozen=True)
class Layout:
    separator: str | None
    decimal_comma: bool
    width: int = 0  # cells a row
    start: int = 0  # lines before the first row
    columns: tuple[int, ...] = ()  # x, y, z, then any that may hold colours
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
    layout, numeric = find_dialect(lines)
    rows = [layout.split(line) for line in lines]
    first = next(i for i, row in enumerate(rows) if layout.numeric_columns(row) == numeric)
    for index in reversed(range(first)):
        if named := from_header(lines[index], layout):
            return replace(named, start=index + 1)

    # Rows just above the first whole one are damaged points, not a title, if they hold numbers.
    while first and len(rows[first - 1]) == layout.width:
        if len(layout.numeric_columns(rows[first - 1])) < 2:
            break
        first -= 1
    ids = [layout.number(row[numeric[0]]) for row in rows[first:] if len(row) == layout.width]
    if len(numeric) > 3 and len(ids) > 5 and ids[0] is not None:
        is_row_number = ids == [ids[0] + step for step in range(len(ids))]
        numeric = numeric[1:] if is_row_number else numeric
    return replace(layout, start=first, columns=numeric[:MAX_COLUMNS])


def find_dialect(lines: list[str]) -> tuple[Layout, tuple[int, ...]]:
    """The way to split that gives the most numbers in rows of one shape, and their columns."""
    best, found = 0, None
    text = "".join(lines)
    for separator in (s for s in SEPARATORS if s is None or s in text):
        for decimal_comma in (False, True) if "," in text else (False,):
            layout = Layout(separator, decimal_comma)
            shapes = Counter(
                (len(row), layout.numeric_columns(row)) for row in map(layout.split, lines)
            )
            for (width, numeric), count in shapes.items():
                if len(numeric) >= 3 and count * len(numeric) > best:
                    best, found = count * len(numeric), (replace(layout, width=width), numeric)
    if found is None:
        if "\0" in text:
            raise InputError("it is UTF-16 or not text at all. Save it as UTF-8 text.")
        raise InputError(
            f"it has 0 points: its lines, such as {lines[-1].strip()[:60]!r}, do not hold x, y "
            "and z. Write three plain numbers a line, with no units or thousands separators."
        )
    return found


def from_header(line: str, layout: Layout) -> Layout | None:
    """The layout with the columns that this line names, if it is a header."""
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
    if len(missing) > 1 or len(cells) < 3:
        return None
    if missing:
        raise InputError(f"its header {line.strip()[:80]!r} has no {missing[0]}. Add that column.")

    colors = next((group for group in COLOR_NAMES if set(group) <= set(names)), ())
    columns = tuple(names.index(name) for name in (*"xyz", *colors))
    if max(columns) >= layout.width or any(names[layout.width :]) or len(names) < layout.width - 1:
        raise InputError(
            f"its header {line.strip()[:80]!r} has {len(names)} names, but its rows have "
            f"{layout.width} values. Give each column one name, and write decimals with a point."
        )
    units = {METRES[unit] for unit in METRES for i in columns[:3] if unit in words[i]}
    if len(units) > 1:
        raise InputError(f"its header {line.strip()[:80]!r} mixes units. Give x, y, z in one.")
    return replace(layout, columns=columns, metres=units.pop() if units else None)
