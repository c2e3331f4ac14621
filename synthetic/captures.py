"""Several captures of one room, which is furnished once."""

from functools import lru_cache

import numpy as np

from .dice import Dice
from .furnished import FurnishedRoom, pack
from .layouts import furnished_room

CACHED_ROOMS = 2500  # in each process; about 100 MB


def prepare_capture(seed: int, capture: int) -> tuple[Dice, FurnishedRoom]:
    """A capture's own random draws, and the room, which must not be written to."""
    room, state = _furnish(seed)
    rng = Dice(f"{seed} {capture}")
    if capture == 0:  # it continues the draws that furnished the room
        rng.setstate((rng.VERSION, tuple(state.tolist()), None))
    return rng, room


@lru_cache(CACHED_ROOMS)
def _furnish(seed: int) -> tuple[FurnishedRoom, np.ndarray]:
    rng = Dice(seed)
    room = furnished_room(rng)
    # As an array, the generator's state takes a tenth of its tuple's memory.
    return pack(room, room.items), np.array(rng.getstate()[1], np.uint32)
