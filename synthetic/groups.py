"""Furniture that stands together: a table and its chairs, a bed and its night stands."""

import copy
import math
from collections.abc import Callable
from itertools import product

from .catalogue import accessories, clutter, plumbing, seating, storage, tables
from .dice import Dice
from .item import CUSHION, CYLINDER, SHAPE, Item, Pose, block, resized, sideways, spread
from .room import Room

Maker = Callable[[Dice], Item]


def matching(rng: Dice, make: Maker) -> Maker:
    """A maker of a set: copies of one object, with the odd stranger among them."""
    model = make(rng)
    return lambda rng: make(rng) if model.attached or rng.chance(0.08) else copy.copy(model)


def child_sized(make: Maker, scale: float) -> Maker:
    """A child's furniture is lower than an adult's by more than it is narrower."""
    return lambda rng: resized(make(rng), scale**0.8, scale)


def draw_up(
    rng: Dice, room: Room, table: Item, chair: Item, edge: Pose, untidy: float, tucked: bool = False
) -> None:
    """Put a chair at a table's edge, whose pose faces outwards: tucked in, or pushed back."""
    fits_under = chair.w < 0.66 and table.h > 1.15 * chair.w and table.label != "cabinet"
    out = chair.d * (rng(-0.46, -0.2 if tucked else 0.3) if fits_under else rng(0.5, 0.9))
    turn = rng.about(0.15 if tucked else 0.45)
    if rng.chance(untidy):
        out, turn = rng(0.1, 0.6), rng.pick(rng.about(1.2), rng.about(math.pi))
    # Where it meets another chair under the table, it is pulled out a little.
    poses = (edge.moved(rng.about(0.08), out + pull, 0, math.pi + turn) for pull in (0, 0.2))
    if not any(room.beside(table, chair, x, y, yaw) for x, y, _, yaw in poses):
        return
    if chair.label != "chair" or chair.h < 0.72:
        return
    if rng.chance(untidy / 4):
        coat = Item(None, 0.5, 0.2, 0.6).add(0.5, 0.2, -0.6, 0.04, CUSHION, soft=0.025)
        room.add(coat, chair.pose.moved(0, -chair.d / 2, chair.h))
    if rng.chance(untidy / 4):
        thing = rng.pick(clutter.bag, clutter.heap, clutter.sitter)(rng)
        room.add(thing, chair.pose.moved(0, 0, 0.48))


def seat_around(rng: Dice, room: Room, table: Item, chair: Maker, sides: int = 4) -> None:
    step, filled, tucked = chair(rng).w + rng(0.06, 0.4), rng(0.7, 1.3), rng.chance(0.45)
    untidy = rng(0, 0.15 if tucked else 0.7)
    if table.parts[0][SHAPE : SHAPE + 5] == CYLINDER and table.w == table.d:
        count, start = max(2, round(table.w * rng(3, 4.5))), rng(0, 3)
        edges = [Pose(yaw=start + math.tau * i / count).moved(0, table.w / 2) for i in range(count)]
    else:
        edges = []
        for turns in (0, 2, 1, 3)[:sides]:
            length, across = (table.d, table.w) if turns % 2 else (table.w, table.d)
            side, used = Pose(yaw=turns * math.pi / 2), length - (0.4 if sides > 2 else 0.1)
            edges += [side.moved(x, across / 2) for x, _ in spread(used, step)]
    for edge in edges:
        if rng.chance(filled):
            draw_up(rng, room, table, chair(rng), edge, untidy, tucked)


def dining_set(rng: Dice, room: Room, chair: Maker, longest: float = 2.1) -> None:
    table = tables.dining_table(rng, longest)
    if not room.anywhere(table, by_wall=0.15, gap=0.03, around=0.6):
        return
    seats = high_seats(rng) if table.h > 0.85 else chair
    seat_around(rng, room, table, seats, rng.pick(2, 4, 4))
    if rng.chance(0.2):
        z = rng(1.5, 1.85)
        room.add(accessories.pendant(rng, room.height - z), table.pose.moved(0, 0, z))


def play_table(rng: Dice, room: Room, scale: float) -> None:
    """A low table with children's chairs."""
    table = child_sized(lambda rng: tables.dining_table(rng, rng(1, 2.2)), scale)(rng)
    if room.anywhere(table, by_wall=0.2, gap=0.03, around=0.4):
        seat_around(rng, room, table, matching(rng, child_sized(seating.side_chair, scale)))


def desk_island(rng: Dice, room: Room, make: Maker, chair: Maker) -> None:
    """Desks of one model, pushed together in facing pairs."""
    model, pairs, gap = make(rng), rng.pick(1, 2, 2, 3), rng(0.01, 0.05)
    space = Item(None, pairs * (model.w + gap), 2 * model.d + gap, model.h)
    if not room.in_the_open(space, 0.6):
        return
    for (x, _), turn in product(spread(space.w, model.w + gap), (0, math.pi)):
        desk = bare_copy(model)
        pose = space.pose.moved(x, 0, 0, turn).moved(0, (model.d + gap) / 2)
        room.add(desk, pose)
        _equip(rng, room, desk)
        # The island owns the floor, so it is the island that a chair is drawn up to.
        draw_up(rng, room, space, chair(rng), pose.moved(0, desk.d / 2).seen_from(space.pose), 0.35)


