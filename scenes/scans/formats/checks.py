"""Why a file cannot be read: it is damaged, too large, or another program's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..options import ScanOptions

THIN_OUT = "Subsample it or cut it into rooms, in CloudCompare for one"
COLMAP = (
    "it is a COLMAP model. Export it as PLY with `colmap model_converter --input_path FOLDER "
    "--output_path scan.ply --output_type PLY`, and give its scale with --unit."
)


class DamagedFileError(Exception):
    """A file's bytes break the rules of its format. The message says how."""


@contextmanager
def parsing() -> Iterator[None]:
    """Blame the file for a parser's errors, which may be of any class.

    Only the calls that parse belong inside, so that a fault of ours is never called damage.
    """
    try:
        yield
    except (InputError, DamagedFileError, ImportError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the system's, not the parser's
            raise
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise DamagedFileError(cause) from error


def check_size(path: Path, least_bytes: int) -> None:
    """Refuse a header that claims more than its file holds, before memory is set aside for it."""
    if least_bytes > (size := path.stat().st_size):
        raise DamagedFileError(f"its header calls for {least_bytes:,} bytes, and it has {size:,}")


def checked_faces(faces: np.ndarray | None, vertices: int) -> np.ndarray | None:
    if faces is None or len(faces) == 0:
        return None
    if faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= vertices:
        raise DamagedFileError("a face names a vertex that is not there")
    return faces


def check_count(points: int, options: ScanOptions) -> None:
    if points > options.max_points:
        raise InputError(
            f"it is too large, with at least {points:,} points where the limit is "
            f"{options.max_points:,}. {THIN_OUT}, or raise --max_points."
        )


def check_lines(path: Path, mark: bytes, options: ScanOptions) -> None:
    """Check the count of a text file that has one `mark` for each point, without parsing it."""
    if path.stat().st_size < len("0 0 0\n") * options.max_points:
        return
    count = -1000  # to spare for titles, headers and blank lines
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            count += block.count(mark)
            check_count(count, options)
