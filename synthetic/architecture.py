"""The shell of a room: its plan, walls, doors and windows."""

import math

from .catalogue import clutter, fixtures, openings
from .dice import Dice
from .item import BOX, CYLINDER, PILLOW, Item, Pose, block
from .room import TRIES, Room, Wall

Point = tuple[float, float]


def empty_room(rng: Dice, w: float, d: float, irregular: float, height: float = 0.0) -> Room:
    """A rectangle, each corner of which is by chance notched or cut off, and each side recessed."""
    outline: list[Point] = []
    for side in range(4):
        length, across = (d, w) if side % 2 else (w, d)
        start = Pose(yaw=side * math.pi / 2).moved(-length / 2, -across / 2)
        steps: list[Point] = [(0, 0)]
        if min(w, d) > 2.8 and rng.chance(irregular):
            x, y = rng(0.4, length * 0.36), rng(0.4, across * 0.36)
            steps = [(0, y), (x, 0)] if rng.chance(0.25) else [(0, y), (x, y), (x, 0)]
        if length > 3.4 and rng.chance(irregular * 0.6):
            left, right, y = length * 0.39, length * 0.62, -rng(0.4, 0.9)
            splay = rng.pick(0, 0, 0.15)
            steps += [(left, 0), (left + splay, y), (right - splay, y), (right, 0)]
        outline += [start.moved(x, y)[:2] for x, y in steps]
    lofty = max(w, d) > 6 and rng.chance(0.2)
    room = Room(rng, outline, height or (rng(3, 5) if lofty else rng.triangular(2.3, 3.4, 2.5)))
    for i, end in enumerate(outline):
        _wall(room, outline[i - 1], end, rng(0.1, 0.28))
    return room


def sink_one_side(rng: Dice, room: Room) -> None:
    """Lower a strip of the floor, so that the furniture is not level with the lowest points."""
    _, south, east, north = room.bounds
    room.sunken = w, _ = rng(0.6, 1.8), rng.triangular(0.1, 0.9, 0.15)
    room.reserve(Pose(east - w / 2), w, north - south, 1.0)
    room.add(Item(None, 0, 0, 0), Pose())  # owns the space


def _wall(room: Room, start: Point, end: Point, thickness: float) -> Wall:
    (x0, y0), (x1, y1) = start, end
    pose = Pose((x0 + x1) / 2, (y0 + y1) / 2, 0.0, math.atan2(y1 - y0, x1 - x0))
    room.add_wall(wall := Wall(pose, math.dist(start, end), thickness))
    room.reserve(pose.moved(0, -thickness / 2), wall.length, thickness, room.height)
    room.add(Item(None, 0, 0, 0), pose)  # owns the space until the openings are known
    return wall


def divide(room: Room, start: Point, end: Point) -> None:
    """An inner wall with a doorway. It has two faces, each half as thick as the whole."""
    shift = Pose(yaw=math.atan2(end[1] - start[1], end[0] - start[0])).moved(0, 0.06)
    left, right = ([(x + s * shift.x, y + s * shift.y) for x, y in (start, end)] for s in (1, -1))
    front, back = _wall(room, left[0], left[1], 0.06), _wall(room, right[1], right[0], 0.06)
    x = room.rng(-1, 1) * max(0, front.length / 2 - 0.65)
    back.openings.append((-x - 0.4, -x + 0.4, 0, 2.03))
    front.openings.append((x - 0.4, x + 0.4, 0, 2.03))
    room.reserve(front.pose.moved(x, -0.06), 0.9, 1.6, 2.1, walkway=True)
    swing = room.rng.pick(None, 0, room.rng(1.2, 1.7))
    room.add(openings.door(room.rng, 0.8, 2.03, 0.12, swing), front.pose.moved(x, 0))


