"""PCD, the Point Cloud Library's format: text, binary or compressed."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud, from_fields, named_fields, side_by_side, unit_colors
from ..options import ScanOptions
from .checks import DamagedFileError, check_count, check_size, parsing
from .depth import as_organised
from .records import read_records

HEADER_BYTES = 8192
SINGLE_VALUES = ("WIDTH", "HEIGHT", "POINTS", "DATA")
MAX_VALUES = 10_000  # for one point; PCL's longest descriptor has about 2,000


def read_pcd(path: Path, options: ScanOptions) -> Cloud:
    from pypcd4 import PointCloud

    with path.open("rb") as file:
        end = re.search(rb"\nDATA[^\n]*\n", start := file.read(HEADER_BYTES))
        if end is None:
            raise DamagedFileError("no header")
        with parsing():
            header = parse_header(start[: end.end()].decode("ascii", "replace"))
            record = header.build_dtype()
        if header.data == "binary":
            check_size(path, end.end() + header.points * record.itemsize)
        check_count(header.points, options)
        if header.data in ("ascii", "binary"):
            file.seek(end.end())
            records = read_records(file, record, header.points, is_text=header.data == "ascii")
        else:
            file.seek(0)
            with parsing():
                records = PointCloud.from_fileobj(file).pc_data

    fields = named_fields(records)
    cloud = as_organised(from_fields(fields), header.height)
    packed = fields.get("rgb", fields.get("rgba"))
    if packed is None or packed.itemsize != 4:
        return cloud
    # Whatever type the header gives it, the field's four bytes are blue, green, red and alpha.
    channels = packed[:, None].view(np.uint8)
    return replace(cloud, colors=unit_colors(side_by_side([channels[:, i] for i in (2, 1, 0)])))


def parse_header(text: str) -> Any:
    """The header as pypcd4's `MetaData`.

    Its own parser refuses older versions, whose layout is the same, and fields of no values. It
    also names padding fields by drawing from the global random generator.
    """
    from pypcd4 import MetaData

    lines = {words[0]: words[1:] for line in text.splitlines() if (words := line.split())}
    names = [f"padding{i}" if name == "_" else name for i, name in enumerate(lines["FIELDS"])]
    counts = [int(count) for count in lines.get("COUNT", ["1"] * len(names))]
    if max(counts) > MAX_VALUES:
        raise DamagedFileError(f"a field of {max(counts):,} values")
    fields = zip(names, lines["SIZE"], lines["TYPE"], counts, strict=True)
    columns = zip(*(field for field in fields if field[-1]), strict=True)
    values: dict[str, Any] = {key.lower(): lines[key][0] for key in SINGLE_VALUES if key in lines}
    values.update(zip(("fields", "size", "type", "count"), columns, strict=True))
    return MetaData(**values)
