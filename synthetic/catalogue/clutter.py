"""Things that get no box, and which a detector must learn to pass over."""

import math

from ..dice import Dice
from ..item import (
    BALL,
    BOX,
    BUCKET,
    CUSHION,
    CYLINDER,
    DISC,
    PILLOW,
    ROLL,
    SHADE,
    TUB,
    Item,
    block,
    spread,
)
from .accessories import plant


def pillow(rng: Dice, w: float, lean: float) -> Item:
    z = 0.05 + 0.15 * math.cos(lean)
    item = Item(None, w, 0.3, 0.4)
    return item.add(w, rng(0.12, 0.2), z - 0.21, z + 0.21, PILLOW, pitch=lean, soft=0.012)


def heap(rng: Dice) -> Item:
    """Clothes, a blanket or shoes."""
    item = Item(None, rng(0.25, 0.6), rng(0.2, 0.5), rng(0.07, 0.25))
    return item.add(item.w, item.d, -item.h / 2, item.h, PILLOW, soft=0.035)


def bag(rng: Dice) -> Item:
    item = Item(None, rng(0.28, 0.5), rng(0.18, 0.32), rng(0.25, 0.55))
    shape = rng.pick(PILLOW, BALL, CUSHION)
    return item.add(item.w, item.d, -0.04, item.h, shape, pitch=rng.about(0.5), soft=0.025)


def cartons(rng: Dice) -> Item:
    item, z = Item(None, rng(0.28, 0.65), rng(0.25, 0.5), 0.0), 0.0
    for level in range(rng.pick(1, 1, 2, 3)):
        item.h, scale = z + rng(0.14, 0.38), rng(0.7, 1) if level else 1
        hollow = 0.95 * rng.chance(0.25)
        item.add(item.w * scale, item.d * scale, z, item.h, yaw=rng.about(0.4), hollow=hollow)
        z = item.h
    return item


def suitcase(rng: Dice) -> Item:
    """Or a computer tower, or a speaker."""
    return block(None, rng(0.38, 0.5), rng(0.17, 0.28), rng(0.38, 0.72), rng.pick(BOX, CUSHION))


def basket(rng: Dice) -> Item:
    item = Item(None, rng(0.45, 0.65), rng(0.35, 0.45), rng(0.2, 0.35))
    item.attach(heap(rng), 0, 0, item.h - 0.1)
    return item.add(item.w, item.d, 0, item.h, TUB, hollow=0.9)


def person(rng: Dice) -> Item:
    item = Item(None, 0.55, 0.35, h := rng(1.55, 1.9)).add(0.18, 0.2, h - 0.25, h, BALL)
    item.add(0.5, 0.27, h * 0.45, h - 0.23, PILLOW, soft=0.02)
    return item.add(0.16, 0.18, 0, h * 0.52, CYLINDER, x=0.1, soft=0.015, mirror=True)


def contraption(rng: Dice) -> Item:
    """Parts thrown together, standing in for easels, fans, bicycles and all the rest."""
    item = Item(None, w := rng(0.3, 1.2), d := rng(0.3, 0.6), h := rng(0.4, 1.5))
    for _ in rng.times(3, 8):
        z, x, y = rng.pick(0, rng(0, h * 0.7)), rng(-w, w) / 3, rng(-d, d) / 3
        size = rng.pick((0.04, 0.04), (w * rng(0.3, 0.7), 0.05), (rng(0.1, 0.3), rng(0.1, 0.3)))
        shape = rng.pick(BOX, BALL, CYLINDER)
        item.add(*size, z, rng(z + 0.15, h + 0.05), shape, x=x, y=y, pitch=rng.about(0.7))
    return item


def bicycle(rng: Dice) -> Item:
    item = Item(None, 1.7, 0.5, 1.05)
    item.add(0.68, 0.04, 0, 0.68, DISC, x=0.52, loss=rng(0.3, 0.7), mirror=True)
    item.add(0.7, 0.05, 0.35, 0.8, loss=0.5).add(0.25, 0.14, 0.88, 0.95, PILLOW, x=-0.25)
    return item.add(0.05, 0.05, 0.5, 1.0, x=0.42).add(0.06, 0.5, 0.98, 1.04, x=0.42)


def leaning(rng: Dice) -> Item:
    """A board, ladder, guitar or broom that leans on a wall."""
    item = Item(None, w := rng.triangular(0.06, 0.9, 0.3), 0.3, h := rng(0.6, 1.7))
    shape = rng.pick(BOX, BALL, CUSHION)
    return item.add(w, rng(0.03, 0.14), 0, h, shape, pitch=0.25 / h, loss=rng(0, 0.7) ** 2)


def piano(rng: Dice) -> Item:
    item = Item(None, w := rng(1.4, 1.55), 0.6, h := rng(1.1, 1.3)).add(w, 0.35, 0, h, y=-0.125)
    return litter(rng, item.add(w, 0.25, 0.62, 0.74, y=0.175), h, 8, -0.125, 0.35)


def appliance(rng: Dice) -> Item:
    """A microwave, printer or coffee machine."""
    return block(None, rng(0.22, 0.55), rng(0.25, 0.4), rng(0.2, 0.38), rng.pick(BOX, CUSHION))


