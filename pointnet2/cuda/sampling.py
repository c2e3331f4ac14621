"""Farthest point sampling, one program a scene.

Each pick waits for the last, so what counts is the latency of a step. A small cloud stays in
registers. A large one is sorted along a Morton curve into buckets, and registers hold only each
bucket's bounds and farthest point. A pick changes the few buckets that are nearer to it than their
largest gap. Neighbouring buckets belong to different warps, which update them side by side.

Gaps are never negative, so they order like their bits, and a warp reduces int32 in one instruction.
"""

from math import ceil, sqrt

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..reference import FARTHEST
from .geometry import NO_INDEX, join, launch_exact, load_points, squared_distance

MOST_IN_REGISTERS = 8192  # points
WARPS = 16
MOST_SIDE = 128  # one 16-byte load a thread
CURVE_BITS = 10  # along each axis
CODES_PER_PROGRAM = 1024


def sample_farthest(xyz: Tensor, count: int) -> Tensor:
    scenes, size, _ = xyz.shape
    picks = xyz.new_zeros(scenes, count, dtype=torch.int32)
    if size <= MOST_IN_REGISTERS:
        block = max(triton.next_power_of_2(size), 256)
        warps = min(block // 256, WARPS)
        launch_exact(
            _sample_in_registers, scenes, xyz, picks, size, count, FARTHEST, block, warps=warps
        )
        return picks

    # A warp has `side` buckets and updates `side` points at once. Equal shapes get equal layouts,
    # so nothing moves between threads. In the largest clouds a bucket has several such pieces.
    side = min(triton.next_power_of_2(ceil(sqrt(size / WARPS))), MOST_SIDE)
    pieces = triton.cdiv(size, WARPS * side * side)
    # Buckets are dealt to the warps in turn. Spare places repeat a point, which changes nothing.
    places = torch.arange(side * WARPS * pieces * side, device=xyz.device).clamp_(max=size - 1)
    places = places.view(side, WARPS, -1).transpose(0, 1).flatten()
    index = _curve_order(xyz).index_select(1, places)
    points = xyz.mT.gather(2, index[:, None].expand(-1, 3, -1)).contiguous()
    low, high = points.view(scenes, 3, WARPS * side, -1).aminmax(dim=3)
    gaps = torch.full_like(index, FARTHEST, dtype=torch.float32)
    arguments = picks, size, count, points, index.int(), gaps, low, high
    launch_exact(_sample_in_buckets, scenes, xyz, *arguments, WARPS, side, pieces, warps=WARPS)
    return picks


def _curve_order(xyz: Tensor) -> Tensor:
    """Indices (B, N) along the curve. They only speed sampling up: any order is correct."""
    low, high = xyz.aminmax(dim=1, keepdim=True)
    unit = ((xyz - low) / (high - low).amax(dim=2, keepdim=True)).nan_to_num_()
    codes = xyz.new_empty(xyz.shape[:2], dtype=torch.int32)
    programs = triton.cdiv(codes.numel(), CODES_PER_PROGRAM)
    launch_exact(
        _morton_codes, programs, unit, codes, codes.numel(), CURVE_BITS, CODES_PER_PROGRAM, warps=4
    )
    return codes.argsort(dim=1)


@triton.jit
def _morton_codes(
    unit: tl.tensor, codes: tl.tensor, size: tl.tensor, BITS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    code = tl.zeros((BLOCK,), tl.int32)
    for axis in tl.static_range(3):
        cell = (tl.load(unit + 3 * at + axis, at < size, 0) * (2**BITS - 1)).to(tl.int32)
        for bit in tl.static_range(BITS):
            code |= (cell & (1 << bit)) << (2 * bit + axis)
    tl.store(codes + at, code, at < size)


@triton.jit
def _sample_in_registers(
    xyz: tl.tensor,
    picks: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    FARTHEST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    scene = tl.program_id(0).to(tl.int64)
    xyz += scene * size * 3
    index = tl.minimum(tl.arange(0, BLOCK), size - 1)
    points = load_points(xyz + 3 * index, 1)
    gaps = tl.full((BLOCK,), FARTHEST, tl.float32)
    pick = 0
    for step in range(1, count):
        distances = squared_distance(points, load_points(xyz + 3 * pick, 1))
        gaps = tl.where(distances < gaps, distances, gaps)
        _, pick = _farthest(gaps.to(tl.int32, bitcast=True), index, 0)
        tl.store(picks + scene * count + step, pick)


@triton.jit
def _sample_in_buckets(
    xyz: tl.tensor,  # (B, N, 3)
    picks: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    points: tl.tensor,  # (B, 3, WARPS, SIDE, PIECES, SIDE)
    indices: tl.tensor,  # (B, WARPS, SIDE, PIECES, SIDE), and so are the gaps
    gaps: tl.tensor,
    lows: tl.tensor,  # (B, 3, WARPS, SIDE), and so are the highs
    highs: tl.tensor,
    WARPS: tl.constexpr,
    SIDE: tl.constexpr,
    PIECES: tl.constexpr,
) -> None:
    TABLE: tl.constexpr = WARPS * SIDE
    PLACES: tl.constexpr = TABLE * PIECES * SIDE
    scene = tl.program_id(0).to(tl.int64)
    xyz += scene * size * 3
    points += scene * PLACES * 3
    indices += scene * PLACES
    gaps += scene * PLACES

    warp, bucket = tl.arange(0, WARPS)[:, None], tl.arange(0, SIDE)[None, :]
    low = load_points(lows + scene * TABLE * 3 + warp * SIDE + bucket, TABLE)
    high = load_points(highs + scene * TABLE * 3 + warp * SIDE + bucket, TABLE)
    # Each bucket's largest gap and who has it. The first pick visits all but the spare buckets.
    largest = tl.where((bucket * WARPS + warp) * (PIECES * SIDE) < size, NO_INDEX, -1)
    holder = tl.zeros((WARPS, SIDE), tl.int32)

    pick = 0
    for step in range(1, count):
        last = load_points(xyz + 3 * tl.cast(pick, tl.int64), 1)
        # Rounding is monotonic, so no point of a bucket is nearer than this. NaN counts as inside.
        nearest = (
            _outside(last[0], low[0], high[0]),
            _outside(last[1], low[1], high[1]),
            _outside(last[2], low[2], high[2]),
        )
        stale = squared_distance(nearest, (0.0, 0.0, 0.0)).to(tl.int32, bitcast=True) < largest

        for _round in range(tl.max(tl.sum(stale.to(tl.int32), axis=1))):
            chosen = tl.min(tl.where(stale, bucket, SIDE), axis=1)[:, None]
            busy, is_chosen = chosen < SIDE, bucket == chosen
            stale &= ~is_chosen
            largest = tl.where(is_chosen, -1, largest)
            for piece in range(PIECES):
                at = ((warp * SIDE + chosen) * PIECES + piece) * SIDE
                at += tl.arange(0, SIDE)[None, :]
                gap, index = tl.load(gaps + at, busy), tl.load(indices + at, busy)
                distances = squared_distance(load_points(points + at, PLACES, busy), last)
                gap = tl.where(distances < gap, distances, gap)
                tl.store(gaps + at, gap, busy)
                top, who = _farthest(gap.to(tl.int32, bitcast=True), index, 1)
                top, who = top[:, None], who[:, None]
                wins = is_chosen & ((top > largest) | ((top == largest) & (who < holder)))
                largest, holder = tl.where(wins, top, largest), tl.where(wins, who, holder)

        # The next step reads the gaps that this one wrote, and no layout says by which thread.
        tl.debug_barrier()
        warp_top, warp_holder = _farthest(largest, holder, 1)
        pick = tl.min(join(-warp_top, warp_holder)).to(tl.int32)
        tl.store(picks + scene * count + step, pick)


@triton.jit
def _outside(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    distance = tl.maximum(low - value, value - high)
    return tl.where(distance > 0, distance, 0.0)


@triton.jit
def _farthest(gaps: tl.tensor, index: tl.tensor, AXIS: tl.constexpr) -> tl.tuple:
    """The largest gap, and the lowest index that has it."""
    top = tl.max(gaps, AXIS)
    return top, tl.min(tl.where(gaps == tl.expand_dims(top, AXIS), index, NO_INDEX), AXIS)
