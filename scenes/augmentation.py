"""Random changes to a training scene."""

from dataclasses import dataclass

import numpy as np
import torch

from ..utils.boxes import aabb, wrap_angle
from ..utils.errors import InputError, require_at_least, require_fractions


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to each training scene."""

    flip_x: float = 0.5
    """The chance of mirroring x."""
    flip_y: float = 0.0
    """The chance of mirroring y."""
    turn: float = 0.0
    """The largest turn about z, in degrees."""
    quarter_turns: float = 0.0
    """The chance of a further 90 degrees, which keeps axis-aligned boxes tight."""
    resize: float = 0.0
    """The largest change of size, as a fraction."""
    shift: float = 0.0
    """The standard deviation of a shift along each axis, in metres."""
    drop_points: float = 0.0
    """The largest share of the points that is left out."""
    recolor: float = 0.0
    """The chance of changing the colours' brightness, tint and noise, and blacking some out."""
    mosaic: bool = False
    """Where a scene has fewer voxels than num_point, put a part of another beside it, in place of
    padding."""

    def __post_init__(self) -> None:
        require_fractions(self, "flip_x", "flip_y", "quarter_turns", "resize", "recolor")
        require_fractions(self, "drop_points")
        require_at_least(0, self, "shift")
        if not 0 <= self.turn <= 360:
            raise InputError(f"--turn {self.turn} must be from 0 to 360 degrees.")

    def move(
        self, xyz: np.ndarray, boxes: np.ndarray, oriented: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mirror, turn, resize and shift (N, 3) points and their (M, 7+) boxes, as new arrays.

        A box's further columns are directions, like its yaw.
        """
        mirror_x, mirror_y, quarter = rng.random(3) < (self.flip_x, self.flip_y, self.quarter_turns)
        angle = np.radians(rng.uniform(-self.turn, self.turn) + 90 * quarter)
        factor = 1 + rng.uniform(-self.resize, self.resize)
        cos, sin = np.cos(angle), np.sin(angle)
        mirror = np.array([1 - 2 * mirror_x, 1 - 2 * mirror_y, 1])
        matrix = factor * np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * mirror

        yaw = np.pi - boxes[:, 6:] if mirror_x else boxes[:, 6:]
        yaw = wrap_angle((-yaw if mirror_y else yaw) + angle)
        boxes = np.column_stack([boxes[:, :3] @ matrix.T, boxes[:, 3:6] * factor, yaw])
        if not oriented:
            low, high = aabb(torch.from_numpy(boxes[:, :7]))
            boxes[:, 3:6], boxes[:, 6] = (high - low).numpy(), 0
        # By column, because a library's product would wake a pool of threads.
        (xx, xy, _), (yx, yy, _), _ = matrix.tolist()
        x, y, z = xyz.T
        xyz = np.stack([xx * x + xy * y, yx * x + yy * y, float(factor) * z], axis=1)
        if self.shift:
            shift = rng.normal(0, self.shift, 3)
            xyz += shift.astype(xyz.dtype)
            boxes[:, :3] += shift
        return xyz, boxes

    def points_kept(self, count: int, rng: np.random.Generator) -> int:
        return max(1, int(count * (1 - rng.uniform(0, self.drop_points))))

    def tint(self, colors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.recolor:
            return colors
        colors = colors * rng.uniform(0.8, 1.2, 3) + rng.uniform(-0.05, 0.05, 3)
        colors += rng.uniform(-0.025, 0.025, (len(colors), 1))
        return colors.clip(0, 1) * (rng.random((len(colors), 1)) >= 0.3)
