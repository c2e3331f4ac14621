"""Tables and desks. A desk is worked at from one side, and has drawers, panels or a screen."""

from ..dice import Dice
from ..item import BOX, CYLINDER, ROUNDED, Item, Shape
from .accessories import lamp, plant, screen
from .clutter import appliance, bag, basket, cartons, heap, litter
from .storage import fronts, shelves


def table(rng: Dice, w: float, d: float, h: float, shape: Shape = BOX) -> Item:
    item, under = Item("table", w, d, h), h - rng(0.02, 0.06)
    item.add(w, d, under, h, shape, loss=rng(0.3, 0.9) if rng.chance(0.07) else 0)
    inset = rng(0, 0.1) * d + (0.14 * w if shape is CYLINDER else 0.02) * min(1, d / w * 1.5)
    base = rng.weighted({"legs": 5, "column": 6 if w == d else 0.5, "trestle": 2, "slab": 1})
    if base == "legs":
        item.legs(under, rng(0.025, 0.085), inset, splay=rng.pick(0, 0, 0.12))
        if shape is not CYLINDER and rng.chance(0.5):
            item.add(w - 2 * inset, d - 2 * inset, under - rng(0.04, 0.12), under)
        if h < 0.65 and rng.chance(0.45):
            item.add(w - inset, d - inset, 0.12, 0.15, shape)
    elif base == "column":
        x, stem = w / 4 * (w > 1.4 * d), rng(0.06, 0.3) * d
        item.add(stem, stem, 0, under, CYLINDER, x=x, mirror=x > 0)
        item.add(d * 0.6, d * 0.6, 0, 0.035, rng.pick(BOX, CYLINDER), x=x, mirror=x > 0)
    else:
        x, across = w / 2 - inset - 0.04, d * rng(0.6, 0.95) if base == "slab" else 0.07
        item.add(0.05, across, 0, under, x=x, mirror=True)
        item.add(0.06, d * 0.8, 0, 0.05, x=x, mirror=True)
    if rng.chance(0.12):  # a cloth, or a solid sided table
        item.add(w, d, rng(0, 0.75) * h, h, shape, soft=rng.pick(0, 0.012))
    if rng.chance(0.15):
        middle = rng.pick(plant(rng, rng(0.3, 0.7)), cartons(rng), appliance(rng), heap(rng))
        item.attach(middle, rng.about(w / 3), 0, h)
    return litter(rng, item, h, rng.pick(1, 3, 9))


def dining_table(rng: Dice, longest: float = 2.2) -> Item:
    h = rng(0.7, 0.8) if rng.chance(0.93) else rng(0.88, 1.08)
    if rng.chance(0.6 / longest):
        return table(
            rng, w := rng(0.65, min(1.5, longest)), w, h, rng.pick(BOX, CYLINDER, CYLINDER)
        )
    w, shape = rng(0.5, 1) * longest, rng.weighted({BOX: 8, ROUNDED: 2, CYLINDER: 0.7})
    return table(rng, w, min(w, rng(0.55, 0.95) + 0.13 * w), h, shape)


def bar_table(rng: Dice) -> Item:
    """A long, high top on legs or on a half wall."""
    item = table(rng, w := rng(1.2, 2.8), d := rng(0.4, 0.75), h := rng(0.9, 1.15))
    return item.add(w, d * rng(0.2, 0.6), 0, h - 0.02, y=-d / 5) if rng.chance(0.4) else item


def console(rng: Dice) -> Item:
    """A narrow table that stands by a wall."""
    return table(rng, rng(0.7, 1.8), rng(0.32, 0.6), rng(0.42, 0.85))


def coffee_table(rng: Dice) -> Item:
    d, shape = rng(0.45, 0.8), rng.pick(BOX, BOX, BOX, ROUNDED, CYLINDER)
    return table(rng, rng.pick(d, rng(0.85, 1.4), rng(0.85, 1.4)), d, rng(0.33, 0.52), shape)


