"""The rows of the fused layer: one for each distinct neighbour of each ball, cut into tiles."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .launch import borrowing, exact, share, thread_count
from .products import multiply
from .rows import TILE
from .vectors import LANES, add_to, floats, load, store

Arrays = tuple[ndarray, ...]  # those of a `FirstLayer`, or their gradients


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


@borrowing
def rows_of(balls: Balls, tile: int) -> tuple[int, int]:
    """Where a tile's rows start and stop."""
    return balls.starts[balls.tiles[tile]], balls.starts[balls.tiles[tile + 1]]


@borrowing
def gather_inputs(balls: Balls, first: Arrays, tile: int, inputs: ndarray) -> None:
    """Write a tile of narrow inputs, transposed: each channel is a row of `inputs`."""
    source, centres, _ = first
    at, stop = rows_of(balls, tile)
    points, owners = balls.point[at:stop], balls.ball[at:stop]
    for c in range(source.shape[1]):
        for i in range(stop - at):
            inputs[c, i] = source[points[i], c] - centres[owners[i], c]


@borrowing
def gather(balls: Balls, first: Arrays, tile: int, inputs: ndarray, z1: ndarray) -> None:
    """Write a tile of z1, by way of `inputs` if the first layer has a weight."""
    source, centres, weight = first
    (at, stop), (narrow, width) = rows_of(balls, tile), weight.shape
    if narrow:
        gather_inputs(balls, first, tile, inputs)
        multiply(inputs[:narrow, : stop - at].T, weight, z1, False)
        return
    for i in range(stop - at):
        point, ball = balls.point[at + i], balls.ball[at + i]
        for c in range(0, width, LANES):
            store(z1, i, c, load(source, point, c) - load(centres, ball, c))


@borrowing
def scatter(
    balls: Balls, d_first: Arrays, tile: int, inputs: ndarray, d_z1: ndarray, task: int
) -> None:
    """The backward of `gather`."""
    d_source, d_centres, d_weight = d_first
    (at, stop), (_, narrow, width) = rows_of(balls, tile), d_weight.shape
    if narrow:
        multiply(inputs[:narrow, : stop - at], d_z1[: stop - at, :width], d_weight[task], True)
        return
    shift = point_shift(balls, d_source, tile, task)
    for ball in range(balls.tiles[tile], balls.tiles[tile + 1]):
        for c in range(0, width, LANES):
            d_centre = floats(0)
            for row in range(balls.starts[ball], balls.starts[ball + 1]):
                gradient = load(d_z1, row - at, c)
                add_to(d_source, balls.point[row] + shift, c, gradient)
                d_centre -= gradient
            store(d_centres, ball, c, d_centre)


@borrowing
def point_shift(balls: Balls, d_source: ndarray, tile: int, task: int) -> int:
    """How many rows further on in `d_source` than its points a tile adds their gradients.

    A task may start in the scene where the one before it ends. So `d_source` has a spare scene for
    each task after the real ones, which takes the place of the task's first.
    """
    scene = _scene_of(balls, tile)
    spare = balls.scenes + np.int64(task) if scene == first_scene(balls, task) else scene
    return (spare - scene) * (len(d_source) // (balls.scenes + balls.tasks))


@borrowing
def first_scene(balls: Balls, task: int) -> int:
    return _scene_of(balls, share(len(balls.tiles) - 1, task, balls.tasks)[0])


@borrowing
def _scene_of(balls: Balls, tile: int) -> int:
    return balls.tiles[tile] * balls.scenes // (len(balls.starts) - 1)
