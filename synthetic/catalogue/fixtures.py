"""Parts of a building that could pass for furniture. Only a radiator gets a box."""

import math

from ..dice import Dice
from ..item import CUSHION, Item, block, spread
from .clutter import litter


def radiator(rng: Dice) -> Item:
    item = Item("radiator", rng(0.5, 2.2), rng(0.09, 0.26), rng(0.35, 0.9))
    for x, bay in spread(item.w, rng.pick(0.12, 3, 3)):
        item.add(bay - 0.03, item.d, 0.08, item.h, x=x)
    return item


def stairs(rng: Dice) -> Item:
    item = Item(None, 0.27 * len(steps := rng.times(2, 13)), rng(0.8, 1.6), 0.18 * len(steps))
    for step in steps:
        item.add(item.w - 0.27 * step, item.d, 0.18 * step, 0.18 * (step + 1), x=0.135 * step)
    return item


def staircase(rng: Dice) -> Item:
    """A flight that climbs along +y to a landing, with its handrails."""
    steps, w, landing = len(rng.times(3, 14)), rng(1.0, 2.6), rng(1.0, 2.2)
    run, rise, solid = 0.28 * steps, 0.17 * steps, rng.chance(0.5)
    item, start = Item(None, w, run + landing, rise + 1), -(run + landing) / 2
    for step in range(steps):
        top = 0.17 * (step + 1)
        item.add(w, 0.3, 0 if solid else top - 0.17, top, y=start + 0.28 * (step + 0.5))
    item.add(w, landing, 0 if solid else rise - 0.2, rise, y=run / 2)
    if rng.chance(0.8):
        rail, slope, y = rise / 2 + 0.95, math.atan2(rise, run), start + run / 2
        length = math.hypot(run, rise)
        item.add(0.05, length, rail - 0.05, rail, x=w / 2, y=y, pitch=slope, mirror=True)
        for step in range(0, steps, rng.pick(1, 3)):
            z, y = 0.17 * step, start + 0.28 * step
            item.add(0.03, 0.03, z, z + 0.95, x=w / 2, y=y, mirror=True)
        item.attach(railing(rng, landing), w / 2, run / 2, rise, math.pi / 2)
        item.attach(railing(rng, w), 0, item.d / 2, rise)
    return item


def gallery(rng: Dice, w: float) -> Item:
    """A strip of an upper floor, with a railing along its edge."""
    item = block(None, w, d := rng(1.2, 3), h := rng(0.2, 0.5))
    item.h += 1.1
    item.attach(railing(rng, w), 0, d / 2 - 0.05, h)
    return item


def stairwell(rng: Dice) -> Item:
    """A hole in the floor, with a parapet or a railing on three sides."""
    item = Item(None, w := rng(1.8, 5), d := rng(0.9, 2), h := rng(0.8, 1.15))
    item.add(w, d, 0, 0.04, loss=rng(0.8, 1.2))
    solid, thickness = rng.chance(0.5), rng(0.06, 0.25)
    for length, x, y, turns in ((w, 0, d / 2, 0), (w, 0, -d / 2, 0), (d, w / 2, 0, 1)):
        side = block(None, length, thickness, h) if solid else railing(rng, length)
        item.attach(side, x, y, 0, turns * math.pi / 2)
    return item


def plinth(rng: Dice) -> Item:
    """A podium, a planter or a built-in bench, as large as a bed or a sofa but hard and bare."""
    item = block(None, w := rng(1.2, 4), d := rng(0.5, 2.4), h := rng(0.3, 0.7))
    if rng.chance(0.5):  # a step up to it
        item.add(w, 0.6, 0, h / 2, y=d / 2)
    return item


def panelling(rng: Dice) -> Item:
    """Mouldings, cable ducts or acoustic panels, which frame no door or window."""
    item, d = Item(None, w := rng(1, 3.5), 0.06, h := rng(0.6, 1.2)), rng(0.02, 0.06)
    for x, bay in spread(w, rng(0.4, 1.2)):
        item.add(rng.pick(0.06, bay - 0.06), d, 0, h, x=x)
    return item.add(w, d, h - 0.06, h)


def partition(rng: Dice) -> Item:
    """A screen, a half wall or a board on wheels."""
    item = Item(None, w := rng(0.9, 2.8), d := rng(0.04, 0.15), h := rng(0.9, 1.95))
    return item.add(w, d, rng.pick(0, h * 0.4), h).add(0.05, d, 0, h, x=w / 2, mirror=True)


def railing(rng: Dice, w: float = 0.0) -> Item:
    """Balusters, rails or a pane, under a handrail."""
    item = Item(None, w := w or rng(1.2, 5), 0.06, h := rng(0.85, 1.15)).add(w, 0.06, h - 0.06, h)
    filling = rng.pick("balusters", "rails", "pane")
    for x, _ in spread(w, max(0.13, w / 30) if filling == "balusters" else rng(0.7, 1.3)):
        item.add(0.035, 0.035, 0, h, x=x)
    if filling == "pane":
        return item.add(w, 0.02, rng(0.05, 0.5), rng(0.55, h), loss=rng(0, 0.8))
    for z, _ in spread(h, rng(0.15, 0.4)) if filling == "rails" else ():
        item.add(w, 0.03, h / 2 + z, h / 2 + z + 0.03)
    return item


def stage(rng: Dice) -> Item:
    """A raised floor, or a landing."""
    return block(None, rng(1.5, 4.5), rng(1.0, 3.0), rng(0.08, 0.36))


def fireplace(rng: Dice) -> Item:
    item = Item(None, w := rng(1.1, 1.8), d := rng(0.2, 0.45), h := rng(1.0, 1.4))
    item.add(w / 4, d, 0, h, x=w * 3 / 8, mirror=True).add(w, d, h * 0.62, h)
    return litter(rng, item.add(w + 0.1, d + 0.08, h - 0.05, h), h, 14)


def closet(rng: Dice) -> Item:
    """A rail of clothes under a shelf, perhaps between two stub walls."""
    item = Item(None, w := rng(0.8, 2.0), 0.6, 2.2).add(w, 0.4, 1.75, 1.78, y=-0.1)
    if rng.chance(0.6):
        item.add(0.08, 0.6, 0, 2.3, x=w / 2 - 0.04, mirror=True)
    for x, bay in spread(w - 0.2, 0.16):
        if rng.chance(0.8):
            item.add(bay, rng(0.4, 0.55), rng(0.5, 1.05), 1.66, CUSHION, x=x, soft=0.025)
    return litter(rng, litter(rng, item, 1.78, 10), 0, 10)
