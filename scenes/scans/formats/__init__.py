"""Which reader takes which file. A reader's library is imported only when a file needs it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, from_array
from ..options import DEFAULTS, ScanOptions
from .arrays import read_bin, read_numpy
from .depth import read_depth
from .e57 import read_e57
from .las import read_las
from .mesh import read_mesh
from .pcd import read_pcd
from .ply import read_ply
from .text import read_text

READERS: dict[str, Callable[[Path, ScanOptions], Cloud]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".e57": read_e57,
    **dict.fromkeys((".las", ".laz"), read_las),
    **dict.fromkeys((".obj", ".glb"), read_mesh),
    **dict.fromkeys((".xyz", ".asc", ".pts", ".txt", ".csv", ".tsv"), read_text),
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    ".bin": read_bin,
    ".png": read_depth,
}
SCAN_SUFFIXES = tuple(READERS)

# What to install, by the name of the optional module that is missing.
EXTRAS = {"pypcd4": "pypcd4", "laspy": '"laspy[lazrs]"', "lazrs": "lazrs", "pye57": "pye57"}


def read_array(array: np.ndarray, options: ScanOptions = DEFAULTS) -> Cloud:
    """Read a caller's array as `read_points` reads a file."""
    return from_array(array)


def read_points(path: Path | str, options: ScanOptions = DEFAULTS) -> Cloud:
    """Read a scan as it is: in its own frame and unit, with nothing dropped."""
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {fault}. Give the path of a scan file.")
    if suffix not in READERS:
        raise InputError(f"{path} is in no known format. Save it as {', '.join(SCAN_SUFFIXES)}.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty: it has 0 points. Export it again.")
    try:
        return READERS[suffix](path, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        raise InputError(
            f"{path} needs a reader that is not installed. Run: pip install {EXTRAS[error.name]}"
        ) from None
    except (ImportError, PermissionError):
        raise
    except Exception as error:
        # Parsers meet a damaged file with anything from an IndexError to a class of their own.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{path} is cut short, damaged or not a {suffix} file ({cause}). Export it again."
        ) from error