def _equip(rng: Dice, room: Room, desk: Item) -> None:
    """Give a bare desk things of its own."""
    _, y, z, _, half_depth, half_thickness, *_ = desk.parts[0]  # of the main top
    top = z + half_thickness
    for x in rng.pick((), (0,), (0,), (-0.28, 0.28)) if desk.w > 1.1 else ():
        room.add(accessories.screen(rng), desk.pose.moved(x, y + 0.2 - half_depth, top, x))
    room.add(clutter.litter(rng, Item(None, desk.w, 2 * half_depth, 0), top, 9, y), desk.pose)


def bare_copy(model: Item) -> Item:
    item = copy.copy(model)
    item.attached = []
    return item


def loose_chairs(rng: Dice, room: Room, chair: Maker) -> None:
    """Chairs that were left standing about, turned any way."""
    for _ in rng.times(1, 4):
        room.in_the_open(chair(rng))


def high_seats(rng: Dice) -> Maker:
    return matching(rng, rng.pick(seating.stool, seating.stool, seating.bar_chair))


def seat_row(rng: Dice, room: Room, chair: Maker) -> None:
    """Chairs side by side along a wall, which are no sofa."""
    if not room.against_wall(last := chair(rng), gap=rng(0.02, 0.15), corner=0):
        return
    gap = rng(0.01, 0.12)
    for item in (chair(rng) for _ in rng.times(1, 3)):
        if not room.beside(last, item, (last.w + item.w) / 2 + gap, (item.d - last.d) / 2):
            return
        last = item


def bar(rng: Dice, room: Room) -> None:
    table = tables.bar_table(rng)
    if room.anywhere(table, by_wall=0.2, gap=0.02, around=0.6):
        seat_around(rng, room, table, high_seats(rng), sides=1)


def desk_rows(rng: Dice, room: Room, chair: Maker) -> None:
    """Desks of one model side by side, each with its own things, and perhaps with screens."""
    screened = rng(1.1, 1.7) * rng.chance(0.5)
    for desk in in_rows(rng, room, tables.desk, rng(1.1, 1.8), rng(0.02, 0.3)):
        _equip(rng, room, desk)
        if screened:
            room.add(block(None, desk.w, 0.05, screened), desk.pose.moved(0, -desk.d / 2 - 0.03))
        draw_up(rng, room, desk, chair(rng), Pose(rng.about(0.25), desk.d / 2), 0.5)


def workplace(rng: Dice, room: Room, chair: Maker) -> None:
    desk = tables.desk(rng)
    if not room.anywhere(desk, by_wall=0.75, gap=rng(0, 0.1), around=0.5):
        return
    _, y, *_ = desk.parts[0]  # of the main top, which an L-shaped desk has off centre
    if rng.chance(0.88):
        draw_up(rng, room, desk, chair(rng), Pose(rng.about(0.25), desk.d / 2 + 2 * y), 0.55)
    for make in (storage.garbagebin, clutter.suitcase, storage.file_cabinet):
        if rng.chance(0.3):
            item = make(rng)
            reach = desk.w / 2 + (-0.3 if item.h < 0.65 and rng.chance(0.5) else item.w / 2 + 0.03)
            room.beside(desk, item, rng.pick(-1, 1) * reach, (item.d - desk.d) / 2 + 0.05)
    if rng.chance(0.12):  # a cubicle's screen
        room.beside(desk, block(None, 0.05, desk.d, rng(1.1, 1.7)), desk.w / 2 + 0.03, 0)


def _flank(rng: Dice, room: Room, host: Item, make: Maker, chance: float) -> None:
    for side in (-1, 1):
        if rng.chance(chance):
            item = make(rng)
            x, y = side * ((host.w + item.w) / 2 + rng(0.02, 0.2)), (item.d - host.d) / 2
            room.beside(host, item, x, y + rng(0.02, 0.1), rng.about(0.08))


def bins(rng: Dice, room: Room) -> None:
    """One bin by a wall, or a few side by side for recycling."""
    make = matching(rng, storage.garbagebin)
    if room.against_wall(first := make(rng), gap=rng(0.02, 0.15)):
        _flank(rng, room, first, make, 0.25)


