"""A depth camera: its intrinsics and pose, from a file or as numbers, and what its pixels mean."""

import json
import logging
import re
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from .options import Matrix

logger = logging.getLogger(__name__)

SATURATED = 65535  # like 0, it marks a pixel with no reading
USUAL_DEPTHS = (0.3, 6.0)  # metres, for the median pixel of a view indoors
# A camera is held roughly upright, and looks down more often than up. This is up as it sees it.
OVERHEAD = np.array([0, -1, -0.25])
# Where JSON holds the intrinsics: as Open3D, ROS and librealsense name them, and plainly.
JSON_KEYS = (("intrinsic_matrix",), ("K",), ("fx", "fy", "ppx", "ppy"), ("fx", "fy", "cx", "cy"))


def has_reading(depth: np.ndarray) -> np.ndarray:
    return (depth > 0) & (np.isfinite(depth) if depth.dtype.kind == "f" else depth != SATURATED)


def usual_scale(readings: np.ndarray, name: str) -> float:
    """The pixel value of one metre: depth is in millimetres, or in metres if it is small floats."""
    if len(readings) == 0:
        return 1.0
    median = float(np.median(readings[:: len(readings) // 1000 + 1]))
    scale = 1.0 if readings.dtype.kind == "f" and median < 100 else 1000.0
    if not USUAL_DEPTHS[0] < median / scale < USUAL_DEPTHS[1]:
        logger.warning(
            f"{name}: with {scale:g} to a metre, its median depth is {median / scale:.2f} m, which "
            "is unusual indoors. Give the pixel value of one metre with --depth_scale, such as "
            "4000 for a RealSense L515 or 5000 for TUM RGB-D."
        )
    return scale


def read_intrinsics(
    source: Matrix, shape: tuple[int, ...], flag: str = "--intrinsics"
) -> np.ndarray:
    """fx, fy, cx and cy, checked against the image's `shape`, which begins with its height."""
    height, width = shape[:2]
    values, name = read_numbers(source, flag)
    camera = pinhole(values, name)
    if not is_centred(camera, height, width, within=0.2):
        raise InputError(
            f"{name} has its centre at ({camera[2]:g}, {camera[3]:g}), far from that of this "
            f"{width} x {height} image. Give the camera's matrix at this resolution."
        )
    return camera


def pinhole(values: np.ndarray, name: str) -> np.ndarray:
    """fx, fy, cx and cy, from those four numbers or from the 9 or 16 of a matrix."""
    if len(values) in (9, 16):
        matrix = values.reshape(3, 3) if len(values) == 9 else values.reshape(4, 4)
        if matrix[2, 0] and not matrix[0, 2]:  # written column by column, as MATLAB and Open3D do
            matrix = matrix.T
        values = matrix[(0, 1, 0, 1), (0, 1, 2, 2)]
    if len(values) != 4 or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} is not a camera. Give a 3 x 3 matrix, or fx fy cx cy, in pixels.")
    return values


def is_centred(camera: np.ndarray, height: int, width: int, within: float) -> bool:
    """Whether the principal point is `within` this share of the image's size from its middle."""
    return bool((abs(camera[2:] / (width, height) - 0.5) < within).all())


def is_lost(pose: np.ndarray) -> bool:
    """Whether a pose's numbers are what a tracker writes when it has lost the camera."""
    return pose.size in (12, 16) and not np.isfinite(pose).all()


def read_pose(source: Matrix, flag: str = "--pose") -> np.ndarray:
    """The (3, 4) or (4, 4) camera-to-world matrix."""
    values, name = read_numbers(source, flag)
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
        return np.array([cell for cells in cells_by_line(text) for cell in cells], float), name
    except OSError as error:
        raise InputError(f"{name} cannot be read ({error.strerror}). Check the path.") from None
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{name} is not a file of plain numbers ({error}).") from None


def cells_by_line(text: str) -> list[list[str]]:
    """The lower-case cells of a small table of numbers, without comments or brackets."""
    # Windows' C library writes an infinity as 1.#INF and a NaN as 1.#IND or nan(ind).
    text = re.sub(r"1\.#(inf|ind|qnan)0*|nan\(ind\)", "nan", text.lower().replace("\u2212", "-"))
    text = re.sub(r"#.*", "", text)
    # Commas are decimal if nothing else is, and no two of them meet without another separator.
    if not re.search(r"\d\.\d|,[^\s;|\"]*,|,\s", text):
        text = text.replace(",", ".")
    return [re.findall(r"[^\s,;|\"\[\]]+", line) for line in text.splitlines()]
