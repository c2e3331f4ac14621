"""The rows of the fused layer: every neighbour in every ball, cut into tiles of whole balls."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

LEAST_TILE = 64  # rows


class Table(NamedTuple):
    """What kernels know of the balls. Points and balls are numbered through the batch."""

    point: Tensor  # (R,) of each row, or -1 for a spare row
    rows: int  # a whole number of tiles
    balls: int
    slot_bits: int  # spare rows round a ball's rows up to a power of two


class Balls(NamedTuple):
    table: Table
    ball_rows: int  # of each ball, with the spare ones
    tile: int  # rows
    dtype: torch.dtype  # of the operands of products, and of stored rows


class Rows(NamedTuple):
    """The rows of one tile, (TILE,) each. A spare row names a point and a ball that can be read."""

    number: tl.tensor
    point: tl.tensor
    ball: tl.tensor
    slot: tl.tensor
    live: tl.tensor


def pack_balls(neighbours: Tensor, points_per_scene: int) -> list[Tensor]:
    """The point of each row, for (B, M, S) neighbours."""
    scenes, centres, num_neighbours = neighbours.shape
    ball_rows, tile = _rows_of_ball_and_tile(num_neighbours)
    starts = torch.arange(scenes, dtype=torch.int32, device=neighbours.device).view(-1, 1, 1)
    point = neighbours.add(starts, alpha=points_per_scene).flatten(0, 1)
    spare_balls = -(scenes * centres) % (tile // ball_rows)
    return [pad(point, (0, ball_rows - num_neighbours, 0, spare_balls), value=-1).flatten()]


def unpack_balls(packed: list[Tensor], dtype: torch.dtype = torch.float32) -> Balls:
    neighbours, point = packed
    scenes, centres, num_neighbours = neighbours.shape
    ball_rows, tile = _rows_of_ball_and_tile(num_neighbours)
    table = Table(point, len(point), scenes * centres, ball_rows.bit_length() - 1)
    return Balls(table, ball_rows, tile, dtype)


def _rows_of_ball_and_tile(num_neighbours: int) -> tuple[int, int]:
    ball_rows = triton.next_power_of_2(num_neighbours)
    return ball_rows, max(ball_rows, LEAST_TILE)


@triton.jit
def rows_of(table: Table, tile: tl.tensor, TILE: tl.constexpr) -> Rows:
    number = tile * TILE + tl.arange(0, TILE)
    point = tl.load(table.point + number)
    ball = tl.minimum(number >> table.slot_bits, table.balls - 1)
    slot = number & ((1 << table.slot_bits) - 1)
    return Rows(number, tl.maximum(point, 0), ball, slot, point >= 0)


@triton.jit
def balls_of(table: Table, tile: tl.tensor, BALLS: tl.constexpr) -> tl.tuple:
    """A tile's (BALLS,) balls, and a (1, BALLS) mask of those that exist."""
    ball = tile * BALLS + tl.arange(0, BALLS)
    return ball, ball[None, :] < table.balls
