"""Chairs, stools, sofas and beds."""

import math

from ..dice import Dice
from ..item import ARCH, BOX, CUSHION, CYLINDER, PILLOW, ROLL, ROUNDED, Item, resized, spread
from .clutter import bag, heap, pillow, toy


def side_chair(rng: Dice) -> Item:
    """A dining, school or stacking chair."""
    w, d, seat = rng(0.4, 0.56), rng(0.42, 0.56), rng(0.42, 0.5)
    seat += rng(0.15, 0.3) if rng.chance(0.04) else 0  # bar height
    chair = Item("chair", w, d, h := seat + rng.triangular(0.26, 0.62, 0.36))
    pad, leg, lean = rng.pick(0.025, rng(0.03, 0.1)), rng(0.018, 0.05), rng(0.03, 0.26)
    chair.add(w, d, seat - pad, seat, rng.pick(BOX, ROUNDED, CUSHION, PILLOW), pitch=rng(0, 0.1))
    base = rng.weighted({"legs": 8, "sled": 1.5, "column": 0.7})
    if base == "column":
        _swivel_base(rng, chair, seat - pad)
    else:
        chair.legs(seat - pad, leg, inset=0.02, splay=rng.pick(0, rng(0, 0.18)))
        if base == "sled" or rng.chance(0.25):
            z = 0 if base == "sled" else rng(0.12, 0.25)
            chair.add(leg, d, z, z + leg, x=(w - leg) / 2, mirror=True)

    y = -d / 2 + 0.02 - lean * (h - seat) / 2
    chair.add(leg, leg, seat, h - 0.03, x=w / 2 - 0.04, y=y, pitch=lean, mirror=True)
    back = rng.weighted({"solid": 4, "raised": 4, "slats": 1.5, "ladder": 1})
    bottom = seat + {"solid": 0, "raised": rng(0.25, 0.55)}.get(back, 0.8) * (h - seat)
    _backrest(rng, chair, w * rng(0.88, 1), pad * 0.7, seat, bottom, lean)
    if back == "slats":
        for x, bay in spread(w * 0.7, rng(0.08, 0.3)):
            chair.add(bay * 0.45, 0.015, seat, h - 0.03, x=x, y=y, pitch=lean)
    elif back == "ladder":
        chair.add(w, 0.02, (seat + h) / 2 - 0.06, (seat + h) / 2 + 0.01, y=y)
    if rng.chance(0.28):
        _armrests(rng, chair, seat, rng.pick((-0.4, 0.4), (0.4,)))
        if rng.chance(0.15):  # a writing tablet
            chair.add(w * 0.7, 0.3, seat + 0.23, seat + 0.26, ROUNDED, x=w * 0.2, y=d / 2)
    return chair


def bar_chair(rng: Dice) -> Item:
    """A high seat, which its back makes a chair and not a stool."""
    return resized(side_chair(rng), rng(0.88, 1), rng(1.15, 1.35))


def dining_chair(rng: Dice) -> Item:
    """With a high back: padded, or a frame round spindles, rungs or a splat."""
    w, d, seat = rng(0.42, 0.56), rng(0.44, 0.56), rng(0.44, 0.51)
    chair, leg = Item("chair", w, d, h := rng(0.88, 1.14)), rng(0.03, 0.055)
    chair.add(w, d, seat - rng(0.04, 0.13), seat, rng.pick(BOX, ROUNDED, CUSHION))
    chair.legs(seat - 0.04, leg, splay=rng.pick(0, rng(0, 0.12)))
    back, lean = rng.weighted({"padded": 3, "spindles": 3, "rungs": 2, "splat": 2}), rng(0.04, 0.2)
    y, top = -d / 2 + 0.03 - lean * (h - seat) / 2, rng.pick(BOX, ARCH)
    if back == "padded":
        bottom = rng.pick(0.05, seat, seat, seat + 0.1)  # a loose cover reaches the floor
        chair.add(w, rng(0.05, 0.11), bottom, h, rng.pick(top, CUSHION), y=y, pitch=lean)
    else:
        chair.add(
            leg, leg, seat, h - rng.about(0.05), x=(w - leg) / 2, y=y, pitch=lean, mirror=True
        )
        rungs = (0.3, 0.62, 1) if back == "rungs" else (0.2, 1)
        for z, high in ((seat + share * (h - seat), rng(0.04, 0.12)) for share in rungs):
            chair.add(w, 0.03, z - high, z, top, y=-d / 2 + 0.03 - lean * (z - seat))
        for x, bay in spread(w * 0.75, {"spindles": rng(0.07, 0.13)}.get(back, 1)):
            if back != "rungs":
                chair.add(bay * rng(0.35, 0.55), 0.02, seat, h - 0.04, x=x, y=y, pitch=lean)
    if rng.chance(0.4):
        chair.add(0.025, d, 0.16, 0.19, x=(w - leg) / 2, mirror=True)
    if rng.chance(0.2):
        _armrests(rng, chair, seat, (0.35,))
    return chair


