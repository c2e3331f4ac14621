"""Depth images: 16-bit PNG from a pinhole camera, x right, y down and z forward."""

import re
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud
from ..options import ScanOptions, nearest_axis

NO_READING = (0, 65535)


def read_depth(path: Path, options: ScanOptions) -> Cloud:
    from PIL import Image

    with Image.open(path) as image:
        if not image.mode.startswith("I"):
            raise InputError(f"it is a picture ({image.mode}). Give the 16-bit depth image.")
        depth = np.asarray(image)
    if options.intrinsics is None:
        raise InputError("a depth image needs its camera. Give the matrix with --intrinsics FILE.")
    fx, fy, cx, cy = read_intrinsics(options.intrinsics, *depth.shape)

    seen = (depth != NO_READING[0]) & (depth != NO_READING[1])
    rows, columns = np.ogrid[: depth.shape[0], : depth.shape[1]]
    z = depth[seen] / options.depth_scale
    xyz = np.empty((3, len(z)))
    np.multiply(np.broadcast_to((columns - cx) / fx, depth.shape)[seen], z, out=xyz[0])
    np.multiply(np.broadcast_to((rows - cy) / fy, depth.shape)[seen], z, out=xyz[1])
    xyz[2] = z
    if options.pose is None:
        return Cloud(xyz.T, up="-y", is_up_known=True, metres=1.0)

    pose = read_pose(options.pose)
    # The world's up is not stated, but a camera is held roughly upright.
    overhead = -pose[:3, 1]
    world = pose[:3, :3] @ xyz + pose[:3, 3:]
    return Cloud(world.T, up=nearest_axis(overhead), is_up_known=True, metres=1.0)


def read_numbers(path: Path, flag: str) -> np.ndarray:
    try:
        text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig"))
        return np.array(re.findall(r"[^\s,;\[\]]+", text), float)
    except (OSError, ValueError) as error:
        raise InputError(f"{flag} {path} is not a text file of numbers ({error}).") from None


def read_intrinsics(path: Path, height: int, width: int) -> tuple[float, float, float, float]:
    values = read_numbers(path, "--intrinsics")
    if len(values) in (9, 16):
        matrix = values.reshape(3, 3) if len(values) == 9 else values.reshape(4, 4)
        if matrix[2, 0] and not matrix[0, 2]:  # written column by column, as MATLAB does
            matrix = matrix.T
        values = matrix[(0, 1, 0, 1), (0, 1, 2, 2)]
    if len(values) != 4 or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"--intrinsics {path} is not a camera. Give a 3 x 3 matrix, or fx fy cx cy, in pixels."
        )
    fx, fy, cx, cy = values
    if not (0.3 < cx / width < 0.7 and 0.3 < cy / height < 0.7):
        raise InputError(
            f"--intrinsics {path} has its centre at ({cx:g}, {cy:g}), far from that of this "
            f"{width} x {height} image. Give the depth camera's matrix, at this resolution."
        )
    return fx, fy, cx, cy


def read_pose(path: Path) -> np.ndarray:
    values = read_numbers(path, "--pose")
    if len(values) in (12, 16) and np.isfinite(values).all():
        pose = values.reshape(-1, 4)
        rigid = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01)
        if rigid and np.allclose(pose[3:], (0, 0, 0, 1)):
            return pose
    raise InputError(
        f"--pose {path} is not a rotation and a translation. "
        "Give the 4 x 4 camera-to-world matrix, row by row."
    )
