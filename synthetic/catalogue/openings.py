"""What is set into a wall or hung on it. Doors and windows have y = 0 at the wall's face."""

import math

from ..dice import Dice
from ..item import BOX, CYLINDER, DISC, Item, spread
from .clutter import litter


def door(rng: Dice, w: float, h: float, thickness: float, swing: float | None) -> Item:
    """A frame and a leaf. As in ScanNet, a bare frame is a door, and so is an open leaf."""
    frame, trim, proud = Item("door", w, thickness, h), rng(0.03, 0.12), rng(0.004, 0.04)
    depth, y = thickness + 2 * proud, -thickness / 2
    frame.add(trim, depth, 0, h, x=(w + trim) / 2 - 0.015, y=y, mirror=True)
    frame.add(w + 2 * trim, depth, h - 0.015, h + trim, y=y)
    if swing is None:
        return frame
    leaf, side = Item("door", w, 0.04, h) if swing else frame, rng.pick(-1, 1)
    y = 0 if swing else -rng.pick(0.025, rng(0.03, thickness), rng(-0.03, thickness))
    leaf.add(w, 0.04, 0.01, h, y=y)
    if rng.chance(0.75):  # a handle
        leaf.add(0.12, rng(0.1, 0.17), 0.98, 1.04, x=-side * (w / 2 - 0.1), y=y)
    if rng.chance(0.2):  # glazed
        leaf.add(w * rng(0.15, 0.7), 0.05, rng(0.3, 1.3), h - 0.2, y=y, loss=1)
    if swing:
        x, y = side * w / 2 * (1 - math.cos(swing)), w / 2 * math.sin(swing) + 0.03
        frame.attach(leaf, x, y, 0, -side * swing)
    return frame


def window(rng: Dice, w: float, h: float, thickness: float) -> Item:
    item, bar, y = Item("window", w, thickness, h), rng(0.04, 0.09), -rng(0.4, 0.9) * thickness
    item.add(
        w, 0.01, 0, h, y=y - 0.02, loss=rng.pick(1, rng(0.6, 1), rng(0, 0.6)), soft=rng(0, 0.2) ** 2
    )
    proud = rng.pick(0.0, rng(0.01, 0.03))
    item.add(0.03, proud - y, 0, h, x=w / 2, y=(y + proud) / 2, mirror=True)
    sill = rng.pick(0.0, rng(0.02, 0.1))
    item.add(w + sill, sill - y, -0.03, 0.012, y=(y + sill) / 2)
    glare = rng(0, 0.9) ** 2  # daylight blinds the sensor to the bars
    for z in (0, h - bar, *rng.pick((), (), (h / 2,), (h * 0.7,))):
        item.add(w, 0.05, z, z + bar, y=y, loss=glare)
    item.add(bar, 0.05, 0, h, x=(bar - w) / 2, y=y, loss=glare)
    for x, bay in spread(w, rng(0.55, 1.8)):
        item.add(bar, 0.05, 0, h, x=x + (bay - bar) / 2, y=y, loss=glare)
    if rng.chance(0.25):
        litter(rng, item, 0, 25, y / 2, 0.16)
    if rng.chance(0.45):  # a blind, which ScanNet nearly always counts as window
        bottom, y = h * rng.pick(0, rng(0, 0.8)), rng(y + 0.04, 0.02)
        item.add(w, 0.02, bottom, h, y=y, soft=rng(0, 0.014), loss=rng(0, 0.45))
    return item


def curtain(rng: Dice, w: float, h: float, label: str = "curtain") -> Item:
    """Cloth in uneven folds: nearly flat when it is stretched, and deep where it is gathered."""
    depth, soft = rng(0.045, 0.17) + (0.07 if w < 0.7 else 0), rng(0.003, 0.018)
    item, x, y = Item(label, w, depth + 0.03, h), -w / 2, 0.0
    fold, rounded = max(w / 40, rng(0.05, 0.2)), rng.chance(0.5)
    sway, phase, ragged = rng(0, 0.04), rng(0, 6), rng(0.01, 0.08)
    while x < w / 2 - 0.02:
        run = min(w / 2 - x, fold * rng(0.6, 1.6))
        rise = -math.copysign(depth / 2 * rng(0.3, 1), y) - y
        length, yaw = math.hypot(run, rise) + 0.02, math.atan2(rise, run)
        thickness, shape = (0.045, CYLINDER) if rounded else (0.01, BOX)
        at, out = x + run / 2, y + rise / 2 + sway * math.sin(2 * x + phase)
        item.add(length, thickness, rng(0, ragged), h, shape, x=at, y=out, yaw=yaw, soft=soft)
        x, y = x + run, y + rise
    return item


def picture(rng: Dice) -> Item:
    w = rng.triangular(0.22, 1.4, 0.45)
    item = Item("picture", w, d := rng(0.015, 0.06), h := min(1.1, max(0.22, w * rng(0.55, 1.4))))
    item.add(w, d * 0.7, 0, h, loss=rng.pick(0, 0, rng(0, 0.5)))
    if rng.chance(0.6):
        item.add(0.04, d, 0, h, x=w / 2, y=0.005, mirror=True)
        item.add(w, d, 0, 0.04, y=0.005).add(w, d, h - 0.04, h, y=0.005)
    return item


def mirror(rng: Dice) -> Item:
    """Its glass returns little or nothing, like a window's, but it stands proud of the wall."""
    item = Item(None, w := rng(0.4, 1.4), d := rng(0.02, 0.06), h := rng(0.6, 1.3))
    shape, frame = rng.pick(BOX, BOX, DISC), rng.pick(0, rng(0.08, 0.2))
    item.add(w, d, 0, h, shape)
    loss, soft = rng(0.6, 1.2), rng(0, 0.2) ** 2
    return item.add(w - frame, d, frame / 2, h - frame / 2, shape, y=0.03, loss=loss, soft=soft)
