"""Which reader takes which file. A reader's library is imported only when a file needs it."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud
from ..options import DEFAULTS, ScanOptions
from .arrays import from_array, read_bin, read_numpy
from .checks import THIN_OUT, DamagedFileError, check_count
from .depth import read_depth
from .e57 import read_e57
from .las import read_las
from .mesh import read_mesh
from .pcd import read_pcd
from .ply import read_ply
from .sequences import is_sequence, read_sequence
from .text import read_text

READERS: dict[str, Callable[[Path, ScanOptions], Cloud]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".e57": read_e57,
    **dict.fromkeys((".las", ".laz"), read_las),
    **dict.fromkeys((".obj", ".glb"), read_mesh),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".asc", ".pts"), read_text),
    **dict.fromkeys((".txt", ".csv", ".tsv"), read_text),
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    ".bin": read_bin,
    ".png": read_depth,
}
SCAN_SUFFIXES = tuple(READERS)
SEQUENCE_LAYOUTS = (
    "A folder of depth frames is one scan if it has their poses: NAME.pose.txt beside each "
    "NAME.depth.png, or pose/ or groundtruth.txt beside depth/."
)

# What to install, by the name of the optional module that is missing.
EXTRAS = {
    "pypcd4": "pypcd4",
    "laspy": '"laspy[lazrs,pyproj]"',
    "lazrs": "lazrs",
    "pyproj": "pyproj",
    "pye57": "pye57",
}


def read_array(array: np.ndarray, options: ScanOptions = DEFAULTS) -> Cloud:
    """Read a caller's array as `read_points` reads a file."""
    with reading("The array"):
        return from_array(array, options, "The array")


def read_points(path: Path | str, options: ScanOptions = DEFAULTS) -> Cloud:
    """Read a scan as it is: in its own frame and unit, with nothing dropped."""
    path = Path(path)
    suffix = path.suffix.lower()
    if is_sequence(path):
        with reading(str(path)):
            cloud = read_sequence(path, options)
            check_count(len(cloud.xyz), options)
        return cloud
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a scan file. {SEQUENCE_LAYOUTS}")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the path of a scan file.")
    if suffix not in READERS:
        raise InputError(
            f"{path} is in a format that is not read. Export it as PLY or E57, from its own "
            f"program or from CloudCompare. These are read: {' '.join(SCAN_SUFFIXES)}."
        )
    with reading(str(path)):
        # Opened here first, since some libraries report a file that they may not open as damaged.
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError("it is empty, with 0 points. Export it again.")
        cloud = READERS[suffix](path, options)
        check_count(len(cloud.xyz), options)
    return cloud


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a user can mend into an `InputError` that names the scan and the true cause."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except DamagedFileError as error:
        raise InputError(
            f"{name} is cut short, damaged or not a {Path(name).suffix} file ({error}). "
            "Export it again."
        ) from error
    except ModuleNotFoundError as error:
        if (package := EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        raise InputError(
            f"{name} needs a reader that is not installed. Run: pip install {package}"
        ) from None
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise InputError(f"{name} cannot be read: {error.strerror or error}.") from error
        raise InputError(f"{name} is too large for the free memory. {THIN_OUT}.") from None