def office_chair(rng: Dice) -> Item:
    w, d, seat = rng(0.45, 0.58), rng(0.45, 0.56), rng(0.43, 0.56)
    chair = Item("chair", w + 0.06, d + 0.06, seat + rng.triangular(0.33, 0.75, 0.48))
    chair.add(w, d, seat - rng(0.05, 0.12), seat, rng.pick(CUSHION, ROUNDED, PILLOW), y=0.02)
    chair.add(0.2, 0.25, seat - 0.16, seat - 0.05, loss=0.3)
    _swivel_base(rng, chair, seat - 0.05)
    chair.add(0.07, 0.04, seat - 0.1, seat + 0.25, y=-d / 2 - 0.03)
    _backrest(rng, chair, w * rng(0.8, 1), rng(0.03, 0.1), seat, seat + rng(0, 0.15), rng(0, 0.26))
    if chair.h > 1.05 and rng.chance(0.3):  # a headrest
        chair.add(w * 0.55, 0.07, chair.h, chair.h + 0.17, CUSHION, y=-d / 2 - 0.04)
    if rng.chance(0.72):
        _armrests(rng, chair, seat, rng.pick((0.0,), (-0.25, 0.2)))
    return chair


def armchair(rng: Dice) -> Item:
    style = rng.weighted({"upholstered": 5, "tub": 2, "framed": 3})
    if style == "upholstered":
        return _upholstered(rng, "chair", rng(0.65, 1.05), rng(0.68, 0.95))
    w, d, seat = rng(0.56, 0.78), rng(0.56, 0.78), rng(0.39, 0.48)
    chair = Item("chair", w, d, h := rng(0.7, 0.88 if style == "tub" else 1.1))
    bottom = rng(0.05, 0.33)
    if style == "framed":
        chair.legs(seat, rng(0.03, 0.06))
        chair.add(w - 0.06, d, seat - rng(0.08, 0.18), seat, CUSHION)
        _backrest(rng, chair, w - 0.06, rng(0.07, 0.15), seat, seat, rng(0.1, 0.35))
        _armrests(rng, chair, seat, (-0.45, 0.45))
        return chair
    chair.legs(bottom, 0.035, inset=0.08)
    chair.add(w * 0.92, d, bottom, seat, ROUNDED)
    thickness, drop = rng(0.04, 0.13), rng(0, 0.1)
    for angle in (-1.9, -1.27, -0.63, 0, 0.63, 1.27, 1.9):
        x, y = math.sin(angle) * (w - thickness) / 2, -math.cos(angle) * (d - thickness) / 2
        chair.add(w * 0.37, thickness, bottom, h - drop * abs(angle), x=x, y=y, yaw=angle)
    return chair


def _swivel_base(rng: Dice, chair: Item, top: float) -> None:
    chair.add(0.06, 0.06, 0.08, top, CYLINDER)
    radius, start, loss = rng(0.27, 0.34), rng(0, 2), rng(0, 0.6)
    for angle in (start + i * math.tau / 5 for i in range(5)):
        x, y = radius / 2 * math.cos(angle), radius / 2 * math.sin(angle)
        chair.add(radius, 0.045, 0.04, 0.11, x=x, y=y, yaw=angle, loss=loss)


def _backrest(
    rng: Dice, chair: Item, w: float, thickness: float, seat: float, bottom: float, lean: float
) -> None:
    y = -chair.d / 2 + thickness / 2 - lean * ((bottom + chair.h) / 2 - seat) + 0.02
    if rng.chance(0.45):  # curved round the sitter
        bend = rng(0.2, 0.6)
        chair.add(w * 0.4, thickness, bottom, chair.h, y=y, pitch=lean)
        x, y, top = w * 0.33, y + w * 0.16 * bend, chair.h - rng(0, 0.04)
        chair.add(w * 0.36, thickness, bottom, top, x=x, y=y, yaw=bend, pitch=lean, mirror=True)
    else:
        chair.add(w, thickness, bottom, chair.h, rng.pick(BOX, CUSHION, PILLOW), y=y, pitch=lean)


def _armrests(rng: Dice, chair: Item, seat: float, posts: tuple[float, ...]) -> None:
    top, x, d = seat + rng(0.16, 0.25), chair.w / 2, chair.d
    chair.add(rng(0.04, 0.08), d * (posts[-1] + 0.5), top - 0.035, top, x=x, mirror=True)
    for post in posts:
        chair.add(0.03, 0.04, seat - 0.05, top, x=x, y=post * d, mirror=True)


