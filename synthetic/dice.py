"""Random draws, short enough to write inside a line of dimensions."""

from random import Random
from typing import TypeVar

T = TypeVar("T")


class Dice(Random):
    """Python's generator, whose single draws are far cheaper than NumPy's."""

    def __call__(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def about(self, spread: float) -> float:
        """A small error: mostly near 0, never beyond the spread."""
        return spread * (self.random() - self.random())

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *options: T) -> T:
        return options[int(self.random() * len(options))]

    def weighted(self, weights: dict[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def times(self, fewest: int, most: int) -> range:
        return range(int(self(fewest, most + 1)))
