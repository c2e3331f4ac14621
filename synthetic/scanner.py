"""Three ways to capture a room: walking through it, from a tripod, and in one depth image."""

import math
from itertools import cycle
from typing import NamedTuple

import numpy as np

from .depth_image import Processing
from .dice import Dice
from .floor_plan import FloorPlan
from .furnished import FurnishedRoom
from .item import HALF, LOSS, Pose
from .jit import kernel
from .noise import random_field
from .raycast import axes
from .sensor import Sensor, measure

MOST_POINTS = 50_000
FEWEST_POINTS = 5_000

View = tuple[float, float, float, float, float]  # x, y, z, yaw, pitch


class Scan(NamedTuple):
    xyz: np.ndarray  # (N, 3) float32, in random order
    objects: np.ndarray  # (N,), into the room's objects, or -1
    origin: Pose  # of the scan's frame, in the room
    rotation: np.ndarray  # (3, 3), from the room's axes to the scan's, which are slightly tilted
    single_view: bool


def scan(rng: Dice, room: FurnishedRoom) -> Scan:
    is_large = room.plan.area > 60  # such rooms are surveyed more often than photographed
    shares = (0.35, 0.3, 0.35) if is_large else (0.41, 0.55, 0.04)
    capture = rng.weighted(dict(zip((walked, single_view, tripod), shares, strict=True)))
    bulk = np.random.default_rng(rng.getrandbits(64))
    field, dice = random_field(bulk), bulk.random(4096)
    parts = room.parts.copy()
    _vary(rng, bulk, parts)
    _spoil(rng, bulk, parts, room.part_items, capture is walked)
    while True:
        sensor, views = capture(rng, room)
        xyz, source = measure(parts, np.array(views), sensor, field, dice)
        if len(xyz) >= FEWEST_POINTS:
            break
        capture = walked if capture is tripod else tripod  # the lens was blocked: try another way

    if rng.chance(0.03 if capture is single_view else 0.15):
        ghosts = _reflection(rng, xyz, room.plan, capture is single_view)
        xyz, source = (
            np.vstack([xyz, ghosts]),
            np.append(source, np.full(len(ghosts), -1, np.int32)),
        )

    kept = np.arange(len(xyz), dtype=np.int32)
    if capture is walked and rng.chance(0.6):
        # Simplified meshes spend fewer vertices on large flat faces.
        flat = np.sort(parts[:, HALF : HALF + 3])[:, 1] > 0.35
        kept = kept.compress(bulk.random(len(xyz)) < np.where(flat, rng(0.4, 1), 1).take(source))
    _shuffle(kept, bulk.integers(2**32, size=len(kept) * 3 // 2 + 2000, dtype=np.uint32))
    kept = kept[:MOST_POINTS]

    if capture is single_view:
        origin, tilt = Pose(*views[0][:4]), rng.about(0.05)
    else:
        turn = rng.pick(rng(0, math.tau), rng.about(0.04))
        origin, tilt = Pose(rng.about(1), rng.about(1), rng.about(0.1), turn), rng.about(0.015)
    lean = rng(0, math.tau)
    rotation = axes(lean, 0.0).T @ axes(lean, tilt) @ axes(origin.yaw, 0.0)
    xyz = _take_moved(xyz, kept, np.array(origin[:3], np.float32), rotation.astype(np.float32))
    if capture is walked:  # tracking drifts, and bends the floor
        phase = rng.about(0.9) * xyz[:, 0] + rng.about(0.9) * xyz[:, 1]
        xyz[:, 2] += 0.17 * rng(0, 1) ** 4 * np.sin(phase + rng(0, 7))
    objects = np.append(np.int32(-1), room.part_objects).take(source.take(kept) + 1)
    return Scan(xyz, objects, origin, rotation, capture is single_view)


def walked(rng: Dice, room: FurnishedRoom) -> tuple[Sensor, list[View]]:
    """A hand-held depth camera whose frames are fused into one surface."""
    views, plan, targets = [], room.plan, room.targets.tolist()
    tour = cycle(rng.sample(targets, len(targets)))
    highest = rng.pick(-0.3, -0.1, 0.1, 0.25, 0.45, 0.7)  # few people point it at the ceiling
    hurried = plan.area > 14 and rng.chance(0.18)  # past the furniture, with no look at the walls
    for _ in range(int(min(10, 5 + plan.area / 8) * rng(0.7, 1.15))):
        x, y, yaw = *_standpoint(rng, plan), rng(0, math.tau)
        pitches = rng(-1.15, -0.6), rng(-0.7, highest), rng(-0.35, highest)
        for i, pitch in enumerate(pitches[: 1 if hurried else 3]):
            views.append((x, y, rng(1.2, 1.75), yaw + i * rng(1.6, 2.4), pitch))
        views += [_facing(rng, plan, next(tour), rng(0.7, 1.8), tries=3) for _ in range(2)]
    spacing = min(0.052, 0.013 + 0.0048 * plan.area**0.5) * rng(0.92, 1.12)
    # Scans stop a little beyond a doorway, and in a large room often well short of a wall.
    short = rng.pick(0, 0, 0, 0.25, 0.7 if plan.area > 25 else 0) * (plan.area > 12)
    beyond = [math.copysign(rng(0.5, 1.2), side) + side for side in plan.bounds]
    sides = [side * rng(0.45, 0.72) if rng.chance(short) else side for side in beyond]
    top = rng.pick(9.0, 9.0, 9.0, rng(1.9, 2.6), rng(1.4, 2.3))
    reach = rng(1.8, 2.6) if hurried else rng(2.6, 4.5)
    sensor = Sensor(88, 72, 0.8, reach, spacing, steepest=rng(6, 16), limits=(*sides, top))
    sensor = sensor._replace(noise=rng(0, 0.0015), drift=rng(0, 0.14) ** 2, flying=rng(0, 0.2) ** 2)
    rough = rng.pick(1, 1, 1, 1, 1.8)  # as from a phone, or from photographs
    return sensor._replace(ripple=rough * rng(0.001, 0.01), warp=rough * rng(0, 0.022)), views


def tripod(rng: Dice, room: FurnishedRoom) -> tuple[Sensor, list[View]]:
    """A laser scanner: exact and far-reaching, but with hard shadows and uneven density."""
    views = []
    for _ in rng.times(1, 3):
        x, y, z, yaw = *_standpoint(rng, room.plan), rng(1.0, 1.7), rng(0, math.tau)
        views += [(x, y, z, yaw + i * math.pi / 2, 0.0) for i in range(4)]
        views += [(x, y, z, yaw, side * math.pi / 2) for side in (-1, 1) if rng.chance(0.7)]
    sensor = Sensor(136, 136, 1.02, spacing=rng(0.025, 0.045), steepest=rng(10, 40))
    sensor = sensor._replace(noise=rng(0, 0.03) ** 2, drift=rng(0, 0.12) ** 2)
    return sensor._replace(flying=rng(0, 0.1), ripple=rng(0, 0.003)), views


def single_view(rng: Dice, room: FurnishedRoom) -> tuple[Sensor, list[View]]:
    """One frame of a structured-light or time-of-flight camera, aimed at some furniture."""
    half_width = rng.pick(rng(0.52, 0.6), rng(0.52, 0.75))
    sensor = Sensor(192, 144, half_width, rng(5, 9), keep=rng(0.6, 0.9), steepest=rng(5, 20))
    kind = rng.weighted({"in-painted": 5.5, "structured light": 2, "time of flight": 2.5})
    baseline, bands = rng(0.04, 0.1), rng(0, 0.0028)
    if kind == "in-painted":
        processing = Processing(baseline, rng(0.1, 0.7) ** 2, rng(0.04, 0.25), bands)
        sensor = sensor._replace(reach=10.0, steepest=1e6, noise=rng(0, 0.002))
    elif kind == "structured light":
        processing = Processing(baseline, bands=bands)
        sensor = sensor._replace(step=rng(0.0015, 0.0032), noise=rng(0.001, 0.003))
    else:
        processing = Processing(blur=rng.pick(0.0, rng(0.03, 0.15)))
        sensor = sensor._replace(flying=rng(0, 0.4), noise=rng(0.0005, 0.003))
    sensor = sensor._replace(ripple=rng(0.001, 0.012), warp=rng(0, 0.03), processing=processing)

    target = rng.pick(*room.targets.tolist())
    x, y, z, yaw, pitch = _facing(rng, room.plan, target, rng(1.7, 4.4), tries=12)
    if rng.chance(0.55):  # held as for a photograph of the room, which often misses the floor
        z, pitch = rng(1.1, 1.55), rng.triangular(-0.45, 0.05, -0.25)
    return sensor, [(x, y, z, yaw, pitch)]


def _reflection(rng: Dice, xyz: np.ndarray, plan: FloorPlan, floor_only: bool) -> np.ndarray:
    """The ghost (G, 3) of a part of the room, under a polished floor or behind a pane."""
    side = rng.pick(0, 1, 2, 3)
    axis, plane = (2, 0.0) if floor_only or rng.chance(0.3) else (side % 2, plan.bounds[side])
    middle = np.array([*plan.spot(rng), rng(0.8, 1.6)], np.float32)
    middle[axis] = plane
    some = xyz[:: rng.pick(2, 4, 8) * (4 if axis == 2 else 1)]
    ghosts = some[np.square(some - middle).sum(axis=1) < rng(0.7, 1.6) ** 2]
    ghosts[:, axis] = 2 * plane - ghosts[:, axis]
    return ghosts[np.abs(ghosts[:, axis] - plane) > 0.1]


def _standpoint(rng: Dice, plan: FloorPlan) -> tuple[float, float]:
    """Free floor or, in a crowded room, a place to hold the camera over the furniture."""
    for attempt in range(200):
        x, y = plan.spot(rng, 0.2)
        if plan.is_free(Pose(x, y, 0.3 if attempt < 12 else 1.1), 0.4, 0.4, 1.0, walkway=True):
            break
    return x, y


def _facing(rng: Dice, plan: FloorPlan, target: list[float], distance: float, tries: int) -> View:
    """A view of a point: from about this far, and with nothing close before the lens."""
    (east, north, height), options = target, []
    for _ in range(tries):
        x, y = _standpoint(rng, plan)
        yaw = math.atan2(x - east, north - y) + rng.about(0.4)
        clear = plan.is_free(Pose(x, y, 1.05, yaw).moved(0, 0.6), 0.6, 1.2, 0.6, walkway=True)
        penalty = abs(math.hypot(x - east, y - north) - distance) + 1.5 * (not clear)
        options.append((penalty, x, y, yaw))
    _, x, y, yaw, z = *min(options), rng(0.85, 1.7)
    pitch = math.atan2(height - z, math.hypot(x - east, y - north)) + rng.about(0.2)
    return x, y, z, yaw, min(pitch, rng(-0.15, 0.03))


def _vary(rng: Dice, bulk: np.random.Generator, parts: np.ndarray) -> None:
    """Make every small part a little wrong, so that no construction can be learnt by heart."""
    half, amount = parts[:, HALF : HALF + 3], rng(0, 1)
    small = np.abs(half).max(axis=1, keepdims=True) < 0.5
    errors = bulk.uniform(-amount, amount, (2, len(parts), 3)) * small
    half *= 1 + 0.12 * errors[0]
    parts[:, :3] += 0.012 * errors[1]


def _spoil(
    rng: Dice, bulk: np.random.Generator, parts: np.ndarray, part_items: np.ndarray, fused: bool
) -> None:
    """Dark and shiny objects scan badly, thin legs vanish, and fusion fattens what is left."""
    half = parts[:, HALF : HALF + 3]
    half[:] = np.maximum(np.abs(half), 0.002)
    dark, shiny = bulk.random((2, part_items[-1] + 1))[:, part_items]
    middle = np.sort(half)[:, 1]
    parts[:, LOSS] += dark**6 * rng(0, 0.55) * np.where(middle > 0.6, 0.18, 1)
    parts[:, LOSS] += (middle < 0.019) * (shiny + rng(0, 1)) * rng(0.2, 0.7)
    half += rng(0.002, 0.013) if fused else 0.0


@kernel
def _shuffle(rows: np.ndarray, bits: np.ndarray) -> None:
    """Fisher and Yates's shuffle, which gives NumPy's order in a third of its time.

    A draw that is out of range swaps a row with itself, which saves an unpredictable branch.
    On average a row needs under 1.48 draws of 32 random bits.
    """
    last, mask = len(rows) - 1, 2**32 - 1
    for draw in bits:
        while mask >> 1 >= last > 0:
            mask >>= 1
        i, j = np.uint64(last), np.uint64(min(draw & mask, last))
        rows[i], rows[j] = rows[j], rows[i]
        last -= (draw & mask) <= last
        if last <= 0:
            break


@kernel
def _take_moved(
    xyz: np.ndarray, rows: np.ndarray, origin: np.ndarray, rotation: np.ndarray
) -> np.ndarray:
    """`(xyz[rows] - origin) @ rotation.T` in one pass, and without waking BLAS's threads."""
    moved = np.empty((len(rows), 3), np.float32)
    for n in range(len(rows)):
        row = np.uint64(rows[n])
        x, y, z = xyz[row, 0] - origin[0], xyz[row, 1] - origin[1], xyz[row, 2] - origin[2]
        for k in range(3):
            moved[n, k] = rotation[k, 0] * x + rotation[k, 1] * y + rotation[k, 2] * z
    return moved
