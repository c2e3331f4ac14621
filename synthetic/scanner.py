"""Three ways to capture a room: walking through it, from a tripod, and in one depth image."""

import math
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

from .dice import Dice
from .item import HALF, LOSS, YAW, Item, Pose
from .raycast import axes
from .room import Room
from .sensor import Sensor, measure

MOST_POINTS = 50_000
FEWEST_POINTS = 5_000

View = tuple[float, float, float, float, float]  # x, y, z, yaw, pitch


class Scan(NamedTuple):
    xyz: np.ndarray  # (N, 3) float32, in random order
    owners: np.ndarray  # (N,), into the room's items; -1 for points in mid-air
    origin: Pose  # of the scan's frame, in the room
    single_view: bool


def scan(rng: Dice, room: Room) -> Scan:
    capture = rng.weighted({walked: 0.65, single_view: 0.29, tripod: 0.06})
    bulk = np.random.default_rng(rng.getrandbits(64))
    field, dice = bulk.standard_normal((16**3, 4), np.float32), bulk.random(4096)
    parts, owners = placed_parts(room.items)
    _vary(rng, bulk, parts)
    _spoil(rng, bulk, parts, owners, capture is walked)
    while True:
        sensor, views = capture(rng, room)
        xyz, source = measure(parts, np.array(views), sensor, field, dice)
        if len(xyz) >= FEWEST_POINTS:
            break
        capture = walked if capture is tripod else tripod  # the lens was blocked: try another way

    kept = np.arange(len(xyz))
    if capture is walked and rng.chance(0.6):
        # Simplified meshes spend fewer vertices on large flat faces.
        flat = np.sort(parts[:, HALF : HALF + 3])[:, 1] > 0.35
        kept = kept[bulk.random(len(xyz)) < np.where(flat, rng(0.4, 1), 1)[source]]
    # Data sets keep a fixed number of points, so their large rooms are sparse.
    share = rng(0.3, 1) if len(kept) > 20_000 and rng.chance(0.33) else 1
    kept = bulk.permutation(kept)[: int(min(len(kept), MOST_POINTS) * share)]

    if capture is single_view:
        origin, tilt = Pose(*views[0][:4]), rng.about(0.05)
    else:
        turn = rng.pick(rng(0, math.tau), rng.about(0.04))
        origin, tilt = Pose(rng.about(1), rng.about(1), rng.about(0.1), turn), rng.about(0.015)
    lean = rng(0, math.tau)
    rotation = axes(lean, 0.0).T @ axes(lean, tilt) @ axes(origin.yaw, 0.0)
    xyz = xyz.take(kept, axis=0) - np.array(origin[:3], np.float32)
    xyz = xyz @ rotation.T.astype(np.float32)
    if capture is walked:  # tracking drifts, and bends the floor
        wave = np.array([rng.about(0.9), rng.about(0.9)], np.float32)
        xyz[:, 2] += np.float32(0.17 * rng(0, 1) ** 4) * np.sin(xyz[:, :2] @ wave + rng(0, 7))
    return Scan(xyz, np.append(owners, -1)[source[kept]], origin, capture is single_view)


def walked(rng: Dice, room: Room) -> tuple[Sensor, list[View]]:
    """A hand-held depth camera whose frames are fused into one surface."""
    views, targets = [], _targets(room)
    tour = cycle(rng.sample(targets, len(targets)))
    highest = rng.pick(-0.3, -0.1, 0.1, 0.25, 0.45, 0.7)  # few people point it at the ceiling
    hurried = room.area > 14 and rng.chance(0.18)  # past the furniture, with no look at the walls
    for _ in range(int(min(10, 5 + room.area / 8) * rng(0.7, 1.15))):
        x, y, yaw = *_standpoint(rng, room), rng(0, math.tau)
        pitches = rng(-1.15, -0.6), rng(-0.7, highest), rng(-0.35, highest)
        for i, pitch in enumerate(pitches[: 1 if hurried else 3]):
            views.append((x, y, rng(1.2, 1.75), yaw + i * rng(1.6, 2.4), pitch))
        views += [_facing(rng, room, next(tour), rng(0.7, 1.8), tries=3) for _ in range(2)]
    spacing = min(0.052, 0.013 + 0.0048 * room.area**0.5) * rng(0.92, 1.12)
    # Scans stop a little beyond a doorway, and in a large room often well short of a wall.
    short = rng.pick(0, 0, 0, 0.25, 0.7 if room.area > 25 else 0) * (room.area > 12)
    beyond = [math.copysign(rng(0.5, 1.2), side) + side for side in room.bounds]
    sides = [side * rng(0.45, 0.72) if rng.chance(short) else side for side in beyond]
    top = rng.pick(9.0, 9.0, 9.0, rng(1.9, 2.6), rng(1.4, 2.3))
    reach = rng(1.8, 2.6) if hurried else rng(2.6, 4.5)
    sensor = Sensor(88, 72, 0.8, reach, spacing, steepest=rng(6, 16), limits=(*sides, top))
    sensor = sensor._replace(noise=rng(0, 0.0015), drift=rng(0, 0.14) ** 2, flying=rng(0, 0.2) ** 2)
    return sensor._replace(ripple=rng(0.001, 0.01), warp=rng(0, 0.022)), views


