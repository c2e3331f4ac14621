"""Cabinets, chests of drawers, shelves, refrigerators and bins."""

from ..dice import Dice
from ..item import BOX, BUCKET, CUSHION, CYLINDER, PILLOW, ROUNDED, TUB, Item, block, spread
from .accessories import lamp, screen
from .clutter import appliance, bag, cartons, heap, litter


def fronts(
    item: Item, w: float, bottom: float, top: float, bay: float, row: float, x: float, y: float
) -> None:
    """Doors or drawers with their handles, each about a bay wide and a row high."""
    for offset, width in spread(w, bay):
        for level, height in spread(top - bottom, row):
            z, at = (bottom + top) / 2 + level, x + offset
            item.add(width - 0.03, 0.03, z - height / 2 + 0.015, z + height / 2 - 0.015, x=at, y=y)
            if height < 0.4:
                item.add(0.12, 0.03, z - 0.015, z + 0.015, x=at, y=y + 0.03)


def carcass(rng: Dice, label: str, w: float, d: float, h: float, foot: float, row: float) -> Item:
    """A closed piece with fronts, on a plinth or, if that would be tall, on legs."""
    flush = rng.chance(0.5 if row < 0.3 else 0.55)  # few scans show the gaps between doors
    item = Item(label, w, d, h).add(w, d - (0 if flush else 0.03), foot, h, y=-0.015)
    if foot > 0.11:
        item.legs(foot, 0.045)
    elif foot:
        item.add(w, d - 0.08, 0, foot, y=-0.04)
    if not flush:
        fronts(item, w, foot, h - 0.02, 0.5 if row > 0.3 else 0.7, row, 0, d / 2 - 0.025)
    return item


def wardrobe(rng: Dice) -> Item:
    """Or a larder, or lockers."""
    w, d, h = rng.triangular(0.4, 2.2, 0.9), rng(0.35, 0.66), rng(1.6, 2.3)
    item = carcass(rng, "cabinet", w, d, h, rng(0, 0.1), rng.pick(0.9, 2.5))
    if rng.chance(0.3):  # a cornice
        item.add(w + 0.08, d + 0.06, h - 0.07, h)
    if h < 2 and rng.chance(0.4):
        item.attach(rng.pick(cartons, bag)(rng), rng.about(w / 3), 0, h)
    return item


def cabinet(rng: Dice) -> Item:
    """A sideboard or a tall cupboard."""
    if rng.chance(0.45):
        return wardrobe(rng)
    w, d, h = rng(0.45, 2.2), rng(0.33, 0.65), rng.triangular(0.5, 1.3, 0.8)
    item = carcass(rng, "cabinet", w, d, h, rng(0, 0.15), 2)
    if item.h < 1 and rng.chance(0.3):  # with open shelves on top
        bottom, item.h, y = item.h, rng(1.6, 2.1), 0.15 - item.d / 2
        shelves(rng, item, 0.3, bottom, 0.3, y)
        item.add(0.03, 0.3, bottom, item.h, x=item.w / 2, y=y, mirror=True)
    elif rng.chance(0.3):
        item.attach(rng.pick(appliance, cartons)(rng), rng.about(item.w / 3), 0, item.h)
    return litter(rng, item, item.h, 7 if item.h < 1.5 else 1)


def file_cabinet(rng: Dice) -> Item:
    w, d = rng.pick((rng(0.37, 0.48), rng(0.5, 0.72)), (rng(0.75, 1.05), 0.48))
    item = carcass(rng, "cabinet", w, d, rng.pick(2, 2, 3, 4) * rng(0.3, 0.36), 0, 0.33)
    return litter(rng, item, item.h, 8)


def media_unit(rng: Dice) -> Item:
    """A television on a low cabinet, or on an open stand, which gets no box."""
    w, d, h = rng(0.9, 2.0), rng(0.38, 0.52), rng(0.4, 0.7)
    if rng.chance(0.65):
        item = carcass(rng, "cabinet", w, d, h, rng(0, 0.18), 1)
    else:
        item = Item(None, w, d, h).add(0.04, d, 0, h, x=w / 2, mirror=True)
        shelves(rng, item, d, 0.05, 0.5)
    item.attach(screen(rng, min(w, rng(0.7, 1.4))), 0, -0.05, h, rng.about(0.2))
    return litter(rng, item, h, 4)


def dresser(rng: Dice) -> Item:
    w, h = rng.pick((rng(0.6, 1.15), rng(0.75, 1.55)), (rng(0.9, 1.85), rng(0.72, 1.15)))
    item = carcass(rng, "dresser", w, d := rng(0.42, 0.62), h, rng(0.02, 0.18), rng(0.19, 0.28))
    item.add(w + rng(0, 0.06), d + rng(0, 0.05), h - 0.03, h + 0.005)
    if w > h and rng.chance(0.3):  # a mirror, whose glass returns nothing
        mirror = block(None, w * 0.7, 0.04, top := rng(0.7, 1.05))
        mirror.add(w * 0.7 - 0.14, 0.04, 0.07, top - 0.07, y=0.01, loss=1)
        item.attach(mirror, 0, 0.02 - d / 2, h)
    elif rng.chance(0.4):
        item.attach(screen(rng, min(w, rng(0.5, 1.3))), rng.about(w / 6), -0.05, h, rng.about(0.3))
    elif rng.chance(0.4):
        item.attach(rng.pick(lamp(rng, rng(0.4, 0.8)), heap(rng)), rng.about(w / 2), -0.05, h)
    return litter(rng, item, h, 12)


