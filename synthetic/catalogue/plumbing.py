"""Kitchen and bathroom fixtures. As in ScanNet, a worktop, its sink and its cabinet are three."""

from ..dice import Dice
from ..item import BOWL, BOX, CUSHION, CYLINDER, ROUNDED, TUB, Item, block
from .clutter import appliance, litter
from .openings import curtain
from .storage import carcass, fronts


def sink(rng: Dice, w: float, d: float, bowls: int = 1) -> Item:
    """A basin whose rim is at z = 0."""
    item, depth = Item("sink", w, d, 0.0), rng(0.12, 0.2)
    for x in (0,) if bowls == 1 else (-w / 4, w / 4):
        item.add(w / bowls, d, -depth, 0, x=x, hollow=rng(0.74 if d < 0.44 else 0.84, 0.93))
    return _with_tap(rng, item)


def _with_tap(rng: Dice, item: Item) -> Item:
    top, y = item.h + rng(0.07, 0.2), 0.02 - item.d / 2
    return item.add(0.05, 0.05, item.h, top, y=y).add(0.04, 0.15, top - 0.04, top, y=y + 0.07)


def washbasin(rng: Dice) -> Item:
    """A sink that hangs on the wall or stands on a pedestal."""
    item = Item("sink", w := rng(0.4, 0.75), d := rng(0.34, 0.56), h := rng(0.74, 0.92))
    item.add(w, d, h - rng(0.14, 0.24), h, rng.pick(BOWL, TUB, ROUNDED, BOX), hollow=rng(0.7, 0.86))
    item.add(w * 0.95, 0.11, h - 0.1, h + rng(0, 0.06), y=0.055 - d / 2)
    if rng.chance(0.5):  # the pedestal is part of the sink, and a waste pipe is not
        item.add(rng(0.15, 0.3), rng(0.15, 0.25), 0, h - 0.15, rng.pick(CYLINDER, TUB), y=-0.06)
    else:
        item.attach(block(None, 0.07, 0.07, h - 0.65, CYLINDER), 0, -0.08, 0.45)
    return _with_tap(rng, item)


def worktop(rng: Dice, w: float, d: float, h: float, basin: Item | None, bare: bool) -> Item:
    """Base cabinets under a counter, or a bare counter, with perhaps a sink let into it."""
    base, top = Item("cabinet", w, d, h), Item("counter", w, d, 0.0)
    thickness = rng(0.08, 0.16) if bare else rng(0.03, 0.05)
    if not bare:
        base.add(w, d - 0.1, 0, 0.1, y=-0.05).add(w, d - 0.05, 0.1, h - 0.22, y=-0.025)
        base.add(w, 0.02, 0.1, h - thickness, y=d / 2 - 0.05)
        base.add(0.02, d - 0.05, 0.1, h - thickness, x=w / 2 - 0.01, y=-0.025, mirror=True)
        if rng.chance(0.5):
            fronts(base, w, 0.1, h - 0.05, rng(0.4, 0.6), rng.pick(1, 1, 0.27), 0, d / 2 - 0.04)
    base.attach(top, 0, 0, h)
    if rng.chance(0.6):
        top.add(w, 0.025, 0, rng(0.08, 0.14), y=0.012 - d / 2)
    spans = [(-w / 2, w / 2)]
    if basin:
        x = rng(-1, 1) * max(0, (w - basin.w) / 2 - 0.15)
        base.attach(basin, x, 0, h + 0.006)
        spans = [(-w / 2, x - basin.w / 2), (x + basin.w / 2, w / 2)]
        for side in (-1, 1):
            top.add(basin.w, (d - basin.d) / 2, -thickness, 0, x=x, y=side * (d + basin.d) / 4)
    for left, right in spans:
        top.add(right - left, d, -thickness, 0, x=(left + right) / 2)
        things = litter(rng, Item(None, right - left, d, 0), 0, 12, -0.1, d - 0.2)
        if things.w > 0.7 and d > 0.58 and rng.chance(0.55):
            things.attach(appliance(rng), rng.about(things.w / 3), -0.08)
        top.attach(things, (left + right) / 2, 0)
    return base


def vanity(rng: Dice) -> Item:
    w, d = rng.triangular(0.55, 2.0, 0.75), rng(0.48, 0.58)
    basin = sink(rng, min(w - 0.08, rng(0.42, 0.58)), d - rng(0.1, 0.18))
    item = worktop(rng, w, d, rng(0.78, 0.9), basin, bare=w > 1 and rng.chance(0.4))
    if w < 0.95:  # so small a top is labelled as part of its sink
        basin.absorb(item.attached[0])
    return item


