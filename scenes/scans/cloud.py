"""Points as a file holds them."""

from dataclasses import dataclass

import numpy as np

from .options import Up


@dataclass(frozen=True)
class Cloud:
    """Points in their file's own frame and unit, before any cleaning."""

    xyz: np.ndarray  # (N, 3) float32 or float64
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    faces: np.ndarray | None = None  # (F, 3) rows of xyz, if the file is a mesh
    up: Up | None = None  # where the format states it
    metres: float | None = None  # the length of one unit, where the format states it


def unit_colors(values: np.ndarray) -> np.ndarray:
    top = values.max(initial=0)
    return values.astype(np.float32) / np.float32(1 if top <= 1 else 255 if top <= 255 else 65535)


def from_array(array: np.ndarray) -> Cloud:
    xyz = array[:, :3] if array.dtype == np.float32 else array[:, :3].astype(np.float64)
    return Cloud(xyz, unit_colors(array[:, 3:6]) if array.shape[1] >= 6 else None)
