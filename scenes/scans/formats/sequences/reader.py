"""Fusing a folder's frames."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from .....utils.errors import InputError
from ...camera import is_centred, pinhole, read_intrinsics, read_numbers
from ...cloud import Cloud
from ...fusion import DepthFusion
from ...options import ScanOptions
from ..checks import DamagedFileError, check_count, parsing
from ..depth import read_depth_image
from .frames import Frame
from .layouts import COLOR_CAMERA, DEPTH_CAMERA, find_camera, read_recording

logger = logging.getLogger(__name__)

# Video repeats itself, so a long sequence is read only where its camera has moved or turned.
LONG = 200  # frames
LEAST_MOVE, LEAST_TURN = 0.05, math.radians(3)
MOST_SKIPPED = 10  # in a row, so that a still camera's noise is averaged too


def read_sequence(folder: Path, options: ScanOptions) -> Cloud:
    if options.pose is not None:
        raise InputError("its frames have a pose each. Leave out --pose, which is for one frame.")
    recording = read_recording(folder)
    camera = options.intrinsics or find_camera(folder, DEPTH_CAMERA)
    if camera is None:
        raise InputError(
            "its depth frames need their camera. Give --intrinsics a file with its fx fy cx cy, "
            f"which in this layout are often {recording.usual_camera}."
        )
    frames = _keyframes(_tracked(recording.frames, folder))
    with _naming(frames[0].depth):
        shape = read_depth_image(frames[0].depth, options).shape
    fusion = DepthFusion(
        read_intrinsics(camera, shape, "--intrinsics" if options.intrinsics else "the camera"),
        depth_scale=options.depth_scale or recording.depth_scale,
        color_intrinsics=_color_camera(folder, frames, options),
        max_points=options.max_points,
    )
    for frame in tqdm(frames, "Fusing", unit="frame", leave=False, disable=None, delay=2):
        color = _read_color(frame.color, options) if frame.color else None
        with _naming(frame.depth):
            depth = read_depth_image(frame.depth, options)
            if depth.shape != shape:
                raise InputError(f"it is not the size of {frames[0].depth.name}. Use one camera.")
            fusion.add(depth, np.asarray(frame.pose), color)
    logger.info(f"{folder}: fused {len(frames):,} of its {len(recording.frames):,} frames.")
    return fusion.cloud()


def _tracked(frames: list[Frame], folder: Path) -> list[Frame]:
    tracked = [frame for frame in frames if frame.pose is not None]
    if not tracked:
        raise InputError("none of its poses is finite. Track the camera again.")
    if lost := [frame.depth.name for frame in frames if frame.pose is None]:
        logger.warning(
            f"{folder}: the camera was not tracked in {len(lost):,} of {len(frames):,} frames, "
            f"such as {lost[0]}. They are left out."
        )
    return tracked


def _keyframes(frames: list[Frame]) -> list[Frame]:
    if len(frames) <= LONG:
        return frames
    poses, kept = np.array([frame.pose for frame in frames])[:, :3], [0]
    for index, pose in enumerate(poses):
        last = poses[kept[-1]]
        has_moved = np.linalg.norm(pose[:, 3] - last[:, 3]) > LEAST_MOVE
        # For a small turn, two rotations are its angle times the root of two apart.
        has_turned = np.linalg.norm(pose[:, :3] - last[:, :3]) > math.sqrt(2) * LEAST_TURN
        if has_moved or has_turned or index - kept[-1] > MOST_SKIPPED:
            kept.append(index)
    return [frames[index] for index in kept]


def _color_camera(folder: Path, frames: list[Frame], options: ScanOptions) -> np.ndarray | None:
    """None if the images were resized since, as many of ScanNet's are, to the depth's own view."""
    file = find_camera(folder, COLOR_CAMERA)
    image = next((frame.color for frame in frames if frame.color), None)
    if file is None or image is None:
        return None
    camera = pinhole(*read_numbers(file, "the colour camera"))
    height, width, _ = _read_color(image, options).shape
    return camera if is_centred(camera, height, width, within=0.05) else None


def _read_color(path: Path, options: ScanOptions) -> np.ndarray:
    from PIL import Image

    with _naming(path), parsing(), Image.open(path) as image:
        check_count(image.width * image.height, options)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Say which of the folder's many files is at fault."""
    name = f"{file.parent.name}/{file.name}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except DamagedFileError as error:
        raise InputError(f"{name} is cut short or damaged ({error}). Remove it.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
