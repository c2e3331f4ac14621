"""What a user can say about a scan that its file does not."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from ...utils.errors import InputError

Up = Literal["z", "y", "x", "-z", "-y", "-x"]
Unit = Literal["m", "cm", "mm", "ft", "in"]
if TYPE_CHECKING:
    Matrix = Path | str | np.ndarray | Sequence[float] | Sequence[Sequence[float]]
else:
    Matrix = Path  # the command line is built from these types, and it takes only a file

METRES: dict[Unit, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
AXES: dict[Up, tuple[int, int, int]] = {
    "z": (0, 0, 1),
    "y": (0, 1, 0),
    "x": (1, 0, 0),
    "-z": (0, 0, -1),
    "-y": (0, -1, 0),
    "-x": (-1, 0, 0),
}


def nearest_axis(direction: np.ndarray) -> Up:
    return max(AXES, key=lambda name: direction @ AXES[name])


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """How to read a scan."""

    up: Up | None = None
    """The scan's axis that points up; write --up=-y for a negative one. By default z, or what the
    format states."""
    unit: Unit | float | None = None
    """The unit of the scan's coordinates, or the metres in one unit. By default metres, or what
    the format states."""
    level: bool = True
    """Level a tilted capture on its floor."""
    intrinsics: Matrix | None = None
    """For depth images: the camera's 3 x 3 matrix, or fx fy cx cy, in a text or JSON file."""
    pose: Matrix | None = None
    """For a single depth image: the 4 x 4 camera-to-world matrix, in metres, in a text file."""
    depth_scale: float | None = None
    """For depth images: the pixel value of one metre. By default 1000, 5000 in TUM's layout, or 1
    for an array of floats in metres."""
    columns: int | None = None
    """For a .bin file: how many float32 values each point has. By default, found from the data."""
    # It cannot change a result, so it is left out of the text that prepared scans are stamped with.
    max_points: int = field(default=50_000_000, repr=False)
    """A scan with more points is refused before it is read."""

    def __post_init__(self) -> None:
        if self.up not in (None, *AXES):
            raise InputError(f"--up {self.up} is not an axis. Give one of {', '.join(AXES)}.")
        if self.unit not in (None, *METRES) and not is_positive(self.unit):
            raise InputError(
                f"--unit {self.unit} is unknown. Give one of {', '.join(METRES)}, "
                "or the metres in one unit as a positive number."
            )
        for flag in ("depth_scale", "max_points"):
            if (value := getattr(self, flag)) is not None and not is_positive(value):
                raise InputError(f"--{flag} {value} is not a positive number.")
        for flag in ("intrinsics", "pose"):
            if (value := getattr(self, flag)) is not None:
                object.__setattr__(self, flag, as_path_or_numbers(value, flag))
        if self.columns is not None and self.columns < 3:
            raise InputError(
                f"--columns {self.columns} leaves no room for x, y, z. Give 3 or more."
            )

    def check_pose_for(self, scans: int) -> None:
        """A pose belongs to one frame, so refuse to apply it to several scans."""
        if self.pose is not None and scans > 1:
            raise InputError(
                f"--pose is one frame's, and there are {scans:,} scans. Give that frame alone. To "
                "fuse frames, give their folder with NAME.pose.txt beside each NAME.depth.png."
            )

    @property
    def metres(self) -> float | None:
        """The length of one unit of the scan, if it was given."""
        if isinstance(self.unit, str):
            return METRES[self.unit]
        return None if self.unit is None else float(self.unit)


def is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def as_path_or_numbers(matrix: Matrix, flag: str) -> Path | tuple[float, ...]:
    """Numbers become a tuple, so that options can still be compared and hashed."""
    if isinstance(matrix, str | os.PathLike):
        return Path(matrix)
    try:
        return tuple(np.asarray(matrix, float).ravel().tolist())
    except (TypeError, ValueError):
        raise InputError(f"--{flag} {matrix!r:.60} is neither a file nor numbers.") from None


DEFAULTS = ScanOptions()
