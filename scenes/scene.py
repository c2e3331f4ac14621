"""What every source of rooms yields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from ..utils.boxes import BoxSet

Split = Literal["train", "val"]


@dataclass(frozen=True, kw_only=True)
class Scene:
    """A labelled room, in metres with z up. Its arrays are never written to."""

    name: str
    xyz: np.ndarray  # (N, 3), finite; float64 if the room may lie far from the origin
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    boxes: np.ndarray  # (M, 7) float64
    labels: np.ndarray  # (M,) int64, into the set's classes
    # (N,) a number for each object of a detected class, -1 elsewhere; in an oriented set, its box's
    # row. Where it is known, points vote for their own object; otherwise for the boxes around them.
    instances: np.ndarray | None = None
    transform: np.ndarray | None = None  # (4, 4), from its scan file's frame, if that differs
    # (C,) bool, the classes whose objects are all labelled here; None for all of the set's classes.
    labelled_classes: np.ndarray | None = None
    facing: np.ndarray | None = None  # (M,) where each front points, like yaw; NaN for no front
    ignored: np.ndarray | None = None  # (N,) bool, points of objects too little seen to get a box

    def truth(self, classes: tuple[str, ...]) -> "BoxSet":
        """Its labels, given its set's classes."""
        from ..utils.boxes import BoxSet  # here, so that naming a set's classes loads no PyTorch

        facing = np.empty(0) if self.facing is None else self.facing
        return BoxSet(self.boxes, self.labels, classes, transform=self.transform, facing=facing)


@dataclass(frozen=True, kw_only=True)
class SceneSet:
    """One split of a data set. Scenes are read when asked for, so its size costs no memory."""

    classes: tuple[str, ...]
    mean_sizes: np.ndarray  # (C, 3), each class's usual size
    oriented: bool  # whether boxes have a yaw
    names: Sequence[str]
    read: Callable[[str], Scene]  # by name; picklable, for loader workers
    # Where a name stands for another scene in each epoch of training, this reads that one.
    read_in_epoch: Callable[[str, int], Scene] | None = None
    label_version: str | None = None  # where a data set has several, such as "v1"
    # How many times larger than furniture the objects are. Every radius is multiplied by it.
    scale: float = 1.0
    # Whether a scene may be a whole building. The public sets are never cut, as published.
    any_size: bool = False
    split: Split | None = None  # for messages about it

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Scene:
        return self.read(self.names[index])

    def in_epoch(self, index: int, epoch: int) -> Scene:
        if self.read_in_epoch is None or epoch == 0:
            return self[index]
        return self.read_in_epoch(self.names[index], epoch)