def end_table(rng: Dice) -> Item:
    item = table(rng, w := rng(0.38, 0.65), w, rng(0.42, 0.66), rng.pick(BOX, BOX, CYLINDER))
    if rng.chance(0.4):
        item.attach(lamp(rng, rng(0.35, 0.7)), 0, 0, item.h)
    return item


def school_desk(rng: Dice) -> Item:
    """For one pupil or two, with a box or a shelf for books under its top."""
    w, d, h = rng.pick(rng(0.6, 0.9), rng(0.6, 0.9), rng(1, 1.4)), rng(0.45, 0.65), rng(0.68, 0.8)
    item = Item("desk", w, d, h).add(w, d, h - 0.03, h, rng.pick(BOX, ROUNDED))
    item.legs(h - 0.03, rng(0.025, 0.045), inset=0.02)
    item.add(w - 0.08, d - 0.08, h - rng(0.1, 0.18), h - 0.03, y=-0.02)
    return litter(rng, item, h, 6)


def desk(rng: Dice) -> Item:
    w, d, h = rng.triangular(0.75, 2.3, 1.25), rng(0.5, 0.88), rng(0.7, 0.8)
    wing, side = rng(0.6, 1.2) if w > 1.4 and rng.chance(0.25) else 0, rng.pick(-1, 1)
    item, y, under = Item("desk", w, d + wing, h), -wing / 2, h - rng(0.025, 0.05)
    item.add(w, d, under, h, y=y)
    across = rng.pick(d, d, 0.07, 0)
    for offset in (0,) if across else (-0.45 * d, 0.45 * d):
        item.add(0.04, across or 0.04, 0, under, x=w / 2 - 0.03, y=y + offset, mirror=True)
    if across == d or rng.chance(0.25):
        item.add(w, 0.02, rng(0, 0.45), under, y=y - d / 2 + rng(0.02, 0.15))
    for sign in (side, -side)[: rng.pick(0, 1, 1, 1 + (w > 1.4))]:
        x, bottom = sign * (w / 2 - 0.22), rng.pick(0.02, 0.1, 0.35)
        item.add(0.42, d - 0.06, bottom, under, x=x, y=y)
        fronts(item, 0.42, bottom, under, 0.42, 0.22, x, y + d / 2 - 0.03)
    if rng.chance(0.3):  # a pencil drawer or keyboard tray
        item.add(w * 0.6, d * 0.7, under - rng(0.06, 0.12), under, y=y + d * 0.13)
    if wing:
        item.add(0.58, wing, under, h, x=side * (w / 2 - 0.29), y=d / 2)
        item.add(0.55, rng.pick(0.03, 0.4), 0, under, x=side * (w / 2 - 0.29), y=item.d / 2 - 0.2)
    if rng.chance(0.17):  # a hutch
        item.h, back = h + rng(0.45, 1.25), y - d / 2 + 0.14
        shelves(rng, item, 0.28, min(item.h - 0.33, h + 0.55), 0.6, back)
        item.add(0.03, 0.28, h, item.h, x=w / 2, y=back, mirror=True)
    for x in rng.pick((), (), (0,), (0,), (-0.28, 0.28)):
        item.attach(screen(rng), x + rng.about(w / 5), y - d * rng(0.1, 0.3), h, x + rng.about(0.4))
        item.attach(Item(None, 0.44, 0.15, 0.03).add(0.44, 0.15, 0, 0.03), 0, y + d / 4, h)
    if rng.chance(0.35):
        extra = lamp(rng, rng(0.35, 0.55)) if rng.chance(0.5) else appliance(rng)
        item.attach(extra, side * (w / 2 - 0.25), y - 0.1, h)
    for _ in range(rng.pick(0, 0, 1, 2)):  # stowed underneath
        item.attach(rng.pick(bag, basket, heap)(rng), rng.about(w / 2), y, 0, rng.about(1))
    return litter(rng, item, h, rng.pick(8, 16), y, d)
