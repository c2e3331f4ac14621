"""Scenes as training batches. Every random draw comes from (seed, epoch, scene)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..utils.targets import BOXES_PER_POINT, IGNORED, Targets
from .augmentation import Augmentation
from .inputs import InputConfig, padded, sample_points, with_features
from .point_boxes import boxes_around_points, boxes_of_instances, middles_of_points
from .scene import Scene, SceneSet
from .tiles import Tile, split_into_tiles

PADDING_STEP = 64  # boxes are padded to a multiple, so that shapes rarely change
LEAST_SPARE = 0.2  # of the input: a smaller piece of a second scene is not worth its loading
MOSAIC_GAP = 2.0  # metres, so that no ball holds points of both scenes
ANY_TILE = 0.2  # the share of draws that may fall on any tile, to teach the background


class Batch(NamedTuple):
    points: Tensor  # (B, N, 3 + F), xyz first
    keys: Tensor  # (B,), for the network's own random draws
    targets: Targets

    def to(self, device: torch.device) -> "Batch":
        points, keys, *targets = (x.to(device, non_blocking=True) for x in self.tensors())
        return Batch(points, keys, Targets(*targets))

    def tensors(self) -> tuple[Tensor, ...]:
        return self.points, self.keys, *self.targets


class Example(NamedTuple):
    """One scene's row of a batch, before its boxes are padded."""

    points: np.ndarray
    key: np.ndarray
    boxes: np.ndarray  # (M, 8), with the facing last
    labels: np.ndarray
    point_boxes: np.ndarray
    vote_centres: np.ndarray
    labelled_classes: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Batches:
    scenes: SceneSet
    inputs: InputConfig
    augmentation: Augmentation
    scale: float = 1.0
    seed: int = 0

    def __call__(self, request: tuple[int, Sequence[int]]) -> Batch:
        """The batch for an epoch and some scenes' numbers."""
        epoch, indices = request
        examples = [self._example(index, epoch) for index in indices]
        points, keys, boxes, labels, point_boxes, centres, labelled = zip(*examples, strict=True)
        padded_boxes, padded_labels = _padded(boxes, 0).float(), _padded(labels, -1)
        targets = Targets(
            padded_boxes[..., :7].contiguous(),
            padded_labels,
            _stack_points(point_boxes),
            _padded(centres, 0).float(),
            _stack(labelled),
            padded_boxes[..., 7].where(padded_labels >= 0, torch.nan),
        )
        return Batch(_stack_points(points), _stack(keys), targets)

    def _example(self, index: int, epoch: int) -> Example:
        rng = np.random.default_rng([self.seed, epoch, index])
        example, spare = self._draw(self.scenes.in_epoch(index, epoch), self.inputs, rng)
        if not self.augmentation.mosaic or spare < max(LEAST_SPARE * self.inputs.num_point, 100):
            return example
        # Any epoch's version of a scene will do, and this epoch's is trained on anyway.
        scene = self.scenes.in_epoch(*rng.integers([len(self.scenes), 2**20]).tolist())
        other, _ = self._draw(scene, replace(self.inputs, num_point=spare), rng)
        same_classes = np.array_equal(example.labelled_classes, other.labelled_classes)
        return _side_by_side(example, other) if same_classes else example

    def _draw(
        self, scene: Scene, inputs: InputConfig, rng: np.random.Generator
    ) -> tuple[Example, int]:
        """Also gives the number of points at the end that only repeat the first."""
        is_tiled = self.scenes.any_size and not inputs.as_stored
        tiles = split_into_tiles(scene.xyz, self.scale) if is_tiled else []
        if len(tiles) > 1:  # a network takes a room at a time, so each epoch draws one tile
            scene = _cropped(scene, _draw_tile(tiles, scene.boxes, rng).rows())
        xyz, rows, frame = sample_points(scene.xyz, inputs, self.scale, rng, training=True)
        if self.augmentation.drop_points:  # they come in random order
            kept = self.augmentation.points_kept(len(rows), rng)
            xyz, rows = (padded(v[:kept], len(v) * inputs.fixed_size) for v in (xyz, rows))
        key = rng.integers(2**32, size=())
        labels = scene.labels
        facing = np.full(len(labels), np.nan) if scene.facing is None else scene.facing - frame.yaw
        boxes = np.column_stack([frame.boxes_in(scene.boxes), facing])
        xyz, boxes = self.augmentation.move(xyz, boxes, self.scenes.oriented, rng)
        colors = None
        if self.inputs.use_color and scene.colors is not None:
            colors = self.augmentation.tint(scene.colors[rows], rng)

        point_boxes, centres = self._point_boxes(scene, xyz, rows, boxes[:, :7])
        if self.inputs.whole_rooms:  # objects outside the part that was drawn do not count
            seen = np.bincount(point_boxes.ravel() + 1, minlength=len(boxes) + 1)[1:] > 0
            point_boxes = np.append(seen.cumsum() - 1, -1).astype(np.int32)[point_boxes]
            boxes, labels, centres = boxes[seen], labels[seen], centres[seen]
        if scene.ignored is not None:
            point_boxes[np.flatnonzero(scene.ignored[rows])] = IGNORED
        labelled = scene.labelled_classes
        if labelled is None:
            labelled = np.ones(len(self.scenes.classes), bool)
        points = with_features(xyz, colors, self.inputs)
        spare = int((rows[1:] == rows[0]).sum()) if inputs.voxel_size and inputs.fixed_size else 0
        return Example(points, key, boxes, labels, point_boxes, centres, labelled), spare

    def _point_boxes(
        self, scene: Scene, xyz: np.ndarray, rows: np.ndarray, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sampled point's boxes, and the place that each box's points vote for."""
        if scene.instances is None:
            return boxes_around_points(xyz, boxes), boxes[:, :3]
        own, centres = scene.instances[rows], boxes[:, :3]
        if not self.scenes.oriented:
            own = boxes_of_instances(scene.xyz, scene.instances, scene.boxes)[own]
            # As published. In a part of a room, the middle of a cut object is not its centre.
            if not self.inputs.whole_rooms:
                centres = middles_of_points(xyz, own, centres)
        return own.astype(np.int32)[:, None].repeat(BOXES_PER_POINT, axis=1), centres


def _side_by_side(first: Example, second: Example) -> Example:
    """The second takes the places of the first one's spare points, some way further along x."""
    shift = first.points[:, 0].max() - second.points[:, 0].min() + MOSAIC_GAP
    kept = len(first.points) - len(second.points)
    point_boxes = second.point_boxes + np.int32(len(first.boxes)) * (second.point_boxes >= 0)

    def joined(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        both = np.concatenate([ours, theirs])
        both[len(ours) :, 0] += shift
        return both

    return first._replace(
        points=joined(first.points[:kept], second.points),
        boxes=joined(first.boxes, second.boxes),
        labels=np.concatenate([first.labels, second.labels]),
        point_boxes=np.concatenate([first.point_boxes[:kept], point_boxes]),
        vote_centres=joined(first.vote_centres, second.vote_centres),
    )


def _draw_tile(tiles: Sequence[Tile], boxes: np.ndarray, rng: np.random.Generator) -> Tile:
    """Mostly that of some object, since small objects leave most tiles of a room empty."""
    if not len(boxes) or rng.random() < ANY_TILE:
        return tiles[int(rng.integers(len(tiles)))]
    centre = boxes[rng.integers(len(boxes)), :3]
    return min(tiles, key=lambda tile: float(np.linalg.norm(tile.middle - centre)))


def _cropped(scene: Scene, rows: np.ndarray | slice) -> Scene:
    """Some of the points, and the objects that are among them."""
    xyz, centres = scene.xyz[rows], scene.boxes[:, :3]
    kept = ((centres >= xyz.min(axis=0)) & (centres <= xyz.max(axis=0))).all(axis=1)
    return replace(
        scene,
        xyz=xyz,
        colors=None if scene.colors is None else scene.colors[rows],
        boxes=scene.boxes[kept],
        labels=scene.labels[kept],
        instances=None,
        facing=None if scene.facing is None else scene.facing[kept],
        ignored=None if scene.ignored is None else scene.ignored[rows],
    )


def _stack(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def _stack_points(arrays: Sequence[np.ndarray]) -> Tensor:
    """A scene with fewer points than the others repeats its first."""
    size = max(map(len, arrays))
    return _stack([array if len(array) == size else padded(array, size) for array in arrays])


def _padded(arrays: Sequence[np.ndarray], value: int) -> Tensor:
    rows = (max(map(len, arrays)) // PADDING_STEP + 1) * PADDING_STEP
    padded = np.full((len(arrays), rows, *arrays[0].shape[1:]), value, arrays[0].dtype)
    for target, array in zip(padded, arrays, strict=True):
        target[: len(array)] = array
    return torch.from_numpy(padded)
