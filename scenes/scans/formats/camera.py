"""A depth camera's intrinsics and pose, from a file or from the caller's numbers."""

import json
import re
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..options import Matrix

# Where JSON holds the intrinsics: as Open3D, ROS and librealsense name them, and plainly.
JSON_KEYS = (("intrinsic_matrix",), ("K",), ("fx", "fy", "ppx", "ppy"), ("fx", "fy", "cx", "cy"))


def read_intrinsics(source: Matrix, height: int, width: int) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy, checked against the size of the image."""
    values, name = read_numbers(source, "--intrinsics")
    if len(values) in (9, 16):
        matrix = values.reshape(3, 3) if len(values) == 9 else values.reshape(4, 4)
        if matrix[2, 0] and not matrix[0, 2]:  # written column by column, as MATLAB and Open3D do
            matrix = matrix.T
        values = matrix[(0, 1, 0, 1), (0, 1, 2, 2)]
    if len(values) != 4 or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} is not a camera. Give a 3 x 3 matrix, or fx fy cx cy, in pixels.")
    fx, fy, cx, cy = values
    if not (0.3 < cx / width < 0.7 and 0.3 < cy / height < 0.7):
        raise InputError(
            f"{name} has its centre at ({cx:g}, {cy:g}), far from that of this "
            f"{width} x {height} image. Give the depth camera's matrix, at this resolution."
        )
    return fx, fy, cx, cy


def read_pose(source: Matrix) -> np.ndarray:
    """The (3, 4) or (4, 4) camera-to-world matrix."""
    values, name = read_numbers(source, "--pose")
    if len(values) in (12, 16) and np.isfinite(values).all():
        pose = values.reshape(-1, 4)
        rigid = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01)
        if rigid and np.allclose(pose[3:], (0, 0, 0, 1)):
            return pose
    raise InputError(
        f"{name} is not a rotation and a translation. "
        "Give the 4 x 4 camera-to-world matrix, row by row."
    )


def read_numbers(source: Matrix, flag: str) -> tuple[np.ndarray, str]:
    """The numbers in a row, and what a message should call them."""
    if not isinstance(source, Path):
        return np.ravel(source), flag
    name = f"{flag} {source}"
    try:
        if source.suffix.lower() == ".npy":
            return np.load(source, allow_pickle=False).astype(float).ravel(), name
        text = source.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("{"):
            document = json.loads(text)
            keys = next((keys for keys in JSON_KEYS if set(keys) <= document.keys()), ())
            return np.array([document[key] for key in keys], float).ravel(), name
        return np.array(re.findall(r"[^\s,;\[\]]+", re.sub(r"#.*", "", text)), float), name
    except OSError as error:
        raise InputError(f"{name} cannot be read ({error.strerror}). Check the path.") from None
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{name} is not a file of plain numbers ({error}).") from None
