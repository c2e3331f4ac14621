"""What a user can say about a scan that its file does not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ...utils.errors import InputError

Up = Literal["z", "y", "x", "-z", "-y", "-x"]
Unit = Literal["m", "cm", "mm", "ft", "in"]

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
    unit: Unit | None = None
    """The unit of the scan's coordinates. By default metres, or what the format states."""
    level: bool = True
    """Level a tilted capture on its floor."""
    intrinsics: Path | None = None
    """For a depth image: a text file with the camera's 3 x 3 matrix, or with fx fy cx cy."""
    pose: Path | None = None
    """For a depth image: a text file with the 4 x 4 camera-to-world matrix, in metres."""
    depth_scale: float = 1000.0
    """For a depth image: the pixel value of one metre."""
    columns: int | None = None
    """For a .bin file: how many float32 values each point has. By default, found from the data."""

    def __post_init__(self) -> None:
        if self.up not in (None, *AXES):
            raise InputError(f"--up {self.up} is not an axis. Give one of {', '.join(AXES)}.")
        if self.unit not in (None, *METRES):
            raise InputError(f"--unit {self.unit} is unknown. Give one of {', '.join(METRES)}.")
        if not 0 < self.depth_scale < np.inf:
            raise InputError(f"--depth_scale {self.depth_scale} is not a positive number.")
        if self.columns is not None and self.columns < 3:
            raise InputError(
                f"--columns {self.columns} leaves no room for x, y, z. Give 3 or more."
            )

    @property
    def metres(self) -> float | None:
        """The length of one unit of the scan, if it was given."""
        return METRES[self.unit] if self.unit else None


DEFAULTS = ScanOptions()
