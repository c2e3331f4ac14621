"""Depth frames and their poses, fused one at a time into a scan."""

import logging
import math
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike

from ...utils.errors import InputError
from ..voxels import group, voxel_keys
from .camera import (
    OVERHEAD,
    has_reading,
    is_lost,
    read_intrinsics,
    read_numbers,
    read_pose,
    usual_scale,
)
from .cloud import Cloud
from .depth_samples import MAX_DEPTH, sample_frame
from .options import AXES, DEFAULTS, Matrix, as_path_or_numbers, is_positive, nearest_axis
from .planes import find_patches, main_directions
from .voxel_map import VOXEL, VoxelMap, add_points, carve

logger = logging.getLogger(__name__)

MAX_TRAVEL = 500.0  # metres from the first camera
FIRST_CAPACITY = 1 << 20  # voxels, which hold a large room
CARVED = 1 << 19  # voxels that one frame is compared with; a larger map takes its turns
# Shares of the voxels in view that frames see through. With good poses it is under a hundredth.
DOUBTFUL, MISALIGNED = 0.1, 0.25
LEANING = math.cos(math.radians(15))  # up is too far from the world's axes to be levelled from one


class DepthFusion:
    """A scan that grows as frames are added. Give it to a `Detector` at any time.

    Its memory follows the area of the surfaces, not the number of frames. One thread may add frames
    while another detects.
    """

    def __init__(
        self,
        intrinsics: Matrix,
        *,
        depth_scale: float | None = None,
        color_intrinsics: Matrix | None = None,
        max_points: int = DEFAULTS.max_points,
    ) -> None:
        """The arguments mean what they do in `ScanOptions`.

        Without `color_intrinsics`, a colour image of any size shows the same view as the depth.
        """
        if depth_scale is not None and not is_positive(depth_scale):
            raise InputError(f"depth_scale {depth_scale} is not a positive number.")
        self._intrinsics = _numbers(intrinsics, "intrinsics")
        self._color_intrinsics = (
            None if color_intrinsics is None else _numbers(color_intrinsics, "color_intrinsics")
        )
        self._depth_scale, self._max_points = depth_scale, max_points
        self._usual_scales: dict[np.dtype, float] = {}
        self._lock = Lock()
        self._voxels = VoxelMap.with_room_for(FIRST_CAPACITY)
        self._origin = np.zeros(3)  # the first camera, so that float32 is exact enough on any map
        self._rotations = np.zeros((3, 3))  # the sum of the cameras'
        self._tested = self._contradicted = 0
        self.frames = 0
        """How many frames have been fused."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(array.nbytes for array in self._voxels)

    def add(self, depth: ArrayLike, pose: ArrayLike, color: ArrayLike | None = None) -> bool:
        """Add an (H, W) depth image, its (4, 4) camera-to-world pose, and perhaps (h, w, 3) RGB.

        A pose that is not finite, as trackers give when they are lost, leaves the frame out and
        returns False. A frame that is refused changes nothing. No array is kept or written to.
        """
        numbers = _numbers(pose, "pose")
        if is_lost(numbers):
            return False
        camera_to_world = read_pose(numbers, "The pose")
        metres = self._in_metres(np.asarray(depth))
        camera = read_intrinsics(self._intrinsics, metres.shape, "The camera")
        samples = sample_frame(metres, camera)
        rgb = np.empty((0, 3), np.float32)
        if color is not None:
            image = np.asarray(color)
            rgb = samples.colors(image, self._color_camera(image, camera, metres.shape))

        with self._lock:
            rotation, position = camera_to_world[:3, :3], self._place(camera_to_world[:3, 3])
            self._make_room(len(samples.xyz))
            to_camera = np.linalg.inv(rotation) @ np.c_[np.eye(3), -position]
            self._carve(samples.to_free @ to_camera, samples.free)
            xyz = samples.xyz @ rotation.T.astype(np.float32) + position.astype(np.float32)
            add_points(self._voxels, voxel_keys(xyz, np.zeros(3), VOXEL), xyz, rgb, samples.areas)
            self._rotations += rotation
            self.frames += 1
        return True

    def cloud(self) -> Cloud:
        """The surfaces so far, in the poses' world, at most one point to a voxel."""
        with self._lock:
            self._check_agreement()
            rows, xyz = self._voxels.surfaces()
            if len(rows) == 0:
                raise InputError(
                    f"None of the {self.frames} frames shows a surface within {MAX_DEPTH:g} m. Add "
                    "frames with readings, or give the pixel value of one metre with --depth_scale."
                )
            # Smoothing draws the layers of a noisy surface together, so one of them is enough.
            firsts = group(voxel_keys(xyz, np.zeros(3), VOXEL)).firsts
            xyz, colors = xyz[firsts] + self._origin, self._voxels.colors_of(rows[firsts])
            return _stood_by_cameras(xyz, colors, self._rotations / self.frames)

    def _in_metres(self, depth: np.ndarray) -> np.ndarray:
        """(H, W) float32, with 0 for no reading."""
        image = depth.squeeze()
        has_16_bits = image.dtype.kind in "fiu" and image.itemsize > 1
        if image.ndim != 2 or image.size == 0 or not has_16_bits:
            raise InputError(
                f"The depth is {depth.dtype} of shape {depth.shape}. "
                "Give an (H, W) image of 16-bit integers or floats."
            )
        seen = has_reading(image)
        scale = self._depth_scale or self._usual_scales.get(image.dtype)
        if scale is None and seen.any():
            scale = self._usual_scales[image.dtype] = usual_scale(image[seen], "The first frame")
        metres = np.zeros(image.shape, np.float32)
        return np.divide(image, np.float32(scale or 1), out=metres, where=seen, dtype=np.float32)

    def _color_camera(
        self, image: np.ndarray, depth_camera: np.ndarray, depth_shape: tuple[int, ...]
    ) -> np.ndarray:
        if image.shape[2:] not in ((3,), (4,)) or image.size == 0 or image.dtype.kind not in "fiu":
            raise InputError(
                f"The colour is {image.dtype} of shape {image.shape}. Give an (h, w, 3) RGB image."
            )
        if self._color_intrinsics is not None:
            return read_intrinsics(self._color_intrinsics, image.shape, "The colour camera")
        zoom = np.divide(image.shape[:2], depth_shape)[::-1]
        return np.r_[zoom * depth_camera[:2], zoom * (depth_camera[2:] + 0.5) - 0.5]

    def _place(self, camera: np.ndarray) -> np.ndarray:
        """A camera's position in the map."""
        if self.frames == 0:
            self._origin = camera.copy()
        if (travel := np.linalg.norm(camera - self._origin)) > MAX_TRAVEL:
            raise InputError(
                f"The pose is {travel:,.0f} m from the first, and the limit is {MAX_TRAVEL:g} m. "
                "Give poses in metres, or split the sequence."
            )
        return camera - self._origin

    def _make_room(self, points: int) -> None:
        """A full map first forgets its noise, and grows only if its surfaces fill half of it."""
        capacity = self._voxels.capacity
        if self._voxels.used + points <= capacity:
            return
        rows = self._voxels.surfaces()[0]
        if len(rows) > self._max_points:
            raise InputError(
                f"The frames cover {len(rows):,} voxels, and the limit is {self._max_points:,}. "
                "Split the sequence, or raise --max_points."
            )
        while len(rows) > capacity / 2 or len(rows) + points > capacity:
            capacity *= 2
        self._voxels = self._voxels.take(rows, capacity)

    def _carve(self, projection: np.ndarray, free: np.ndarray) -> None:
        used = self._voxels.used
        start = self.frames % (used // CARVED + 1) * CARVED
        turn = slice(start, min(start + CARVED, used))
        tested, contradicted = carve(
            self._voxels.points[turn], self._voxels.evidence[turn], projection.astype("f4"), free
        )
        self._tested += tested
        self._contradicted += contradicted

    def _check_agreement(self) -> None:
        share = self._contradicted / max(self._tested, 1)
        message = (
            f"The frames do not line up: they see through {share:.0%} of each other's surfaces. "
            "Give each frame its own camera-to-world pose, in metres, with x right, y down and z "
            "forward, and check --depth_scale and --intrinsics."
        )
        if share > MISALIGNED:
            raise InputError(message)
        if share > DOUBTFUL:
            logger.warning(f"{message} If much moved during the capture, all may be well.")


def _numbers(matrix: Matrix | ArrayLike, name: str) -> np.ndarray:
    return read_numbers(as_path_or_numbers(matrix, name), name)[0]  # type: ignore[arg-type]


def _stood_by_cameras(xyz: np.ndarray, colors: np.ndarray | None, rotation: np.ndarray) -> Cloud:
    """Up is the normal of the scan's main planes that best fits the cameras' mean `rotation`."""
    directions = main_directions(find_patches(xyz).normals)
    directions = np.concatenate([directions, -directions])
    vertical = directions[np.argmax(directions @ rotation @ OVERHEAD)]
    up = nearest_axis(vertical)
    # A camera that is held upright and turned about keeps its y axis steadier than its x axis.
    x_steadiness, y_steadiness, _ = np.linalg.norm(rotation, axis=0)
    return Cloud(
        xyz,
        colors,
        up=up,
        is_up_known=bool(y_steadiness > x_steadiness + 0.02),
        vertical=vertical if vertical @ AXES[up] < LEANING else None,
        metres=1.0,
    )
