"""What a user can say about a scan that its file does not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Up = Literal["z", "y", "x", "-z", "-y", "-x"]
Unit = Literal["m", "cm", "mm", "ft", "in"]

METRES: dict[Unit, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}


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