def tripod(rng: Dice, room: Room) -> tuple[Sensor, list[View]]:
    """A laser scanner: exact and far-reaching, but with hard shadows and uneven density."""
    views = []
    for _ in rng.times(1, 3):
        x, y, z, yaw = *_standpoint(rng, room), rng(1.0, 1.7), rng(0, math.tau)
        views += [(x, y, z, yaw + i * math.pi / 2, 0.0) for i in range(4)]
        views += [(x, y, z, yaw, side * math.pi / 2) for side in (-1, 1) if rng.chance(0.7)]
    sensor = Sensor(136, 136, 1.02, spacing=rng(0.025, 0.045), steepest=rng(10, 40))
    sensor = sensor._replace(noise=rng(0, 0.03) ** 2, drift=rng(0, 0.12) ** 2)
    return sensor._replace(flying=rng(0, 0.1), ripple=rng(0, 0.003)), views


def single_view(rng: Dice, room: Room) -> tuple[Sensor, list[View]]:
    """One frame of a structured-light or time-of-flight camera, aimed at some furniture."""
    sensor = Sensor(256, 192, rng(0.52, 0.72), rng(5, 8), keep=0.6, steepest=rng(5, 20))
    if rng.chance(0.55):
        sensor = sensor._replace(step=rng(0.0015, 0.0032), noise=rng(0.001, 0.003))
    else:
        sensor = sensor._replace(flying=rng(0, 0.4), noise=rng(0.0005, 0.003))
    view = _facing(rng, room, rng.pick(*_targets(room)), rng(1.6, 4.4), tries=12)
    return sensor._replace(ripple=rng(0.001, 0.01), warp=rng(0, 0.025)), [view]


def _targets(room: Room) -> list[Item]:
    """What a person would aim at: the furniture, and large pieces more often."""
    found = [item for item in room.items if item.label and item.d > 0.3 and item.pose.z < 1]
    return found + [item for item in found if item.w * item.d > 0.7] * 2 or room.items


def _standpoint(rng: Dice, room: Room) -> tuple[float, float]:
    """Free floor or, in a crowded room, a place to hold the camera over the furniture."""
    for attempt in range(200):
        x, y = room.spot(0.2)
        if room.is_free(Pose(x, y, 0.3 if attempt < 12 else 1.1), 0.4, 0.4, 1.0, walkway=True):
            break
    return x, y


def _facing(rng: Dice, room: Room, target: Item, distance: float, tries: int) -> View:
    """A view of an object: from about this far, and with nothing close before the lens."""
    at, options = target.pose, []
    for _ in range(tries):
        x, y = _standpoint(rng, room)
        yaw = math.atan2(x - at.x, at.y - y) + rng.about(0.4)
        clear = room.is_free(Pose(x, y, 1.05, yaw).moved(0, 0.6), 0.6, 1.2, 0.6, walkway=True)
        options.append((abs(math.dist((x, y), at[:2]) - distance) + 1.5 * (not clear), x, y, yaw))
    _, x, y, yaw, z = *min(options), rng(0.85, 1.7)
    pitch = math.atan2(at.z + target.h / 2 - z, math.dist((x, y), at[:2])) + rng.about(0.2)
    return x, y, z, yaw, min(pitch, rng(-0.15, 0.03))


def placed_parts(items: list[Item]) -> tuple[np.ndarray, np.ndarray]:
    """Every part (P, 16) in the room's frame, and its item (P,)."""
    rows = chain.from_iterable(part for item in items for part in item.parts)
    parts = np.fromiter(rows, float).reshape(-1, LOSS + 1)
    owners = np.repeat(np.arange(len(items)), [len(item.parts) for item in items])
    x, y, z, yaw = np.array([item.pose for item in items])[owners].T
    turned = (parts[:, 0] + 1j * parts[:, 1]) * np.exp(1j * yaw)
    parts[:, 0], parts[:, 1] = x + turned.real, y + turned.imag
    parts[:, 2] += z
    parts[:, YAW] += yaw
    return parts, owners


def _vary(rng: Dice, bulk: np.random.Generator, parts: np.ndarray) -> None:
    """Make every small part a little wrong, so that no construction can be learnt by heart."""
    half, amount = parts[:, HALF : HALF + 3], rng(0, 1)
    small = np.abs(half).max(axis=1, keepdims=True) < 0.5
    errors = bulk.uniform(-amount, amount, (2, len(parts), 3)) * small
    half *= 1 + 0.12 * errors[0]
    parts[:, :3] += 0.012 * errors[1]


def _spoil(
    rng: Dice, bulk: np.random.Generator, parts: np.ndarray, owners: np.ndarray, fused: bool
) -> None:
    """Dark and shiny objects scan badly, thin legs vanish, and fusion fattens what is left."""
    half = parts[:, HALF : HALF + 3]
    half[:] = np.maximum(np.abs(half), 0.002)
    dark, shiny = bulk.random((2, owners[-1] + 1))[:, owners]
    middle = np.sort(half)[:, 1]
    parts[:, LOSS] += dark**6 * rng(0, 0.55) * np.where(middle > 0.6, 0.18, 1)
    parts[:, LOSS] += (middle < 0.019) * (shiny + rng(0, 1)) * rng(0.2, 0.7)
    half += rng(0.002, 0.013) if fused else 0.0