def sleeping_place(rng: Dice, room: Room) -> None:
    for bed in (seating.bed(rng) for _ in range(3)):
        if bed.w < 1.2 and rng.chance(0.15):  # a toddler's
            resized(bed, rng(0.7, 0.85), rng(0.65, 0.9))
        narrow, gap = bed.w < 1.2, rng(0.05, 0.15)
        if narrow and rng.chance(0.4):
            bed = sideways(bed, rng.pick(-1, 1))
        if room.against_wall(bed, gap=gap, corner=0.7 if narrow else 0.1) or (
            room.area > 30 and room.in_the_open(bed, 0.6)
        ):
            _flank(rng, room, bed, matching(rng, storage.night_stand), 0.5 if narrow else 0.85)
            if bed.label and rng.chance(0.25):
                room.beside(bed, seating.ottoman(rng), 0, bed.d / 2 + rng(0.36, 0.5))
            return


def sitting_area(rng: Dice, room: Room) -> None:
    sofa, armchair = seating.sofa(rng), matching(rng, seating.armchair)
    if not room.anywhere(sofa, by_wall=0.6, gap=rng(0.02, 0.2), around=0.4):
        return
    low = tables.coffee_table(rng) if rng.chance(0.88) else seating.ottoman(rng)
    y = min(sofa.d, 0.95) - sofa.d / 2 + rng(0.25, 0.55) + low.d / 2
    if rng.chance(0.8) and (sofa.d < 1.1 or sofa.w - low.w > 1.3):
        room.beside(sofa, low, rng.about(0.1), y, rng.about(0.1))
    _flank(rng, room, sofa, rng.pick(tables.end_table, tables.end_table, accessories.lamp), 0.4)
    for side in (-1, 1):
        if rng.chance(0.45):
            x = side * (sofa.w / 2 + rng(0.4, 0.8))
            room.beside(sofa, armchair(rng), x, y + rng(0, 0.5), side * rng(0.7, 2.6))
    if rng.chance(0.04):
        room.add(clutter.sitter(rng), sofa.pose.moved(rng.about(0.5), 0.5 - sofa.d / 2, 0.45))


def kitchen_run(rng: Dice, room: Room, wet: bool) -> bool:
    """Units side by side along a wall, with cupboards above. Says whether any found a place."""
    d, h, side = rng(0.6, 0.66), rng(0.86, 0.94), rng.pick(-1, 1)
    basin = plumbing.sink(rng, w := rng(0.45, 0.85), d - 0.16, 1 + (w > 0.7)) if wet else None
    units = [plumbing.worktop(rng, rng(1.1, 2.9 if wet else 2), d, h, basin, bare=False)]
    if not room.against_wall(units[0], front=0.7, corner=0.7):
        return False
    if rng.chance(0.45):
        units += [plumbing.stove(rng), plumbing.worktop(rng, rng(0.4, 1.2), d, h, None, bare=False)]
    if wet:
        units.append(storage.refrigerator(rng))
    if rng.chance(0.2):
        units.append(storage.wardrobe(rng))
    first, x, above = units[0], units[0].w / 2, rng(1.3, 1.55) if rng.chance(0.8) else 0
    if len(units) > 1 and not room.is_free(first.pose.moved(side * (x + 0.3), 0), 0.5, 0.5, h):
        side = -side
    if rng.chance(0.45):  # turn the corner, under one worktop
        wing = plumbing.worktop(rng, rng(0.6, 1.9), d, h, None, bare=False)
        if room.beside(first, wing, side * (d / 2 - x), (d + wing.w) / 2, -side * math.pi / 2):
            first.attached[0].absorb(wing.attached[0])
            units.insert(0, wing)
    for unit in units:
        if unit not in room.items:
            pose = first.pose.moved(side * (x + unit.w / 2), (unit.d - d) / 2)
            x += unit.w
            if not room.put(unit, pose, 0.6) and not room.against_wall(unit, front=0.6):
                continue
        behind = unit.pose.moved(0, -d / 2 - 0.05, 1.8)
        is_worktop = unit.label == "cabinet" and unit.h == h
        if above and is_worktop and not room.is_free(behind, 0.1, 0.1, 0.1):
            upper = plumbing.wall_cabinet(rng, unit.w * rng.pick(1, 1, rng(0.4, 1)))
            x_upper = side * (unit.w - upper.w) / 2
            room.put(upper, unit.pose.moved(x_upper, (upper.d - d) / 2, above))
    if units[-1] in room.items and rng.chance(0.4):
        _flank(rng, room, units[-1], storage.garbagebin, 0.8)
    return True


def in_rows(rng: Dice, room: Room, make: Maker, aisle: float, gap: float) -> list[Item]:
    """Fill the floor with copies of one object, as far as they fit."""
    model, (west, south, east, north), placed = make(rng), room.zone, []
    middle, jolt = Pose((west + east) / 2, (south + north) / 2), rng(0, 0.3) * gap
    for y, _ in spread(north - south - 1.2, model.d + aisle)[:4]:
        count = min(6, int((east - west - 1.0) / (model.w + gap)))
        for i in range(count):
            item, x = bare_copy(model), (i - (count - 1) / 2) * (model.w + gap)
            if rng.chance(0.9) and room.put(item, middle.moved(x, y, 0, rng.about(jolt))):
                placed.append(item)
    return placed