def trinket(rng: Dice) -> Item:
    """Something that is left on a table."""
    kind = rng.weighted({"papers": 4, "bottle": 4, "lump": 4, "laptop": 0.7, "plant": 0.25})
    if kind == "papers":
        return block(None, rng(0.18, 0.36), rng(0.14, 0.26), rng(0.1, 0.4) ** 2)
    if kind == "bottle":
        return block(None, w := rng(0.06, 0.14), w, rng(0.08, 0.3), rng.pick(CYLINDER, SHADE))
    if kind == "laptop":
        return block(None, 0.33, 0.23, 0.02).add(0.33, 0.015, 0, 0.23, y=-0.14, pitch=0.3)
    if kind == "plant":
        return plant(rng, rng(0.3, 0.7))
    item = Item(None, rng(0.1, 0.42), rng(0.1, 0.3), rng.triangular(0.05, 0.42, 0.1))
    return item.add(item.w, item.d, 0, item.h, rng.pick(BOX, PILLOW, BUCKET), soft=rng(0, 0.03))


def litter(rng: Dice, host: Item, z: float, density: float, y: float = 0.0, d: float = 0) -> Item:
    """Leave things on a surface: at most `density` to the square metre, and often none."""
    d = d or host.d
    for _ in range(int(max(0, rng(-0.3, 1.4)) * density * host.w * d + rng(0, 0.9))):
        x, offset = rng(-0.4, 0.4) * (host.w - 0.15), rng(-0.4, 0.4) * (d - 0.15)
        host.attach(trinket(rng), x, y + offset, z, rng.pick(0, rng(0, 6.3)))
    return host


def machine(rng: Dice) -> Item:
    """A copier, washing machine or water cooler."""
    item = Item(None, w := rng(0.35, 0.9), d := rng(0.45, 0.7), h := rng(0.85, 1.25))
    item.add(w, d, 0.03, h * 0.75).add(w * 0.8, d * 0.7, h * 0.7, h, y=-0.05)
    item.add(w * 0.7, 0.16, h * 0.25, h * 0.25 + w * 0.6, BALL, y=d / 2)
    return item.add(w * rng(0.6, 1.2), d, h * 0.86, h * 0.96, CUSHION, pitch=rng.about(0.15))


def hanging(rng: Dice) -> Item:
    """Coats or towels on hooks, or a rail full of clothes."""
    item = Item(None, w := rng.triangular(0.3, 1.5, 0.3), rng(0.05, 0.1 + w / 3), rng(0.45, 1.2))
    for x, bay in spread(item.w, 0.35):
        item.add(bay, item.d, rng(0, 0.25), item.h, rng.pick(CUSHION, PILLOW), x=x, soft=0.025)
    return item


def fitting(rng: Dice) -> Item:
    """A dispenser, fuse box or lamp on a wall."""
    return block(None, rng(0.1, 0.35), rng(0.08, 0.2), rng(0.12, 0.42), rng.pick(BOX, CUSHION))


def wall_ornament(rng: Dice) -> Item:
    """A clock, plate, wreath or relief, or an air conditioner or a duct."""
    if rng.chance(0.3):
        return block(None, rng(0.6, 1.2), rng(0.12, 0.3), rng(0.2, 0.45), rng.pick(BOX, ROLL))
    item = Item(None, w := rng(0.2, 0.9), d := rng(0.03, 0.1), h := w * rng.pick(1, rng(0.5, 2)))
    return item.add(w, d, 0, h, DISC, soft=rng(0, 0.02), loss=rng(0, 0.7) ** 2)


def toy(rng: Dice) -> Item:
    """A soft toy, a ball, a doll's house or a crate of bricks."""
    item = Item(None, w := rng(0.2, 0.7), d := w * rng(0.5, 1), h := rng(0.15, 0.75))
    item.add(w, d, 0, h * 0.6, rng.pick(BOX, BALL, PILLOW, TUB), soft=rng(0, 0.03))
    return item.add(w / 2, d / 2, h * 0.4, h, rng.pick(BOX, BALL), x=rng.about(w / 3), soft=0.02)


def sitter(rng: Dice) -> Item:
    """A person on a seat at z = 0, facing +y."""
    item = Item(None, 0.5, 0.7, h := rng(0.78, 0.92)).add(0.18, 0.2, h - 0.24, h, BALL, y=-0.05)
    item.add(0.48, 0.26, 0, h - 0.22, PILLOW, y=-0.08, pitch=rng.about(0.3), soft=0.02)
    item.add(0.16, 0.5, 0, 0.15, CUSHION, x=0.11, y=0.17, mirror=True)
    return item.add(0.12, 0.13, -0.46, 0.1, CYLINDER, x=0.12, y=0.4, mirror=True)


def exercise_machine(rng: Dice) -> Item:
    item = Item(None, w := rng(0.55, 0.85), d := rng(1.0, 1.9), h := rng(1.1, 1.5))
    item.add(w * rng(0.3, 1), d, 0.03, rng(0.12, 0.4)).add(w, 0.3, h - 0.2, h, y=0.2 - d / 2)
    item.add(0.06, 0.08, 0, h - 0.1, x=w / 2, y=0.25 - d / 2, pitch=0.2, mirror=True)
    return item.add(0.05, 0.5, h - 0.4, h - 0.34, x=w / 2, y=0.55 - d / 2, mirror=True)


def wall_shelf(rng: Dice) -> Item:
    item = Item(None, rng(0.5, 1.6), rng(0.18, 0.32), 0.35 * len(levels := rng.times(1, 3)))
    for level in levels:
        litter(rng, item.add(item.w, item.d, level * 0.35, level * 0.35 + 0.03), level * 0.35, 22)
    return item
