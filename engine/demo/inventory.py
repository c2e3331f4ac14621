"""The objects as a table, for a spreadsheet."""

import csv
import io
import math
from pathlib import Path

from ...scenes.labels.cuboids import cuboids_of
from ...utils.files import write_text
from ...utils.spreadsheets import not_a_formula
from .result import ScanResult

COLUMNS = (
    *("id", "label", "score", "storey", "x", "y", "z"),
    *("length_m", "width_m", "height_m", "above_floor_m", "yaw_deg", "facing_deg"),
)
BYTE_ORDER_MARK = "\ufeff"


def write_inventory(path: Path, result: ScanResult) -> None:
    """A row an object. Its centre is in the scan's own coordinates."""
    found, storeys = result.found, result.storeys
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(COLUMNS)
    rows = zip(found, cuboids_of(found), storeys.of(found.boxes).tolist(), strict=True)
    for number, (box, cuboid, storey) in enumerate(rows):
        above_floor = box.center[2] - box.size[2] / 2 - storeys[storey].floor
        score = "" if box.score is None else f"{box.score:.4f}"
        lengths = (f"{length:z.4f}" for length in (*cuboid.center, *box.size, above_floor))
        angles = ("" if math.isnan(a) else f"{math.degrees(a):z.1f}" for a in (box.yaw, box.facing))
        writer.writerow([number, not_a_formula(box.label), score, storey + 1, *lengths, *angles])
    text = table.getvalue()
    # Excel reads UTF-8 only behind the mark, which other programs would rather not see.
    write_text(path, text if text.isascii() else BYTE_ORDER_MARK + text)
