"""Kinds of room, and how each is furnished."""

from . import architecture, groups
from .catalogue import accessories, clutter, fixtures, openings, plumbing, seating, storage, tables
from .dice import Dice
from .groups import Maker, child_sized, matching
from .item import Item, block
from .room import Room


def _along_walls(rng: Dice, room: Room, expected: dict[Maker, float]) -> None:
    """Stand furniture against the walls, with so many of each on average in a room of 12 m²."""
    for make, mean in expected.items():
        for _ in range(int(mean * (room.area / 12) ** 0.5 * rng(0.5, 1.5) + rng(0, 1))):
            item = make(rng)
            if not (rng.chance(0.07) and item.w < 1.4 and room.across_a_corner(item)):
                room.against_wall(item, front=0.4, gap=rng(0.01, 0.1))


def _hang(rng: Dice, room: Room, expected: dict[Maker, float]) -> None:
    for make, mean in expected.items():
        for _ in range(int(mean * rng(0, 2) + rng(0, 1))):
            item = make(rng)
            level = rng(1.65, 1.95) if item.label == "cabinet" else rng(1.2, 1.8)
            room.against_wall(item, z=level - item.h / 2, corner=0.3 * (item.d > 0.2))


def _chairs(rng: Dice, office: float) -> Maker:
    if rng.chance(office):
        return matching(rng, seating.office_chair)
    return matching(
        rng, seating.dining_chair if rng.chance(0.15 if office else 0.6) else seating.side_chair
    )


def _cupboard(rng: Dice) -> Item:
    return plumbing.wall_cabinet(rng, rng(0.5, 2))


def _mini_fridge(rng: Dice) -> Item:
    return storage.refrigerator(rng, mini=True)


def bedroom(rng: Dice, room: Room) -> None:
    for _ in range(1 + (room.area > 16 and rng.chance(0.4))):
        groups.sleeping_place(rng, room)
        if rng.chance(0.45):
            groups.workplace(rng, room, _chairs(rng, 0.5))
    if rng.chance(0.12):
        groups.play_table(rng, room, rng(0.6, 0.8))
    _along_walls(rng, room, {storage.dresser: 1.4, storage.wardrobe: 0.35, _chairs(rng, 0): 0.15})
    _along_walls(rng, room, {storage.bookshelf: 0.3, fixtures.closet: 0.2, tables.console: 0.06})
    _along_walls(rng, room, {seating.armchair: 0.25, storage.night_stand: 0.1, _mini_fridge: 0.08})
    _hang(rng, room, {openings.picture: 1.3, clutter.hanging: 0.5, openings.mirror: 0.2})
    _hang(rng, room, {clutter.wall_shelf: 0.25, _cupboard: 0.12, accessories.television: 0.1})


def living_room(rng: Dice, room: Room) -> None:
    for _ in rng.times(1, 1 + int(room.area / 16)):
        groups.sitting_area(rng, room)
    if room.area > 18 and rng.chance(0.6):
        groups.dining_set(rng, room, _chairs(rng, 0))
    _along_walls(rng, room, {storage.media_unit: 0.5, storage.bookshelf: 0.6, storage.cabinet: 0.3})
    _along_walls(rng, room, {storage.dresser: 0.1})
    if rng.chance(0.1):
        groups.seat_row(rng, room, matching(rng, seating.armchair))
    _along_walls(rng, room, {seating.armchair: 0.6, tables.end_table: 0.3, tables.desk: 0.15})
    _along_walls(rng, room, {tables.console: 0.25, fixtures.fireplace: 0.12, clutter.piano: 0.06})
    _hang(rng, room, {openings.picture: 2, accessories.television: 0.25, clutter.wall_shelf: 0.3})


def dining_room(rng: Dice, room: Room) -> None:
    chair = _chairs(rng, 0)
    groups.dining_set(rng, room, chair, rng(1.8, 2.9))
    _along_walls(rng, room, {storage.cabinet: 0.7, chair: 0.6, tables.console: 0.2})
    _along_walls(rng, room, {storage.bookshelf: 0.25, storage.dresser: 0.1, accessories.plant: 0.3})
    _hang(rng, room, {openings.picture: 1.5, openings.mirror: 0.3})