def night_stand(rng: Dice) -> Item:
    w, d, h = rng(0.38, 0.86), rng(0.36, 0.58), rng.triangular(0.42, 0.92, 0.68)
    foot = rng.pick(rng(0, 0.16), rng(0, 0.16), h - rng(0.15, 0.25))
    item = carcass(rng, "night_stand", w, d, h, foot, 0.22)
    if rng.chance(0.12):  # a round table, perhaps under a cloth
        item = Item("night_stand", w, w, h).add(w, w, rng.pick(0.05, h - 0.04), h, CYLINDER)
        item.legs(h, 0.035, inset=0.15 * w)
    else:
        item.add(w + 0.03, d + 0.02, h - 0.025, h)
        if foot > 0.2 and rng.chance(0.7):
            item.add(w, d, 0.08, 0.12).add(0.02, d, 0.1, h, x=w / 2, mirror=True)
    if rng.chance(0.65):
        item.attach(lamp(rng, rng(0.3, 0.85)), rng.about(0.15), -0.06, h)
    return litter(rng, item, h, 12)


def shelves(rng: Dice, item: Item, d: float, bottom: float, full: float, y: float = 0.0) -> None:
    """Boards from a height up to the item's top, with runs of books on them."""
    for level, height in spread(item.h - bottom, rng(0.29, 0.42)):
        z = (bottom + item.h - height) / 2 + level
        item.add(item.w, d, z, z + 0.025, y=y)
        for x, bay in spread(item.w - 0.04, max(0.25, item.w / 5)):
            if rng.chance(full):
                top = z + height * rng(0.4, 0.88)
                item.add(bay * rng(0.6, 1), d * rng(0.5, 0.95), z, top, x=x, y=y, soft=0.012)
    item.add(item.w, d, item.h - 0.025, item.h, y=y)


def bookshelf(rng: Dice, w: float = 0.0, h: float = 0.0) -> Item:
    w = w or rng.pick(rng(0.3, 1.0), rng(0.7, 1.2), rng(0.7, 1.3), rng(1.2, 2.2), rng(1.5, 3.4))
    h = h or rng.pick(rng(0.7, 1.5), rng(1.5, 2.1), rng(1.7, 2.3))
    item = Item("bookshelf", w, rng(0.25, 0.48), h)
    bottom = rng(0.6, 0.85) if h > 1.7 and rng.chance(0.15) else rng(0.03, 0.1)  # over cupboards
    item.add(w, item.d, 0, bottom)
    shelves(rng, item, item.d, bottom, rng(0.35, 1.2))
    for x, bay in spread(w, rng.pick(0.4, 0.8, 0.9)):
        item.add(0.025, item.d, 0, item.h, x=x + bay / 2)
    item.add(0.025, item.d, 0, item.h, x=-w / 2)
    if rng.chance(0.8):
        item.add(w, 0.015, 0, item.h, y=-item.d / 2 + 0.01)
    return litter(rng, item, item.h, 8)


def rack(rng: Dice) -> Item:
    """Open shelving for stores, which is no bookshelf."""
    item = Item(None, rng(0.6, 1.3), rng(0.4, 0.6), rng(0.7, 1.9))
    item.legs(item.h, 0.03)
    for level, _ in spread(item.h, 0.5):
        z = item.h / 2 + level + 0.22
        litter(rng, item.add(item.w, item.d, z, z + 0.03), z, 14)
    return item


def refrigerator(rng: Dice, mini: bool = False) -> Item:
    w, d, h = rng(0.55, 0.98), rng(0.6, 0.85), rng(1.4, 1.9)
    if mini:
        w, d, h = rng(0.44, 0.56), rng(0.45, 0.58), rng(0.5, 0.95)
    item = Item("refrigerator", w, d, h).add(w, d - 0.08, 0.02, h, y=-0.04)
    split, shine = h * (0.97 if mini else rng.pick(0.35, 0.68, 0.7)), rng(0, 0.7) ** 2
    for bottom, top in ((0.07, split - 0.01), (split + 0.01, h)):
        item.add(w, 0.1, bottom, top, rng.pick(BOX, ROUNDED), y=d / 2 - 0.05, loss=shine)
    if not mini and rng.chance(0.7):
        item.add(0.04, 0.05, h * 0.42, h * 0.85, x=rng.pick(-0.4, 0, 0.4) * w, y=d / 2 + 0.03)
    if not mini and rng.chance(0.4):  # built in, under a cupboard
        above = carcass(rng, "cabinet", w, deep := rng(0.32, d - 0.1), rng(0.3, 0.55), 0, 2)
        item.attach(above, 0, (deep - d) / 2, h + rng(0.02, 0.1))
        return item
    if rng.chance(0.4):
        item.attach(appliance(rng), 0, -0.05, h)
    return litter(rng, item, h, 7)


def garbagebin(rng: Dice) -> Item:
    h = rng.pick(rng(0.22, 0.4), rng(0.28, 0.45), rng(0.45, 0.7), rng(0.6, 1.0))
    w, shape = 0.12 + h * rng(0.25, 0.65), rng.pick(BUCKET, CYLINDER, TUB, TUB, ROUNDED, BOX)
    d = w if shape in (BUCKET, CYLINDER) else w * rng(0.55, 0.95)
    if rng.chance(0.1 + 0.5 * h):  # with a lid
        return block("garbagebin", w, d, h, shape).add(w, d, h - 0.08, h + rng(0, 0.08), CUSHION)
    item = Item("garbagebin", w, d, h).add(w, d, 0, h, shape, hollow=0.88, soft=rng(0, 0.014))
    if rng.chance(0.5):
        item.add(w * 0.75, d * 0.75, 0.05, h * rng(0.5, 1.1), PILLOW, soft=0.02)
    return item