def sofa(rng: Dice) -> Item:
    w, d = rng.triangular(1.25, 2.8, 1.9), rng(0.74, 1.05)
    if rng.chance(0.1):
        return _futon(rng, w, d)
    if w < 1.8 or rng.chance(0.7):
        return _upholstered(rng, "sofa", w, d)
    return _upholstered(rng, "sofa", w + rng(0, 0.8), d, wing=rng(0.5, 1.9))


def _futon(rng: Dice, w: float, d: float) -> Item:
    """Two thin mattresses on an open frame."""
    item, seat = Item("sofa", w, d, rng(0.72, 0.95)), rng(0.36, 0.48)
    item.legs(seat - 0.1, 0.05)
    item.add(w - 0.08, d - 0.1, seat - rng(0.12, 0.22), seat, ROLL, y=0.05, pitch=0.08, soft=0.012)
    item.add(w - 0.08, 0.16, seat - 0.1, item.h, ROLL, y=0.16 - d / 2, pitch=rng(0.15, 0.45))
    if rng.chance(0.6):
        _armrests(rng, item, seat, (-0.45, 0.45))
    for _ in rng.times(0, 3):
        item.attach(pillow(rng, 0.42, rng(0.3, 0.8)), rng(-0.4, 0.4) * w, 0.38 - d / 2, seat)
    return item


def _upholstered(rng: Dice, label: str, w: float, d: float, wing: float = 0.0) -> Item:
    """A padded seat of any width. A wing makes it L-shaped: a chaise, or a corner sofa if long."""
    seat, h, foot = rng(0.36, 0.53), rng(0.62, 1.08), rng.pick(0.02, rng(0.04, 0.22))
    h += rng(0, 0.2) * (label == "chair" and rng.chance(0.3))  # a wing chair or a recliner
    item, y, soft = Item(label, w, d + wing, h), -wing / 2, rng(0.002, 0.02)
    arm = rng(0.07, 0.14 + w * 0.08) if rng.chance(0.86) else 0
    back, lean, padding = rng(0.12, 0.26), rng(0.05, 0.35), rng.pick(CUSHION, CUSHION, ROLL, BOX)
    item.add(0.05, 0.05, 0, foot, x=w / 2 - 0.06, y=y + d / 2 - 0.08, mirror=True)
    item.add(w - 0.02, d - 0.04, foot, seat - 0.1, y=y)
    item.add(w - arm, back, foot, h - rng(0, 0.14), rng.pick(BOX, ROLL), y=y - (d - back) / 2)
    for x, bay in spread(w - 2 * arm, rng.pick(0.6, 0.8, 3)):
        item.add(bay, d - back, seat - 0.17, seat, padding, x=x, y=y + back / 2, soft=soft)
        rest = y - d / 2 + back + 0.02
        item.add(bay, 0.19, seat - 0.05, h, padding, x=x, y=rest, pitch=lean, soft=soft)
    if arm:
        top, shape = min(h, seat + rng(0.1, 0.3)), rng.pick(BOX, CUSHION, ROUNDED)
        item.add(arm, d, foot, top, shape, x=(w - arm) / 2, y=y, soft=soft / 2, mirror=True)
        if rng.chance(0.35):
            x = (w - arm) / 2
            item.add(d, arm + 0.06, top - 0.16, top + 0.02, ROLL, x=x, y=y, yaw=1.571, mirror=True)
    if wing:
        side = rng.pick(-1, 1)
        x = side * (w - d * 0.9) / 2
        item.add(d * 0.9, wing + 0.2, foot, seat, x=x, y=d / 2 - 0.1, soft=soft)
        if wing > 0.9:
            item.add(back + 0.14, d + wing, foot, h, x=side * (w / 2 - 0.16), soft=soft)
            if arm and rng.chance(0.7):
                item.add(d * 0.9, arm, foot, top, shape, x=x, y=(item.d - arm) / 2)
            for _ in rng.times(0, 2):
                cushion, at = pillow(rng, 0.45, rng(0.2, 0.8)), rng(0, item.d / 2 - 0.3)
                item.attach(cushion, side * (w / 2 - 0.45), at, seat, side * math.pi / 2)
    for _ in rng.times(0, int(w * 1.5)):
        x, rest = rng(-0.4, 0.4) * (w - 0.4), y - d / 2 + back + 0.2
        item.attach(pillow(rng, rng(0.35, 0.5), rng(0.2, 0.8)), x, rest, seat, rng.about(0.7))
    if rng.chance(0.15):  # a throw over the back
        x, rest = rng.about(w / 3), y - d / 2 + 0.2
        item.add(w * 0.4, 0.42, seat, h + 0.03, CUSHION, x=x, y=rest, soft=0.025)
    for _ in range(rng.pick(0, 0, 0, 1, 2)):
        item.attach(
            rng.pick(heap, heap, bag)(rng), rng(-0.3, 0.3) * w, y + 0.1, seat - 0.03, rng(0, 3)
        )
    return item