def kitchen(rng: Dice, room: Room) -> None:
    for _ in range(4):
        if groups.kitchen_run(rng, room, wet=True):
            break
    if rng.chance(0.6):
        groups.kitchen_run(rng, room, wet=False)
    if rng.chance(0.35):
        island = plumbing.worktop(rng, rng(1.2, 2.4), rng(0.6, 1), rng(0.9, 1.08), None, False)
        if room.in_the_open(island, 0.7):
            groups.seat_around(rng, room, island, groups.high_seats(rng), sides=1)
    elif rng.chance(0.25):
        groups.bar(rng, room)
    if room.area > 10 and rng.chance(0.8):
        groups.dining_set(rng, room, _chairs(rng, 0), 1.8)
    _along_walls(rng, room, {storage.garbagebin: 0.9, storage.cabinet: 0.2, clutter.machine: 0.15})
    _hang(rng, room, {openings.picture: 0.4, clutter.fitting: 0.6, clutter.wall_shelf: 0.3})


def bathroom(rng: Dice, room: Room) -> None:
    west, south, east, north = room.zone
    span = min(east - west, north - south) - 0.02
    wash = rng.weighted({"bath": 7, "shower": 2, "": 2})
    if wash == "bath" and span > 2.1 and rng.chance(0.5):
        room.against_wall(plumbing.garden_tub(rng, min(span, rng(1.4, 2.2))), corner=1)
    elif wash == "bath":
        room.against_wall(plumbing.bathtub(rng, min(span, rng(1.45, 1.85))), corner=1)
    elif wash:
        room.against_wall(plumbing.shower(rng, rng(0.8, 1.3)), corner=1)
    for _ in range(1 if wash else 1 + int(room.area / 5)):
        toilet = plumbing.toilet(rng)
        if room.against_wall(toilet, front=0.4, gap=0.02, corner=0) and not wash:
            room.beside(toilet, block(None, 0.04, 1.3, 1.9), rng.pick(-0.48, 0.48), 0.32)
        if not (rng.chance(0.6) and room.against_wall(plumbing.vanity(rng), front=0.4)):
            room.against_wall(plumbing.washbasin(rng), front=0.3)
    _along_walls(rng, room, {storage.garbagebin: 0.6, storage.cabinet: 0.1})
    _hang(rng, room, {openings.mirror: 1, clutter.hanging: 1.2, clutter.fitting: 1.5})
    _hang(rng, room, {plumbing.medicine_cabinet: 0.2, openings.picture: 0.15})


def office(rng: Dice, room: Room) -> None:
    chair = _chairs(rng, 0.85)
    if room.area > 22 and rng.chance(0.4):
        groups.desk_rows(rng, room, chair)
    elif room.area > 18 and rng.chance(0.5):
        groups.desk_island(rng, room, tables.desk, chair)
    for _ in rng.times(1 + int(room.area / 14), 1 + int(room.area / 5)):
        groups.workplace(rng, room, chair)
    if rng.chance(0.35):
        groups.dining_set(rng, room, chair, 1.6)
    if rng.chance(0.3):
        groups.loose_chairs(rng, room, chair)
    _along_walls(rng, room, {clutter.cartons: 0.8, storage.rack: 0.15, _mini_fridge: 0.08})
    _along_walls(rng, room, {storage.file_cabinet: 0.9, storage.bookshelf: 0.8, seating.sofa: 0.15})
    _along_walls(rng, room, {storage.cabinet: 0.5, _chairs(rng, 0.3): 1, clutter.machine: 0.2})
    _hang(rng, room, {accessories.board: 0.7, openings.picture: 0.6, clutter.wall_shelf: 0.4})
    _hang(rng, room, {_cupboard: 0.3})


def meeting_room(rng: Dice, room: Room) -> None:
    chair = _chairs(rng, 0.55)
    groups.dining_set(rng, room, chair, rng(1.5, 2.2) + room.area / 14)
    if rng.chance(0.4):
        groups.loose_chairs(rng, room, chair)
    _along_walls(rng, room, {chair: rng.pick(0, 2, 5), storage.cabinet: 0.3})
    _along_walls(rng, room, {tables.dining_table: 0.3, storage.garbagebin: 0.3})
    _hang(rng, room, {accessories.board: 1, accessories.television: 0.5, openings.picture: 0.6})


