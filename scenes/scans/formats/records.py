"""The body of a PLY or PCD file: a stated number of records, in text or binary."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from .checks import DamagedFileError, parsing

logger = logging.getLogger(__name__)


def read_records(file: BinaryIO, record: np.dtype, count: int, is_text: bool) -> np.ndarray:
    """The next `count` records, with the file left just past them."""
    if count == 0:
        return np.empty(0, record)
    if not is_text:
        offset = file.tell()
        with parsing():
            records: np.ndarray = np.memmap(file, record, "r", offset, count)
        file.seek(offset + records.nbytes)
        return records

    width = sum(int(np.prod(record[name].shape)) for name in record.names or ())
    lines = whole_lines(file, count, width)
    if (first := next(lines, None)) is None:
        raise DamagedFileError(f"0 of {count:,} rows")
    with parsing():
        records = np.loadtxt(chain([first], lines), record, ndmin=1)
    if len(records) < count - 1:
        raise DamagedFileError(f"{len(records):,} of {count:,} rows")
    if len(records) < count:
        logger.warning(f"{file.name}: its last row is cut off, and is left out.")
    return records


def whole_lines(file: BinaryIO, count: int, width: int) -> Iterator[bytes]:
    """The next `count` lines that are not blank, less the last if the file ends inside it."""
    lines = filter(bytes.strip, file)
    yield from islice(lines, count - 1)
    last = next(lines, b"")
    if len(last.split()) >= width or next(lines, None):
        yield last