def bed(rng: Dice) -> Item:
    w, d = rng.pick(0.95, 1.0, 1.4, 1.55, 1.6, 1.9) + rng.about(0.1), rng(1.92, 2.2)
    top = rng.triangular(0.26, 0.9, 0.6)
    head = top + rng.triangular(0.1, 1.3, 0.35) if rng.chance(0.78) else 0
    item, under = Item("bed", w, d, max(top, head)), rng.pick(0.02, rng(0.2, 1) * (top - 0.28))
    item.legs(top - 0.2, 0.06)
    item.add(w, d, under, top - 0.2)
    item.add(w - 0.02, d - 0.06, top - 0.25, top, rng.pick(ROUNDED, BOX, ROLL), soft=0.006)
    if rng.chance(0.8):  # a cover that hangs over the sides
        length, hem = d * rng(0.55, 0.97), max(0.03, top - rng(0.2, 0.6))
        shape, y = rng.pick(BOX, (1, 1, 0.3, 0, 2.1)), (d - length) / 2 + 0.02
        item.add(w + rng(0.02, 0.12), length, hem, top + 0.04, shape, y=y, soft=rng(0.006, 0.028))
    for _ in range(rng.pick(0, 0, 1, 3)):  # left unmade
        x, y, high = rng.about(w / 4), rng(-0.2, 0.5), top + rng(0.08, 0.22)
        item.add(w * 0.6, rng(0.4, 0.9), top - 0.1, high, PILLOW, x=x, y=y, yaw=y, soft=0.035)
    thickness, shape, slatted = rng(0.04, 0.12), rng.pick(BOX, BOX, ARCH), rng.chance(0.3)
    foot = min(head, top + rng(-0.1, 0.4)) if rng.chance(0.4) else 0
    for y, high in ((-d / 2, head), (d / 2, foot)):
        if high and slatted:
            item.add(w, 0.04, high - 0.09, high, y=y)
            item.add(0.06, 0.06, 0, high + rng(0, 0.1), x=w / 2, y=y, mirror=True)
            for x, bay in spread(w, 0.2):
                item.add(bay * 0.4, 0.02, under, high, x=x, y=y)
        elif high:
            item.add(w + rng(0, 0.16), thickness, under, high, shape, y=y)
    if w < 1.1 and rng.chance(0.12):  # a bunk
        item.h = rng(1.5, 1.85)
        item.legs(item.h, 0.07)
        item.add(w, d, item.h - 0.42, item.h - 0.17, soft=0.012)
        item.add(0.03, d, item.h - 0.08, item.h, x=w / 2, mirror=True)
    elif head and rng.chance(0.06):  # a four-poster
        item.legs(rng(1.3, 2.05), 0.08)
    for row in range(rng.pick(0, 1, 1, 1, 2, 2, 3)):
        lean = rng.pick(rng(0.2, 0.8), rng(1.1, 1.5))
        for x, bay in spread(w - 0.1, 0.75):
            y = -d / 2 + 0.27 + row * 0.17
            item.attach(pillow(rng, min(bay, 0.8), lean), x, y, top, rng.about(0.25))
    for _ in range(rng.pick(0, 0, 0, 1, 1, 3)):
        thing = rng.pick(heap, heap, bag, toy)(rng)
        item.attach(thing, rng.about(w / 2), rng(-0.3, 0.8), top, rng(0, 3))
    return item


def stool(rng: Dice) -> Item:
    w, h = rng(0.3, 0.42), rng(0.42, 0.78)
    item = Item("stool", w, w, h).add(w, w, h - rng(0.03, 0.09), h, rng.pick(CYLINDER, ROUNDED))
    if rng.chance(0.25):
        return item.add(0.06, 0.06, 0, h - 0.03, CYLINDER).add(w, w, 0, 0.03, CYLINDER)
    item.legs(h - 0.03, rng(0.025, 0.045), inset=0.04, splay=0.1)
    if h > 0.55:  # rungs for the feet
        item.add(0.025, w - 0.05, 0.22, 0.25, x=w / 2 - 0.04, mirror=True)
    return item


def ottoman(rng: Dice) -> Item:
    """A padded footstool, bench or blanket chest."""
    item = Item(None, rng.pick(rng(0.4, 0.8), rng(0.9, 1.5)), rng(0.38, 0.65), rng(0.36, 0.6))
    item.legs(0.3, 0.05, inset=0.04)
    return item.add(item.w, item.d, rng(0.02, 0.28), item.h, rng.pick(CUSHION, BOX), soft=0.006)
