"""Upright boxes.

A box is seven numbers, (x, y, z, dx, dy, dz, yaw): its true centre and full sizes in metres, z up,
and the angle of its dx side, counter-clockwise from +x. Other conventions are converted where a
file is read, and nowhere else.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self, TypeVar, overload

import numpy as np
import torch
from torch import Tensor

from .class_names import class_numbers
from .errors import InputError
from .transforms import transformed

Angle = TypeVar("Angle", float, np.ndarray, Tensor)

# The bottom face counter-clockwise, then the top face above it.
CORNER_SIGNS = tuple((x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
SIDES_SWAPPED = [0, 1, 2, 4, 3, 5, 6]  # a box's columns with dx and dy exchanged
EDGES = tuple(
    edge for i in range(4) for edge in ((i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4))
)


class Box(NamedTuple):
    """One row of a `BoxSet`."""

    label: str
    score: float | None
    center: np.ndarray  # (3,)
    size: np.ndarray  # (3,)
    yaw: float
    facing: float


class PointFinder(Protocol):
    """Finds the points of a scan that belong to each box."""

    def take(self, rows: np.ndarray) -> Self: ...

    def instances(self, boxes: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class BoxSet:
    """The named boxes of one scan: its labels, or what a detector found in it."""

    boxes: np.ndarray  # (M, 7) float64
    class_ids: np.ndarray  # (M,) into `classes`
    classes: tuple[str, ...]
    scores: np.ndarray | None = None  # (M,); labels have none
    transform: np.ndarray | None = None  # (4, 4), from the scan's frame, if that differs
    # (M,) where each object's front points, in radians like yaw; NaN if it has no front.
    facing: np.ndarray = field(default_factory=lambda: np.empty(0))
    segmenter: PointFinder | None = field(default=None, repr=False)  # a detector's result has one

    def __post_init__(self) -> None:
        if not len(self.facing):
            object.__setattr__(self, "facing", np.full(len(self.boxes), np.nan))

    @classmethod
    def named(
        cls,
        boxes: np.ndarray,
        labels: Sequence[str],
        scores: np.ndarray | None = None,
        transform: np.ndarray | None = None,
        facing: Sequence[float] | np.ndarray = (),
    ) -> Self:
        """From a class name for each box."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(labels))}
        class_ids = np.array([numbers[name] for name in labels], np.int64)
        return cls(boxes, class_ids, tuple(numbers), scores, transform, np.asarray(facing, float))

    def __len__(self) -> int:
        return len(self.boxes)

    @overload
    def __getitem__(self, rows: int) -> Box: ...

    @overload
    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Self: ...

    def __getitem__(self, rows: int | np.ndarray | slice | list[int]) -> Box | Self:
        """One box by its row, or a selection by a slice, a mask or rows."""
        if not isinstance(rows, int | np.integer):
            return self.take(np.arange(len(self))[rows])
        box, score = self.boxes[rows], None if self.scores is None else float(self.scores[rows])
        angles = float(box[6]), float(self.facing[rows])
        return Box(self.labels[rows], score, box[:3], box[3:6], *angles)

    def __iter__(self) -> Iterator[Box]:
        return (self[row] for row in range(len(self)))

    @cached_property
    def instances(self) -> np.ndarray:
        """(N,) for each row of the scan, the row of its object's box, or -1. Found on first use."""
        if self.segmenter is None:
            raise InputError("These boxes have no scan. Only a Detector's result has instances.")
        return self.segmenter.instances(self.boxes)

    @cached_property
    def labels(self) -> list[str]:
        """Each box's class name."""
        return [self.classes[number] for number in self.class_ids.tolist()]

    def take(self, rows: np.ndarray) -> Self:
        """By a mask or by indices."""
        scores = None if self.scores is None else self.scores[rows]
        boxes, class_ids, facing = self.boxes[rows], self.class_ids[rows], self.facing[rows]
        segmenter = self.segmenter and self.segmenter.take(rows)
        return replace(
            self,
            boxes=boxes,
            class_ids=class_ids,
            scores=scores,
            facing=facing,
            segmenter=segmenter,
        )

    def only(self, names: str | Iterable[str]) -> Self:
        """The boxes of some classes, however they are spelt. Class numbers stay as they are."""
        wanted = [names] if isinstance(names, str) else list(names)
        return self.take(class_numbers(self.classes, wanted)[self.class_ids] >= 0)

    def moved_to(self, boxes: np.ndarray) -> Self:
        """The same objects in other (M, 7) boxes. Each front turns with its box."""
        facing = wrap_angle(self.facing + boxes[:, 6] - self.boxes[:, 6])
        return replace(self, boxes=boxes, facing=facing)

    def with_classes(self, classes: tuple[str, ...]) -> Self:
        """Numbered by another list of classes. Boxes of a class that it lacks are left out."""
        class_ids = class_numbers(self.classes, classes)[self.class_ids]
        return replace(self, class_ids=class_ids, classes=classes).take(class_ids >= 0)


def reframed(boxes: np.ndarray, source: np.ndarray | None, target: np.ndarray | None) -> np.ndarray:
    """Move (M, 7) boxes between two upright frames, each given by its transform from one scan."""
    source, target = (np.eye(4) if matrix is None else matrix for matrix in (source, target))
    move = target @ np.linalg.inv(source)
    heading = np.stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])], axis=1) @ move[:2, :2].T
    centres = transformed(boxes[:, :3], move)
    sizes = boxes[:, 3:6] * np.linalg.norm(move[:3, 0])
    return np.column_stack([centres, sizes, np.arctan2(heading[:, 1], heading[:, 0])])


def wrap_angle(angle: Angle) -> Angle:
    """The same direction, in [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi


def rotate(vectors: Tensor, angle: Tensor) -> Tensor:
    """Rotate (..., 2+) vectors counter-clockwise about z by (...) angles."""
    x, y = vectors[..., 0], vectors[..., 1]
    cos, sin = angle.cos(), angle.sin()
    turned = torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1)
    return torch.cat([turned, vectors[..., 2:].expand(*turned.shape[:-1], -1)], dim=-1)


def corners(boxes: Tensor) -> Tensor:
    """Corners (..., 8, 3) of (..., 7) boxes, in the order of `CORNER_SIGNS`."""
    # Stacked from the sizes, since a constant table would have to be copied to the device.
    half = (boxes[..., 3:6] / 2).unbind(-1)
    signed = [{1: length, -1: -length} for length in half]
    local = torch.stack(
        [signed[axis][signs[axis]] for signs in CORNER_SIGNS for axis in range(3)], -1
    )
    return boxes[..., None, :3] + rotate(local.unflatten(-1, (8, 3)), boxes[..., 6:])


def aabb(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Lowest and highest corner, (..., 3) each, of the axis-aligned bounds of (..., 7) boxes."""
    dx, dy, dz = boxes[..., 3:6].abs().unbind(-1)
    cos, sin = boxes[..., 6].cos().abs(), boxes[..., 6].sin().abs()
    half = torch.stack([dx * cos + dy * sin, dx * sin + dy * cos, dz], dim=-1) / 2
    return boxes[..., :3] - half, boxes[..., :3] + half


def contains(boxes: Tensor, xyz: Tensor) -> Tensor:
    """Whether each of (..., M, 7) boxes holds each of (..., N, 3) points, faces included."""
    local = rotate(xyz[..., None, :, :] - boxes[..., None, :3], -boxes[..., 6:])  # (..., M, N, 3)
    return (local.abs() <= boxes[..., None, 3:6].abs() / 2).all(dim=-1)
