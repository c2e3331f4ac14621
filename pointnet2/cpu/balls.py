"""The rows of the fused layer: one for each distinct neighbour of each ball, cut into tiles."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .launch import contracted, exact, share, thread_count
from .products import multiply
from .rows import TILE


class Balls(NamedTuple):
    """Points and balls are numbered through the batch. A tile holds whole balls of one scene."""

    point: ndarray  # (R,) of each row
    ball: ndarray  # (R,) of each row
    repeats: ndarray  # (R,) how many of its ball's neighbours each row stands for
    starts: ndarray  # (B·M + 1,) each ball's first row
    tiles: ndarray  # (T + 1,) each tile's first ball
    scenes: int
    tasks: int  # each thread takes one run of tiles


def pack_balls(neighbours: Tensor, points_per_scene: int) -> list[Tensor]:
    return list(map(torch.from_numpy, _pack(neighbours.numpy(), points_per_scene)))


def unpack_balls(packed: list[Tensor]) -> Balls:
    neighbours, point, ball, repeats, starts, tiles = (x.numpy() for x in packed)
    # Unsigned indices spare Numba its test for a negative one.
    point, ball = point.view(np.uint32), ball.view(np.uint32)
    return Balls(point, ball, repeats, starts, tiles, len(neighbours), thread_count())


@exact
def _pack(neighbours: ndarray, points: int) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray]:
    scenes, centres, num_neighbours = neighbours.shape
    point, ball = np.empty(neighbours.size, np.int32), np.empty(neighbours.size, np.int32)
    repeats = np.ones(neighbours.size, np.float32)
    starts, tiles = (
        np.zeros(scenes * centres + 1, np.int64),
        np.zeros(scenes * centres + 1, np.int64),
    )
    rows = tile_count = 0
    for scene in range(scenes):
        for centre in range(centres):
            number, count = scene * centres + centre, num_neighbours
            while (
                count > 1 and neighbours[scene, centre, count - 1] == neighbours[scene, centre, 0]
            ):
                count -= 1
            if centre == 0 or rows + count - starts[tiles[tile_count - 1]] > TILE:
                tiles[tile_count] = number
                tile_count += 1
            for slot in range(count):
                point[rows + slot] = scene * points + neighbours[scene, centre, slot]
                ball[rows + slot] = number
            repeats[rows] += num_neighbours - count
            rows += count
            starts[number + 1] = rows
    tiles[tile_count] = scenes * centres
    return point[:rows], ball[:rows], repeats[:rows], starts, tiles[: tile_count + 1]


@exact
def tiles_of(balls: Balls, task: int) -> range:
    start, stop = share(len(balls.tiles) - 1, task, balls.tasks)
    return range(start, stop)


@exact
def rows_of(balls: Balls, tile: int) -> tuple[int, int]:
    """A tile's first row, and how many it has."""
    at = balls.starts[balls.tiles[tile]]
    return at, balls.starts[balls.tiles[tile + 1]] - at


@contracted
def gather(
    balls: Balls, first: tuple[ndarray, ...], at: int, count: int, inputs: ndarray, z1: ndarray
) -> None:
    """Write a tile of z1, by way of `inputs` if the first layer has a weight."""
    source, centres, weight = first
    width = source.shape[1]
    target = inputs if len(weight) else z1
    for i in range(count):
        point, ball = balls.point[at + i], balls.ball[at + i]
        for c in range(width):
            target[i, c] = source[point, c] - centres[ball, c]
    if len(weight):
        multiply(inputs[:count, :width], weight, z1[:count, : weight.shape[1]], False)


@contracted
def scatter(
    balls: Balls,
    d_first: tuple[ndarray, ...],
    at: int,
    count: int,
    inputs: ndarray,
    d_z1: ndarray,
    task: int,
) -> None:
    """The backward of `gather`.

    Two tasks may work on one scene, so each adds to `d_source` as many scenes further on as its
    number. Tasks take scenes in order, so no two of them meet.
    """
    d_source, d_centres, d_weight = d_first
    _, narrow, width = d_weight.shape
    if narrow:
        multiply(inputs[:count, :narrow].T, d_z1[:count, :width], d_weight[task][:, :width], True)
        return
    points_per_scene = len(d_source) // (balls.scenes + balls.tasks - 1)
    for i in range(count):
        point = balls.point[at + i] + np.int64(task) * points_per_scene
        ball = balls.ball[at + i]
        for c in range(width):
            d_source[point, c] += d_z1[i, c]
            d_centres[ball, c] -= d_z1[i, c]


@exact
def scenes_of_copies(balls: Balls) -> ndarray:
    """Which scene each part of the `d_source` that `scatter` fills belongs to."""
    owners = np.zeros(balls.scenes + balls.tasks - 1, np.int64)
    for task in range(balls.tasks):
        for tile in tiles_of(balls, task):
            scene = balls.tiles[tile] * balls.scenes // (len(balls.starts) - 1)
            owners[scene + task] = scene
    return owners
