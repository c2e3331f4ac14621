"""Depth images from a pinhole camera, with x right, y down and z forward."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..camera import OVERHEAD, has_reading, read_intrinsics, read_pose, usual_scale
from ..cloud import Cloud
from ..options import ScanOptions, nearest_axis
from .checks import check_count, parsing


def read_depth(path: Path, options: ScanOptions) -> Cloud:
    return from_depth(read_depth_image(path, options), options, str(path))


def read_depth_image(path: Path, options: ScanOptions) -> np.ndarray:
    # Not `Image.open`, which has a size limit of its own, and warns about it.
    from PIL.PngImagePlugin import PngImageFile

    with parsing(), PngImageFile(path) as image:
        if not image.mode.startswith("I"):
            raise InputError(f"it is a picture ({image.mode}). Give the 16-bit depth image.")
        check_count(image.width * image.height, options)
        return np.asarray(image)


def from_depth(depth: np.ndarray, options: ScanOptions, name: str) -> Cloud:
    """A point for each pixel of the (H, W) image that has a reading."""
    height, width = depth.shape
    if options.intrinsics is None:
        raise InputError(
            f"it is a depth image of {width} x {height} pixels, which needs its camera. "
            "Give the matrix with --intrinsics."
        )
    fx, fy, cx, cy = read_intrinsics(options.intrinsics, depth.shape)

    seen = has_reading(depth)
    readings = depth[seen]
    xyz = np.empty((3, len(readings)))
    z = np.divide(readings, options.depth_scale or usual_scale(readings, name), xyz[2], dtype=float)
    rows, columns = np.ogrid[:height, :width]
    np.multiply(np.broadcast_to((columns - cx) / fx, depth.shape)[seen], z, out=xyz[0])
    np.multiply(np.broadcast_to((rows - cy) / fy, depth.shape)[seen], z, out=xyz[1])
    if options.pose is None:
        return Cloud(xyz.T, up="-y", is_up_known=True, metres=1.0, pixels=seen)

    pose = read_pose(options.pose)
    world = pose[:3, :3] @ xyz + pose[:3, 3:]
    up = nearest_axis(pose[:3, :3] @ OVERHEAD)
    return Cloud(world.T, up=up, is_up_known=True, is_level=True, metres=1.0, pixels=seen)


def as_organised(cloud: Cloud, height: int) -> Cloud:
    """A cloud of `height` image rows is y down if z is forward and y / z grows row by row."""
    xyz = cloud.xyz
    if height < 2 or len(xyz) < height:
        return cloud
    picked = np.linspace(0, len(xyz) - 1, 1000).astype(int)
    picked = picked[np.isfinite(xyz[picked]).all(axis=1) & (xyz[picked, 2] != 0)]
    rows, (_, y, z) = picked * height // len(xyz), xyz[picked].T
    if len(picked) < 10 or (z < 0).any() or np.ptp(rows) == 0 or np.ptp(y / z) == 0:
        return cloud
    is_camera_frame = np.corrcoef(rows, y / z)[0, 1] > 0.999
    return replace(cloud, up="-y", is_up_known=True) if is_camera_frame else cloud
