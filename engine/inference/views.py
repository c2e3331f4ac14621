"""From a scan to what a network is shown of it: each tile, once for each pass."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...scenes.inputs import Frame, sample_points, with_features
from ...scenes.tiles import Tile
from ...utils.arrays import take
from ...utils.boxes import SIDES_SWAPPED, rotate, wrap_angle
from ..checkpoints import Card


class NetworkInput(NamedTuple):
    points: Tensor  # (N, 3 + F)
    key: int  # fixes the network's own random draws
    frame: Frame  # leads from the network's coordinates back to the scan's


class View(NamedTuple):
    input: NetworkInput
    low: np.ndarray  # (2,) corners of the area that its tile answers for
    high: np.ndarray
    quarter_turns: int  # by which its points are turned

    def boxes_out(self, boxes: Tensor) -> np.ndarray:
        """(M, 7) boxes in the scan's frame. Axis-aligned ones stay so."""
        if self.quarter_turns:
            boxes = rotate(boxes, boxes.new_tensor(-self.quarter_turns * np.pi / 2))
            boxes = boxes[:, SIDES_SWAPPED] if self.quarter_turns % 2 else boxes
        return self.input.frame.boxes_out(boxes.numpy())

    def facing_out(self, facing: np.ndarray) -> np.ndarray:
        return wrap_angle(facing - self.quarter_turns * np.pi / 2 + self.input.frame.yaw)


def make_input(
    card: Card, xyz: np.ndarray, colors: np.ndarray | None = None, seed: int = 0
) -> NetworkInput:
    """The input of the card's network, from a room's (N, 3) points in metres with z up."""
    rng = np.random.default_rng(seed)
    sampled, rows, frame = sample_points(xyz, card.inputs, card.scale, rng)
    colors = colors[rows] if card.inputs.use_color and colors is not None else None
    points = torch.from_numpy(with_features(sampled, colors, card.inputs))
    return NetworkInput(points, int(rng.integers(2**32)), frame)


def views_of(
    card: Card,
    xyz: np.ndarray,
    colors: np.ndarray | None,
    tiles: Sequence[Tile],
    seeds: Sequence[int],
) -> Iterator[View]:
    """A pass for each seed. Each after the first is a quarter turn on, if the weights allow it."""
    for tile in tiles:
        rows = tile.rows()
        tile_xyz = take(xyz, rows)
        tile_colors = take(colors, rows) if card.inputs.use_color and colors is not None else None
        for index, seed in enumerate(seeds):
            points, key, frame = make_input(card, tile_xyz, tile_colors, seed)
            if turns := index % 4 * card.quarter_turns:
                points = rotate(points, points.new_tensor(turns * np.pi / 2))
            yield View(NetworkInput(points, key, frame), tile.low, tile.high, turns)
