"""Kinds of room, and how each is furnished."""

from .catalogue import seating
from .dice import Dice
from .item import Pose, block
from .room import Room


def furnished_room(rng: Dice) -> Room:
    w, d = rng(2, 3), rng(2, 3)
    room = Room(rng, [(-w, -d), (w, -d), (w, d), (-w, d)], 2.5)
    room.add(block(None, 2 * w, 2 * d, 0.1), Pose(z=-0.1))
    for make in (seating.bed, seating.sofa, seating.armchair, *[seating.side_chair] * 4):
        room.in_the_open(make(rng))
    return room
