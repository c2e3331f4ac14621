"""Scenes as batches. Every random draw comes from (seed, epoch, scene), whoever makes it."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..utils.errors import InputError
from ..utils.occupancy import occupied
from ..utils.targets import VOTES_PER_POINT, Targets
from .augmentation import Augmentation
from .inputs import Frame, InputConfig, sample_points, with_features
from .scene import Scene, SceneSet
from .tiles import split_into_tiles
from .votes import votes_by_box, votes_by_instance

PADDING_STEP = 64  # boxes are padded to a multiple, so that shapes rarely change


class Batch(NamedTuple):
    points: Tensor  # (B, N, 3 + F), xyz first
    keys: Tensor  # (B,), for the network's own random draws
    targets: Targets

    def to(self, device: torch.device) -> "Batch":
        points, keys, *targets = (x.to(device, non_blocking=True) for x in self.tensors())
        return Batch(points, keys, Targets(*targets))

    def tensors(self) -> tuple[Tensor, ...]:
        return self.points, self.keys, *self.targets


class Origin(NamedTuple):
    """Where a batch's scene came from, and its truth in its own frame."""

    scene: int
    frame: Frame
    boxes: np.ndarray  # (M, 7)
    labels: np.ndarray  # (M,)
    is_tile: bool  # whether this is only a part of the scene


@dataclass(frozen=True, kw_only=True)
class Batches(Dataset):
    """One pass over a set of scenes. Without augmentation, it is for evaluation."""

    scenes: SceneSet
    inputs: InputConfig
    scale: float
    seed: int
    epoch: int = 0
    augmentation: Augmentation | None = None

    def load(
        self, groups: Sequence[Sequence[int]], workers: int, device: torch.device
    ) -> Iterator[tuple[Batch, list[Origin]]]:
        """A batch on `device` for each group of scene numbers."""
        if workers and groups:
            self._example(groups[0][0])  # loads the compiled code here, not again in every worker
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=groups,
            collate_fn=_unchanged,
            num_workers=min(workers, len(groups)),
            pin_memory=device.type == "cuda",
            worker_init_fn=_leave_signals_to_the_parent,
            generator=torch.Generator(),  # or it would draw from the global one
        )
        for loaded in loader:
            if isinstance(loaded, Exception):
                raise loaded
            yield loaded[0].to(device), loaded[1]

    def __getitem__(self, group: Sequence[int]) -> tuple[Batch, list[Origin]] | Exception:
        try:
            arrays, origins = zip(*(self._example(index) for index in group), strict=True)
        except (InputError, OSError) as error:
            return error  # raised in a worker, its one line would become a traceback
        points, keys, boxes, labels, centres, votes = zip(*arrays, strict=True)
        targets = Targets(
            _padded(boxes, 0).float(),
            _padded(labels, -1),
            _padded(centres, 0).float(),
            _stack(votes),
        )
        return Batch(_stack(points), _stack(keys), targets), list(origins)

    def _example(self, index: int) -> tuple[tuple[np.ndarray, ...], Origin]:
        scene = self.scenes[index]
        training = self.augmentation is not None
        rng = np.random.default_rng([self.seed, self.epoch, index] if training else self.seed)
        tiles = split_into_tiles(scene.xyz, self.scale) if self.scenes.any_size else []
        if len(tiles) > 1:  # a network takes a room at a time, so each epoch draws one tile
            scene = _cropped(scene, tiles[rng.integers(len(tiles))].rows())
        if self.inputs.num_point < self.inputs.point_pool < len(scene.xyz):
            same_each_time = np.random.default_rng(0)
            pool = same_each_time.choice(len(scene.xyz), self.inputs.point_pool, replace=False)
            scene = _with_points(scene, pool)
        xyz, rows, frame = sample_points(scene.xyz, self.inputs, self.scale, rng, training)
        key = rng.integers(2**32, size=())
        colors = scene.colors[rows] if self.inputs.use_color and scene.colors is not None else None
        boxes, labels = frame.boxes_in(scene.boxes), scene.labels

        centres, votes = np.empty((0, 3)), np.empty((0, VOTES_PER_POINT), np.int32)
        if self.augmentation is not None:
            xyz, boxes = self.augmentation.move(xyz, boxes, self.scenes.oriented, rng)
            colors = None if colors is None else self.augmentation.tint(colors, rng)
            centres, votes = self._votes(scene, xyz, rows, boxes)
            if self.inputs.whole_rooms:  # objects outside the part that was drawn do not count
                seen = occupied(torch.from_numpy(boxes), torch.from_numpy(xyz), 1).numpy()
                boxes, labels = boxes[seen], labels[seen]
        arrays = with_features(xyz, colors, self.inputs), key, boxes, labels, centres, votes
        return arrays, Origin(index, frame, scene.boxes, scene.labels, len(tiles) > 1)

    def _votes(
        self, scene: Scene, xyz: np.ndarray, rows: np.ndarray, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if scene.instances is None:
            return votes_by_box(xyz, boxes)
        if self.scenes.oriented:  # such boxes cover unseen parts too, so their own centres are used
            own = scene.instances[rows, None].astype(np.int32)
            return boxes[:, :3], own.repeat(VOTES_PER_POINT, axis=1)
        return votes_by_instance(xyz, scene.instances[rows].astype(np.int64))


def _cropped(scene: Scene, rows: np.ndarray | slice) -> Scene:
    """Some of the points, and the objects that are among them."""
    xyz, centres = scene.xyz[rows], scene.boxes[:, :3]
    kept = ((centres >= xyz.min(axis=0)) & (centres <= xyz.max(axis=0))).all(axis=1)
    scene = replace(scene, boxes=scene.boxes[kept], labels=scene.labels[kept], instances=None)
    return _with_points(scene, rows)


def _with_points(scene: Scene, rows: np.ndarray | slice) -> Scene:
    colors, instances = (None if x is None else x[rows] for x in (scene.colors, scene.instances))
    return replace(scene, xyz=scene.xyz[rows], colors=colors, instances=instances)


def _stack(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def _padded(arrays: Sequence[np.ndarray], value: int) -> Tensor:
    rows = (max(map(len, arrays)) // PADDING_STEP + 1) * PADDING_STEP
    padded = np.full((len(arrays), rows, *arrays[0].shape[1:]), value, arrays[0].dtype)
    for target, array in zip(padded, arrays, strict=True):
        target[: len(array)] = array
    return torch.from_numpy(padded)


def _unchanged(loaded: object) -> object:
    return loaded


def _leave_signals_to_the_parent(worker: int) -> None:
    """Ctrl-C reaches the whole process group, and the parent needs time to save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):  # as on macOS and Windows
        return

    def end_when_the_parent_says() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=end_when_the_parent_says, daemon=True).start()
