"""Lamps, plants, screens and boards."""

from ..dice import Dice
from ..item import BALL, BOX, BUCKET, CYLINDER, PILLOW, SHADE, Item, block


def plant(rng: Dice, h: float = 0.0) -> Item:
    """In a pot, on the floor unless a smaller height is given."""
    h = h or rng(0.6, 1.9)
    item, pot = Item("plant", w := h * rng(0.35, 0.6) + 0.08, w, h), h * rng(0.15, 0.4)
    item.add(w * 0.45, w * 0.45, 0, pot, rng.pick(BUCKET, CYLINDER, BOX)).add(
        0.03, 0.03, 0, h * 0.7
    )
    for _ in rng.times(3, 6):
        x, y, z = rng.about(w / 2), rng.about(w / 2), rng(pot, 0.7 * h)
        item.add(w * 0.6, w * 0.6, z, z + h * 0.3, BALL, x=x, y=y, soft=0.06, loss=0.35)
    return item


def lamp(rng: Dice, h: float = 0.0) -> Item:
    """A floor lamp, or a table lamp if a height is given."""
    w, stem = (0.1 + h * rng(0.25, 0.5), rng(0.03, 0.2)) if h else (rng(0.25, 0.48), 0.035)
    item = Item("lamp", w, w, h := h or rng(1.3, 1.85)).add(w * 0.55, w * 0.55, 0, 0.03, CYLINDER)
    item.add(stem, stem, 0, h - 0.1, PILLOW)
    shade = rng.pick(SHADE, SHADE, CYLINDER, BUCKET if h > 1 else BOX)
    return item.add(w, w, h - w * rng(0.5, 0.85), h, shade, hollow=0.9)


def pendant(rng: Dice, h: float) -> Item:
    """A lamp or chandelier that hangs from z = h. Its cord is no part of it."""
    item = Item("lamp", w := rng(0.3, 0.7), w, top := rng(0.18, 0.42))
    item.attach(block(None, 0.025, 0.025, max(0.01, h - top)), 0, 0, top)
    if rng.chance(0.6):
        return item.add(w, w, 0, top, rng.pick(SHADE, CYLINDER, BALL))
    return item.add(w, w, 0, top, BALL, soft=0.05, loss=0.35)


def screen(rng: Dice, w: float = 0.0) -> Item:
    """A monitor, or a television on its foot. A few are tubes, as deep as they are wide."""
    w, foot = w or rng(0.4, 0.65), rng(0.04, 0.16)
    item = Item("screen", w, 0.2, foot + w * rng(0.56, 0.75 if w < 0.7 else 0.62))
    if w < 0.85 and rng.chance(0.12):
        return item.add(w, 0.2, 0, item.h, y=0.1).add(w * 0.7, 0.25, 0, item.h * 0.8, y=-0.1)
    item.add(w * 0.4, 0.18, 0, 0.02).add(0.06, 0.04, 0, 0.3)
    return item.add(w, rng(0.03, 0.08), foot, item.h, y=0.04, pitch=0.05, loss=rng(0, 0.8) ** 2)


def television(rng: Dice) -> Item:
    """On a bracket."""
    item = Item("screen", w := rng(0.8, 1.6), rng(0.1, 0.24), w * 0.58)
    return item.add(w, 0.06, 0, item.h, y=item.d / 2 - 0.03, pitch=-rng(0, 0.1), loss=rng(0, 0.7))


def board(rng: Dice) -> Item:
    """A whiteboard or blackboard, with its tray."""
    item = block("board", w := rng(1.2, 3.6), rng(0.025, 0.05), rng(0.9, 1.3))
    return item.add(w, 0.08, 0, 0.03, y=0.04)
