"""Ball query and nearest neighbours.

A program is one warp, so it never waits at a barrier. It takes a few queries through the cloud in
index order, a block at a time, and picks each block's few hits out one by one.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .geometry import NO_INDEX, join, launch_exact, load_points, squared_distance

QUERIES = tl.constexpr(4)
BLOCK = tl.constexpr(256)
NAN_BITS = tl.constexpr(0x7FC00000)
NO_KEY = tl.constexpr(2**63 - 1)


def query_balls(xyz: Tensor, centres: Tensor, radius: float, num_neighbours: int) -> Tensor:
    neighbours = xyz.new_empty(*centres.shape[:2], num_neighbours, dtype=torch.int32)
    _search(_query_balls, centres, xyz, num_neighbours, neighbours, float(radius * radius))
    return neighbours


def find_nearest(query: Tensor, xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    distances = xyz.new_empty(*query.shape[:2], count)
    indices = torch.empty_like(distances, dtype=torch.int32)
    _search(_find_nearest, query, xyz, count, distances, indices)
    return distances, indices


def _search(kernel: Any, query: Tensor, xyz: Tensor, count: int, *arguments: Any) -> None:
    scenes, queries, _ = query.shape
    programs = scenes * triton.cdiv(queries, QUERIES.value)
    clouds = query, xyz.mT.contiguous(), queries, xyz.shape[1]
    room = max(triton.next_power_of_2(count), 32)
    launch_exact(kernel, programs, *clouds, *arguments, count, room, warps=1)


@triton.jit
def _take_queries(
    query: tl.tensor, planes: tl.tensor, queries: tl.tensor, size: tl.tensor
) -> tl.tuple:
    """This program's queries, (QUERIES, 1): numbers, which exist, points; and their cloud."""
    groups = tl.cdiv(queries, QUERIES)
    scene = (tl.program_id(0) // groups).to(tl.int64)
    at = tl.program_id(0) % groups * QUERIES + tl.arange(0, QUERIES)[:, None]
    number = scene * queries + tl.minimum(at, queries - 1)
    return number, at < queries, load_points(query + 3 * number, 1), planes + scene * size * 3


@triton.jit
def _query_balls(
    centres: tl.tensor,
    planes: tl.tensor,  # (B, 3, N)
    queries: tl.tensor,
    size: tl.tensor,
    neighbours: tl.tensor,
    limit: tl.tensor,
    num_neighbours: tl.tensor,
    ROOM: tl.constexpr,
) -> None:
    ball, exists, centre, cloud = _take_queries(centres, planes, queries, size)
    slot = tl.arange(0, ROOM)[None, :]
    found = tl.zeros((QUERIES, ROOM), tl.int32)
    count = tl.zeros((QUERIES, 1), tl.int32)
    start = 0
    while (start < size) & (tl.min(count) < num_neighbours):
        index = start + tl.arange(0, BLOCK)[None, :]
        distances = squared_distance(centre, load_points(cloud + index, size, index < size))
        hits = tl.where(
            (distances < limit) & (index < size) & (count < num_neighbours), index, NO_INDEX
        )
        hit = tl.min(hits, axis=1)[:, None]
        while tl.min(hit) < NO_INDEX:
            # The first neighbour fills every slot, and each later one only its own.
            takes = (hit < NO_INDEX) & ((slot == count) | (count == 0))
            found = tl.where(takes, hit, found)
            count += (hit < NO_INDEX).to(tl.int32)
            hits = tl.where((hits > hit) & (count < num_neighbours), hits, NO_INDEX)
            hit = tl.min(hits, axis=1)[:, None]
        start += BLOCK
    tl.store(neighbours + ball * num_neighbours + slot, found, exists & (slot < num_neighbours))


@triton.jit
def _find_nearest(
    query: tl.tensor,
    planes: tl.tensor,  # (B, 3, N)
    queries: tl.tensor,
    size: tl.tensor,
    distances: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    ROOM: tl.constexpr,
) -> None:
    """A key is a distance's bits, then its index: no two are equal, and NaN comes last."""
    number, exists, point, cloud = _take_queries(query, planes, queries, size)
    place = tl.arange(0, ROOM)[None, :]
    # The nearest so far, in no order. They start as distinct keys that any point beats.
    kept = tl.where(place < count, join(tl.full((QUERIES, ROOM), NO_INDEX, tl.int32), place), -1)
    worst = tl.max(kept, axis=1)[:, None]
    for start in range(0, size, BLOCK):
        index = start + tl.arange(0, BLOCK)[None, :]
        squared = squared_distance(point, load_points(cloud + index, size, index < size))
        bits = tl.where(squared == squared, squared.to(tl.int32, bitcast=True), NAN_BITS)
        keys = tl.where(index < size, join(bits, index), NO_KEY)
        key = tl.min(keys, axis=1)[:, None]
        while tl.max((key < worst).to(tl.int32)) > 0:
            kept = tl.where(kept == worst, tl.minimum(key, worst), kept)
            keys = tl.where(keys == key, NO_KEY, keys)
            key, worst = tl.min(keys, axis=1)[:, None], tl.max(kept, axis=1)[:, None]

    ranked = kept
    for rank in range(count):
        worst = tl.max(kept, axis=1)[:, None]
        ranked = tl.where(place == count - 1 - rank, worst, ranked)
        kept = tl.where(kept == worst, -1, kept)
    at, wanted = number * count + place, exists & (place < count)
    tl.store(distances + at, (ranked >> 32).to(tl.int32).to(tl.float32, bitcast=True), wanted)
    tl.store(indices + at, ranked.to(tl.int32), wanted)
