"""How the fused layer's kernels are given their input."""

from typing import NamedTuple

from torch import Tensor

MOST_NARROW_INPUTS = 16


class FirstLayer(NamedTuple):
    """z1 of point j in ball i is `source[j] - centres[i]`, times `weight` if there is one.

    Wide inputs are mapped once a point, beforehand, and have no weight here. Narrow ones are
    cheaper to map once a row than to store, and then only the weight takes a gradient.
    """

    source: Tensor  # (B, N, D)
    centres: Tensor  # (B, M, D)
    weight: Tensor | None = None  # (D, C1)

    def differentiable(self) -> list[Tensor]:
        return [self.source, self.centres] if self.weight is None else [self.weight]