def _opening(
    room: Room, w: float, bottom: float, top: float, clear: float
) -> tuple[Wall, Pose] | None:
    """Cut a hole in an outer wall, and keep the space before it clear."""
    for _ in range(TRIES):
        wall, x = room.wall_spot(w + 0.3, corner=0.5 if bottom == 0 else 0.0)
        space = (wall.pose.moved(x, clear / 2, bottom + 0.1), w + 0.2, clear, top - bottom)
        if wall.length > w + 0.3 and wall.thickness > 0.06 and room.is_free(*space):
            room.reserve(*space, walkway=True)
            wall.openings.append((x - w / 2, x + w / 2, bottom, top))
            return wall, wall.pose.moved(x, 0, bottom)
    return None


def add_openings(rng: Dice, room: Room, curtained: float) -> None:
    for _ in rng.times(1, 1 + int(room.area**0.5 / 2.6)):
        add_door(rng, room)
    if room.area > 12 and rng.chance(0.25):
        _add_archway(rng, room)
    for _ in rng.times(0, int(room.area**0.5 / 1.6 + 0.3)):
        _add_window(rng, room, curtained)


def add_door(rng: Dice, room: Room) -> None:
    w = rng(0.6, 1.0) if rng.chance(0.87) else rng(1.2, 1.8)
    h = min(room.height - 0.1, rng.triangular(1.88, 2.4, 2.0))
    swing = rng.weighted({0.0: 5.5, rng(1.2, 1.9): 2.3, rng(0.2, 1.2): 0.7, None: 1.0})
    swing = 0.0 if w > 1 and swing else swing
    if found := _opening(room, w, 0, h, w if swing else 0.6):
        wall, pose = found
        room.add(openings.door(rng, w, h, min(wall.thickness, 0.16), swing), pose)
        if swing != 0:
            _add_far_wall(rng, room, pose)
        if swing == 0 and rng.chance(0.12):
            room.add(clutter.hanging(rng), pose.moved(0, 0.05, 0.75))


def _add_archway(rng: Dice, room: Room) -> None:
    """A gap in a wall that has no frame, and is no door."""
    if found := _opening(room, rng(0.8, 2.4), 0, rng(2.0, room.height), 0.5):
        room.add(Item(None, 0, 0, 0), found[1])  # owns the space
        _add_far_wall(rng, room, found[1])


def _add_far_wall(rng: Dice, room: Room, doorway: Pose) -> None:
    """The other side of a corridor, unless it would stand in the room."""
    beyond, (west, south, east, north) = doorway.moved(0, -rng(1.1, 1.9)), room.bounds
    if not (west < beyond.x < east and south < beyond.y < north):
        room.add(block(None, 4, 0.1, room.height), beyond)


def _add_window(rng: Dice, room: Room, curtained: float) -> None:
    w, top = rng.triangular(0.45, 3.4, 0.9), min(room.height - 0.15, rng(1.8, 2.6))
    sill = rng.weighted({rng(0.65, 1.15): 7, rng(0.05, 0.5): 1.2, top - rng(0.45, 0.9): 2})
    if not (found := _opening(room, w, sill, top, 0.04 if rng.chance(0.6) else 0.5)):
        return
    wall, pose = found
    room.add(openings.window(rng, w, top - sill, wall.thickness), pose)
    if rng.chance(curtained):
        _add_curtains(rng, room, wall, pose, w, rng(top + 0.05, min(room.height, top + 0.5)))
    elif sill > 0.7 and rng.chance(0.5):
        heater = fixtures.radiator(rng)
        room.put(heater, pose.moved(0, heater.d / 2 + 0.02, -sill))


def _add_curtains(rng: Dice, room: Room, wall: Wall, sill: Pose, w: float, rail: float) -> None:
    hem, out = rng.pick(0.03, 0.1, max(0.03, sill.z - rng(0, 0.3))), rng(0.07, 0.22)
    span, middle = w + rng(0.1, 0.7), sill.moved(0, out, hem - sill.z)
    if rng.chance(0.25) and wall.length < 5.5:  # from one end of the wall to the other
        span, middle = wall.length - 0.1, wall.pose.moved(0, out, hem)
    drawn = rng.chance(0.6)
    for side in (0,) if drawn else (-1, 1):
        cloth = openings.curtain(rng, span if drawn else span * rng(0.15, 0.42), rail - hem)
        at = middle.moved(side * (span - cloth.w) / 2, 0)
        if room.is_free(at, cloth.w, 0.1, cloth.h, walkway=True):
            room.reserve(at, cloth.w, cloth.d, cloth.h)
            room.add(cloth, at)


