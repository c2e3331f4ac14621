"""Simulated scans of furnished rooms, each made from a seed and nothing else."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..scenes.scene import Scene, SceneSet, Split
from ..scenes.source import DataOptions, Source
from ..utils.errors import InputError
from .classes import CLASSES, MEAN_SIZES

if TYPE_CHECKING:
    from ..scenes.preparation import Plan, PlanOptions

__all__ = ["CLASSES", "MEAN_SIZES", "SOURCE", "open_split", "simulate_room"]

DEFAULT_COUNTS = {"train": 3200, "val": 100}
PREFIX = "room_"


def simulate_room(seed: int, capture: int = 0) -> Scene:
    """Build, furnish, scan and label a room. The same seed and capture give the same scene.

    Each capture is another scan of the same furniture, with its own sensor and viewpoints.
    Recent rooms stay furnished, so their further captures cost less.
    """
    # Imported here, so that naming the classes does not load Numba.
    from .annotation import annotate
    from .captures import prepare_capture
    from .degradation import degrade
    from .scanner import scan

    if seed < 0:
        raise InputError(f"The room seed {seed} is negative. Give 0 or more.")
    if capture < 0:
        raise InputError(f"The capture {capture} is negative. Give 0 or more.")
    rng, room = prepare_capture(int(seed), int(capture))
    made = scan(rng, room)
    return degrade(rng, annotate(f"{PREFIX}{seed:07d}", room, made), made.single_view)


def open_split(split: Split, count: int | None = None) -> SceneSet:
    """Rooms that are simulated when read. Training takes the even seeds, validation the odd."""
    if split not in DEFAULT_COUNTS:
        raise InputError(f"There is no simulated split {split!r}. Choose train or val.")
    count = DEFAULT_COUNTS[split] if count is None else count
    if count < 1:
        raise InputError(f"Cannot simulate {count} rooms. Ask for 1 or more.")
    names = _RoomNames(range(split == "val", 2 * count, 2))
    return SceneSet(
        classes=CLASSES,
        mean_sizes=MEAN_SIZES,
        oriented=True,
        names=names,
        read=_read,
        read_in_epoch=_read,
    )


def _open(options: DataOptions, split: Split) -> SceneSet:
    from ..scenes.layouts import find_prepared
    from ..scenes.prepared import open_prepared

    if options.data_dir is None:
        return open_split(split)
    return open_prepared(find_prepared(SOURCE.name, options.data_dir), split)


def _plan(options: "PlanOptions") -> "Plan":
    from ..scenes.preparation import plan_copy

    counts: dict[Split, int | None] = {"train": options.train_scenes, "val": options.val_scenes}
    rooms = {split: open_split(split, count) for split, count in counts.items()}
    # A room depends on its name and on the simulator's code, and on nothing else.
    code = sorted(Path(__file__).parent.rglob("*.py"))
    stamp = hashlib.sha256(b"".join(map(Path.read_bytes, code))).hexdigest()
    return plan_copy(SOURCE.name, rooms, lambda split, name: stamp)


def _read(name: str, epoch: int = 0) -> Scene:
    """Each epoch of training scans the room anew."""
    return simulate_room(int(name.removeprefix(PREFIX)), epoch)


@dataclass(frozen=True)
class _RoomNames(Sequence[str]):
    """Names spelt out on demand, so that millions cost nothing."""

    seeds: range

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: Any) -> Any:
        seed = self.seeds[index]
        return _RoomNames(seed) if isinstance(seed, range) else f"{PREFIX}{seed:07d}"


SOURCE = Source(
    name="synthetic",
    open=_open,
    plan=_plan,
    options=("train_scenes", "val_scenes"),
    simulate=open_split,
)
