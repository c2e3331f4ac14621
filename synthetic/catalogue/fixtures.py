"""Parts of a building that could pass for furniture, and get no box."""

from ..dice import Dice
from ..item import CUSHION, Item, block, spread
from .clutter import litter


def radiator(rng: Dice) -> Item:
    item = Item(None, rng(0.6, 1.9), rng(0.09, 0.26), rng(0.3, 0.75))
    for x, bay in spread(item.w, rng.pick(0.12, 3, 3)):
        item.add(bay - 0.03, item.d, 0.08, item.h, x=x)
    return item


def stairs(rng: Dice) -> Item:
    item = Item(None, 0.27 * len(steps := rng.times(2, 13)), rng(0.8, 1.6), 0.18 * len(steps))
    for step in steps:
        item.add(item.w - 0.27 * step, item.d, 0.18 * step, 0.18 * (step + 1), x=0.135 * step)
    return item


def partition(rng: Dice) -> Item:
    """A screen, a half wall or a board on wheels."""
    item = Item(None, w := rng(0.9, 2.8), d := rng(0.04, 0.15), h := rng(0.9, 1.95))
    return item.add(w, d, rng.pick(0, h * 0.4), h).add(0.05, d, 0, h, x=w / 2, mirror=True)


def railing(rng: Dice) -> Item:
    item = Item(None, w := rng(1.2, 4), 0.06, h := rng(0.85, 1.15)).add(w, 0.06, h - 0.06, h)
    for x, _ in spread(w, rng.pick(0.15, 0.9)):
        item.add(0.03, 0.03, 0, h, x=x)
    return item.add(w, 0.02, rng(0.05, 0.5), rng(0.55, h), loss=rng(0, 0.8))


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