def classroom(rng: Dice, room: Room) -> None:
    """For adults, or for children, whose rooms are lined with low shelves."""
    scale = rng(0.6, 0.9) if rng.chance(0.5) else 1
    chair = (
        matching(rng, child_sized(seating.side_chair, scale)) if scale < 1 else _chairs(rng, 0.25)
    )
    plan = rng.weighted({"chairs": 1.5, "tables": 3, "desks": 2.5, "islands": 2, "groups": 1.5})
    if plan == "chairs":
        groups.in_rows(rng, room, chair, rng(0.45, 0.8), rng(0.03, 0.3))
    elif plan in ("islands", "groups"):
        for _ in rng.times(2, 4):
            if plan == "groups":
                groups.play_table(rng, room, scale)
            else:
                groups.desk_island(rng, room, child_sized(tables.school_desk, scale), chair)
    else:
        sides = 1 if plan == "desks" else rng.pick(1, 2)
        table = child_sized(tables.school_desk if plan == "desks" else _work_table, scale)
        for placed in groups.in_rows(rng, room, table, 0.4 + 0.6 * sides, rng(0, 0.7)):
            groups.seat_around(rng, room, placed, chair, sides)
    _along_walls(rng, room, {tables.desk: 0.4, storage.cabinet: 0.4, storage.bookshelf: 0.3})
    if scale < 1:
        _along_walls(rng, room, {child_sized(storage.bookshelf, 0.7): 0.8, clutter.toy: 1.5})
    _hang(rng, room, {accessories.board: 1.5, openings.picture: 0.5})


def _work_table(rng: Dice) -> Item:
    return tables.table(rng, rng(1.1, 2.2), rng(0.48, 0.85), rng(0.7, 0.77))


def lounge(rng: Dice, room: Room) -> None:
    """A café, lobby or common room."""
    chair = matching(rng, rng.pick(seating.side_chair, seating.side_chair, seating.armchair))
    for _ in rng.times(1 + int(room.area / 14), 2 + int(room.area / 7)):
        if rng.chance(0.7):
            groups.dining_set(rng, room, chair, rng(0.9, 1.7))
        elif room.in_the_open(low := rng.pick(tables.coffee_table, tables.end_table)(rng), 0.7):
            groups.seat_around(rng, room, low, matching(rng, seating.armchair))
    if rng.chance(0.2):
        groups.bar(rng, room)
    for _ in rng.times(0, 2):
        groups.seat_row(rng, room, chair)
    _along_walls(rng, room, {seating.sofa: 0.7, seating.ottoman: 0.5, chair: 0.5})
    _hang(rng, room, {openings.picture: 1.2, accessories.television: 0.3})


def library(rng: Dice, room: Room) -> None:
    groups.dining_set(rng, room, _chairs(rng, 0.1))
    _along_walls(rng, room, {storage.bookshelf: 3, seating.armchair: 0.5})
    groups.in_rows(rng, room, lambda rng: storage.bookshelf(rng, rng(1.5, 3)), rng(1, 2), 0.9)


def utility_room(rng: Dice, room: Room) -> None:
    if rng.chance(0.5):
        groups.kitchen_run(rng, room, wet=False)
    _along_walls(rng, room, {clutter.machine: 1.3, storage.rack: 1, storage.garbagebin: 1.5})
    _along_walls(rng, room, {storage.cabinet: 0.8, tables.dining_table: 0.4, clutter.cartons: 2})
    _hang(rng, room, {accessories.board: 0.3, clutter.fitting: 1, clutter.hanging: 0.5})


def hall(rng: Dice, room: Room) -> None:
    """A corridor, landing or entrance, with more doors than furniture."""
    for _ in rng.times(1, 4):
        architecture.add_door(rng, room)
    architecture.add_structure(rng, room)
    if room.area > 15 and rng.chance(0.5):
        room.against_wall(rng.pick(fixtures.stairwell, fixtures.staircase)(rng))
    _along_walls(rng, room, {tables.console: 0.15, seating.ottoman: 0.2, storage.cabinet: 0.15})
    _hang(rng, room, {openings.picture: 1.2, accessories.board: 0.4, clutter.hanging: 0.3})


def atrium(rng: Dice, room: Room) -> None:
    """A public hall of two storeys, where nearly all that is large is part of the building."""
    for _ in rng.times(1, 2):
        room.anywhere(fixtures.staircase(rng), by_wall=0.5, gap=0.0, around=0.3)
    for _ in rng.times(0, 2):
        room.against_wall(fixtures.gallery(rng, rng(3, 7)), z=rng(2.3, 3), corner=0.8)
    for _ in rng.times(2, 6):
        make = rng.pick(fixtures.railing, fixtures.stairwell, fixtures.plinth, fixtures.partition)
        room.anywhere(make(rng), by_wall=0.3, gap=0.0, around=0.3)
    if rng.chance(0.5):
        groups.dining_set(rng, room, _chairs(rng, 0.1), 1.6)
    _along_walls(rng, room, {seating.sofa: 0.15, seating.ottoman: 0.3, accessories.plant: 0.3})
    _hang(rng, room, {openings.picture: 1, accessories.board: 0.5, fixtures.panelling: 1})


