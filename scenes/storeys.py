"""A building's storeys, as people name them and measure heights in them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .floor import find_floor
from .tiles import storey_cuts

SURVEYED = 50_000  # points enough to find one storey's floor


class Storey(NamedTuple):
    name: str
    low: float  # the heights between which its points lie
    high: float
    floor: float  # the height of its main floor


class Storeys(tuple[Storey, ...]):
    """The lowest first. A room has one."""

    @property
    def cuts(self) -> list[float]:
        """The heights that part them."""
        return [storey.low for storey in self[1:]]

    def of(self, places: np.ndarray) -> np.ndarray:
        """(N,) the index of the storey that holds each of (N, 3+) points, or each box's centre."""
        return np.digitize(places[:, 2], self.cuts)


def find_storeys(xyz: np.ndarray, scale: float = 1.0) -> Storeys:
    """Of (N, 3) upright points, whose objects are `scale` times the size of furniture."""
    z = xyz[:, 2]
    bounds = pairwise([float(z.min()), *storey_cuts(xyz, scale), float(z.max())])
    storeys = []
    for number, (low, high) in enumerate(bounds, start=1):
        rows = np.flatnonzero((z >= low) & (z <= high))
        survey = xyz[rows[:: len(rows) // SURVEYED + 1]]
        storeys.append(Storey(f"Storey {number}", low, high, _floor_level(survey, scale)))
    return Storeys(storeys)


def _floor_level(xyz: np.ndarray, scale: float) -> float:
    """A view that shows no floor is measured from its lowest points."""
    floor = find_floor((xyz - xyz[0]) / scale)
    return float(np.quantile(xyz[:, 2], 0.01) if floor is None else np.median(xyz[floor.rows, 2]))