def add_structure(rng: Dice, room: Room) -> None:
    """Pilasters, columns, stub walls, ledges, pipes, stairs and the like. None is furniture."""
    h = room.height
    for _ in range(int(rng(0, 1.8 + room.area / 13))):
        kind = rng.weighted(
            {"pilaster": 5, "stub": 1.5, "ledge": 1.3, "bulkhead": 2, "pipe": 1, "free": 3.5}
        )
        if kind == "pilaster":
            room.against_wall(block(None, rng(0.2, 0.9), rng(0.1, 0.5), h), corner=0.5)
        elif kind == "stub" and room.area > 10:
            room.against_wall(block(None, rng(0.05, 0.15), rng(0.5, 1.5), rng.pick(1.1, 1.6, h)))
        elif kind == "ledge":
            room.against_wall(block(None, rng(1.5, 4), rng(0.08, 0.25), rng(0.2, 1.2)))
        elif kind == "bulkhead":
            room.against_wall(block(None, rng(1.5, 4), rng(0.3, 0.7), h - 2.2), z=2.2, corner=1)
        elif kind == "pipe":
            room.against_wall(block(None, w := rng(0.05, 0.2), w, h, CYLINDER), gap=0.04)
        elif room.area > 15 and rng.chance(0.75):
            make = rng.pick(fixtures.stairs, fixtures.partition, fixtures.railing, fixtures.stage)
            room.anywhere(make(rng), 0.5, 0.0, 0.3)
        elif room.area > 25:
            room.in_the_open(block(None, w := rng(0.25, 0.6), w, h, rng.pick(BOX, CYLINDER)), 0.8)


def close_up(rng: Dice, room: Room) -> None:
    """Build the floor, the ceiling, and the walls around their openings."""
    west, south, east, north = room.bounds
    w, d, h = east - west + 4, north - south + 4, room.height
    strip, drop = room.sunken
    shine = 0.4 * rng(0, 1) ** 12  # dark or polished floors have holes
    shell = Item(None, w, d, h).add(w, d, -1, -drop, loss=shine)
    if drop:
        shell.add(w - 2 - strip, d, -1, 0, x=-1 - strip / 2, loss=shine)
    shell.add(w, d, h, h + 0.1, loss=rng.pick(0, 0, 1))
    if rng.chance(0.05):  # under a roof
        y = north - rng(0, 0.5)
        shell.add(w, 0.1, h - 1.9, h + 1.1, y=y, pitch=rng(0.5, 1.0))
    for _ in rng.times(0, 2):  # rugs
        x, y = room.spot(rng, 0.7)
        shell.add(rng(0.6, 2.6), rng(0.5, 1.8), 0, rng(0.005, 0.035), x=x, y=y)
    for _ in rng.times(0, 2):  # ceiling lights, which are no lamps
        x, y, size = *room.spot(rng, 0.7), rng(0.25, 0.6)
        shell.add(size * rng.pick(1, 2.5), size, h - rng(0.05, 0.2), h, PILLOW, x=x, y=y)
    room.add(shell, Pose())
    skirting = rng.weighted({0: 4, rng(0.07, 0.15): 4, rng(0.8, 1.3): 1})  # or panelling
    for wall in room.walls:
        item, t, left = Item(None, wall.length, wall.thickness, h), wall.thickness, -wall.length / 2
        for start, end, bottom, top in [*sorted(wall.openings), (-left, -left, 0, h)]:
            item.add(start - left, t, -drop, h, x=(left + start) / 2, y=-t / 2)
            if skirting:
                item.add(start - left, 0.03, 0, skirting, x=(left + start) / 2)
            for low, high in ((0, bottom), (top, h)):
                if high > low:
                    item.add(end - start, t, low, high, x=(start + end) / 2, y=-t / 2)
            left = end
        room.add(item, wall.pose)