def showroom(rng: Dice, room: Room) -> None:
    """A furniture shop, where nothing needs a wall."""
    for _ in rng.times(2, 5):
        rng.pick(groups.sleeping_place, groups.sitting_area)(rng, room)
    groups.dining_set(rng, room, _chairs(rng, 0))
    for _ in rng.times(2, 7):
        make = rng.pick(storage.dresser, storage.dresser, storage.bookshelf, seating.armchair)
        room.anywhere(make(rng), by_wall=0.5, gap=0.05, around=0.3)
    _hang(rng, room, {openings.picture: 2})


def flat(rng: Dice, room: Room) -> None:
    """A bathroom, with a bedroom, a kitchen and a living room that may be open to each other."""
    west, south, east, north = room.bounds
    x, y = west + rng(2.2, 3.2), south + rng(1.6, 2.3)
    architecture.divide(room, (x, south), (x, y))
    architecture.divide(room, (west, y), (x - 0.06, y))
    if rng.chance(0.5):
        architecture.divide(room, (x, y), (x, north))
    for furnish, zone in (
        (bathroom, (west, south, x - 0.06, y - 0.06)),
        (bedroom, (west, y, x + 0.3, north)),
        (kitchen, (x, south, east, y + 0.8)),
        (living_room, (x, y + 0.5, east, north)),
    ):
        room.zone = zone
        furnish(rng, room)
    room.zone = room.bounds


# What is left standing about, and how often.
STRAYS: dict[Maker, float] = {
    clutter.bag: 4, clutter.cartons: 4, clutter.heap: 2, clutter.suitcase: 2, clutter.basket: 1,
    accessories.plant: 0.9, accessories.lamp: 0.8, clutter.contraption: 2, clutter.person: 0.3,
    clutter.bicycle: 0.25, clutter.leaning: 1.2, clutter.toy: 1.5, clutter.exercise_machine: 0.15,
    seating.stool: 0.5, seating.ottoman: 0.4, seating.side_chair: 1, storage.garbagebin: 1.3,
}  # fmt: skip

# How often each kind occurs, its shortest and longest side, and the chance of curtains.
KINDS = {
    bedroom: (23, 2.8, 5.8, 0.5),
    living_room: (12, 3.2, 6.8, 0.5),
    dining_room: (7, 3.2, 5.8, 0.45),
    kitchen: (8, 2.5, 5.4, 0.15),
    bathroom: (10, 1.55, 3.7, 0.15),
    office: (13, 2.6, 6.8, 0.15),
    meeting_room: (5, 3.5, 7.0, 0.2),
    classroom: (6, 4.5, 8.0, 0.15),
    lounge: (5, 4.0, 9.0, 0.25),
    hall: (3, 1.5, 9.0, 0.05),
    atrium: (4, 7.0, 12.0, 0.0),
    showroom: (3, 6.0, 9.0, 0.1),
    library: (2, 4.0, 7.5, 0.1),
    utility_room: (2, 2.0, 5.0, 0.0),
    flat: (7, 5.5, 8.0, 0.55),
}


def furnished_room(rng: Dice) -> Room:
    furnish = rng.weighted({kind: row[0] for kind, row in KINDS.items()})
    _, shortest, longest, curtained = KINDS[furnish]
    w, d = rng(shortest, longest), rng(shortest, longest)
    irregular, height = 0.2 * (furnish is not flat), rng(4.5, 7) * (furnish is atrium)
    room = architecture.empty_room(rng, max(w, d, 2.2), min(w, d), irregular, height)
    if room.area > 18 and furnish is not flat and rng.chance(0.16):
        architecture.sink_one_side(rng, room)
    # Plumbing has few places to go, so doors make way for it. Other furniture makes way for them.
    plumbed = furnish in (bathroom, flat)
    if plumbed:
        furnish(rng, room)
    architecture.add_openings(rng, room, curtained)
    if not plumbed:
        furnish(rng, room)
    architecture.add_structure(rng, room)
    if rng.chance(0.45):
        groups.bins(rng, room)
    _hang(rng, room, {clutter.fitting: 0.7, clutter.wall_ornament: 0.6, fixtures.panelling: 0.12})
    _along_walls(rng, room, {fixtures.radiator: 0.08})
    for _ in range(int(rng(0, 1) ** 1.5 * (1 + min(room.area, 50) ** 0.5 * 4.2))):
        item = rng.weighted(STRAYS)(rng)
        if room.area > 8 or item.h < 0.7:
            room.anywhere(item, by_wall=0.75, gap=rng(0, 0.25), around=0.0)
    architecture.close_up(rng, room)
    return room