def stove(rng: Dice) -> Item:
    item = block(None, w := rng.pick(0.6, 0.76), 0.65, 0.91).add(
        w, 0.08, 0.9, rng(0.92, 1.2), y=-0.28
    )
    item.add(w, 0.45, 1.58, rng.pick(1.72, 1.98), y=-0.1).add(w * 0.8, 0.04, 0.72, 0.76, y=0.36)
    return litter(rng, item, 0.91, 4)


def wall_cabinet(rng: Dice, w: float) -> Item:
    return carcass(rng, "cabinet", w, rng(0.26, 0.42), rng(0.45, 1.05), 0, 2)


def medicine_cabinet(rng: Dice) -> Item:
    return carcass(rng, "cabinet", rng(0.35, 0.9), rng(0.12, 0.28), rng(0.5, 0.9), 0, 2)


def toilet(rng: Dice) -> Item:
    w, d, seat, tank = rng(0.35, 0.45), rng(0.6, 0.78), rng(0.38, 0.47), rng.chance(0.72)
    item = Item("toilet", w + 0.06, d, rng(0.66, 0.88) if tank else seat)
    y, lid = d / 2 - 0.25, rng.weighted({"down": 4, "up": 3, "none": 2})
    item.add(w, 0.5, seat - 0.24, seat, BOWL, y=y, hollow=0.66)
    item.add(w * 0.6, d * 0.8, 0 if tank else rng.pick(0, 0.15), seat - 0.18, ROUNDED, y=-0.07)
    item.add(w * 0.75, d - 0.45, seat - 0.2, seat, y=-0.225)
    if tank:
        shape = rng.pick(BOX, ROUNDED, TUB)
        item.add(rng(0.38, 0.54), 0.2, seat - 0.03, item.h, shape, y=0.1 - d / 2)
        litter(rng, item, item.h, 8, 0.1 - d / 2, 0.16)
    else:
        item.add(0.06, 0.06, seat, seat + rng(0.05, 0.4), y=0.08 - d / 2)
    if lid == "down":
        item.add(w, 0.48, seat, seat + 0.035, CYLINDER, y=y)
    elif lid == "up" and tank:
        item.add(w, 0.03, seat, seat + 0.42, (1, 0, 1, 0, 1.2), y=0.23 - d / 2, pitch=0.1)
    return item


def bathtub(rng: Dice, w: float) -> Item:
    item = Item("bathtub", w, d := rng(0.68, 0.9), h := rng(0.36, 0.62))
    built_in = rng.chance(0.88)
    item.add(w, d, 0.04, h, BOX if built_in else TUB, hollow=rng(0.8, 0.9))
    if built_in and rng.chance(0.7):
        _screen_off(rng, item, rng(0.12, h))
    return item


def garden_tub(rng: Dice, w: float) -> Item:
    """A wide tub that is let into a deck, which its box includes."""
    item = Item("bathtub", w, d := rng(0.85, 1.4), h := rng(0.42, 0.68))
    item.add(w, d, 0, h, rng.pick(BOX, BOX, ROUNDED), hollow=rng(0.66, 0.86))
    if rng.chance(0.5):  # a tiled splashback
        item.attach(block(None, w, 0.04, rng(0.1, 0.5)), 0, -d / 2, h)
    item.attach(block(None, 0.06, 0.18, 0.15), rng.about(w / 2), d / 2 - 0.1, h)
    return litter(rng, item, h, 10, 0.08 - d / 2, 0.16)


def shower(rng: Dice, w: float) -> Item:
    item = Item(None, w, d := rng(0.75, 0.95), 2.0).add(w, d, 0, 0.12, hollow=0.9)
    _screen_off(rng, item.add(0.06, d, 0, 2.1, x=w / 2 - 0.03, mirror=True), rng(0.1, 0.3))
    return item


def _screen_off(rng: Dice, item: Item, hem: float) -> None:
    top, w = rng(1.8, 2.05), item.w * rng.pick(rng(0.2, 0.5), rng(0.4, 1))
    cloth = curtain(rng, w, top - hem, "showercurtrain")
    item.attach(cloth, rng.pick(-1, 1) * (item.w - w) / 2, item.d / 2 + rng(-0.08, 0.05), hem)
    item.attach(block(None, item.w, 0.03, 0.03, CUSHION), 0, item.d / 2, top)
