"""The occupied places of a voxel grid, and the grids and kernel maps that follow from them."""

from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from ..utils.errors import InputError
from .maps import KernelMap, find_pairs

# A site is one integer, its key: the scene, then x, y and z in so many bits each. Adding an
# offset's key moves a site, and sorting keys sorts sites by scene, x, y and z.
BITS = 18
MIDDLE = 2 ** (BITS - 1)
REACH = MIDDLE - 2**10  # the rest is room for the sites that layers add around the given ones
MOST_SCENES = 2 ** (63 - 3 * BITS)


def keys_of(coordinates: Tensor) -> Tensor:
    """(N,) for (N, 4) whole numbers of any dtype: scene, x, y, z."""
    if not coordinates[:, 1:].abs().max() <= REACH:
        raise InputError(
            f"A point is not finite, or lies over {REACH:,} voxels from the origin. Move the scan "
            "to the origin, in metres."
        )
    scene, x, y, z = coordinates.long().unbind(dim=1)
    if scene.max() >= MOST_SCENES:
        raise InputError(f"A sparse batch holds up to {MOST_SCENES} scenes. Lower --batch_size.")
    return (scene << 3 * BITS) + _key(MIDDLE, MIDDLE, MIDDLE) + (x << 2 * BITS) + (y << BITS) + z


class Sites:
    """Distinct sites in sorted order, whose coordinates are multiples of a power of two.

    What is derived from them is kept, so all layers on one grid share a kernel map.
    """

    def __init__(self, keys: Tensor, stride: int = 1) -> None:
        self.keys, self.stride = keys, stride
        self._maps: dict[tuple[int, int], KernelMap] = {}

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def coordinates(self) -> Tensor:
        """(N, 4): scene, x, y, z, in voxels of the finest grid."""
        xyz = [(self.keys >> shift & 2**BITS - 1) - MIDDLE for shift in (2 * BITS, BITS, 0)]
        return torch.stack([self.keys >> 3 * BITS, *xyz], dim=1)

    @cached_property
    def counts(self) -> list[int]:
        """The number of sites in each scene."""
        return torch.bincount(self.keys >> 3 * BITS).tolist()

    @cached_property
    def coarser(self) -> "Sites":
        """The lowest corners of the occupied cells of twice the stride."""
        within = 2 * self.stride - 1
        return Sites((self.keys & ~_key(within, within, within)).unique(), 2 * self.stride)

    def window(self, size: int, stride: int) -> KernelMap:
        """For a kernel of size³ that leads to these sites or, with stride 2, to the coarser."""
        if (size, stride) not in self._maps:
            outputs = self if stride == 1 else self.coarser
            offsets = self._offsets(size, self.stride)
            self._maps[size, stride] = find_pairs(self.keys, outputs.keys, offsets)
        return self._maps[size, stride]

    def generated(self, size: int) -> tuple["Sites", KernelMap]:
        """The size³ sites of half the stride around each of these, and the map to them."""
        offsets = self._offsets(size, self.stride // 2)
        finer = Sites((self.keys[:, None] + offsets).unique(), self.stride // 2)
        return finer, find_pairs(self.keys, finer.keys, -offsets)

    def rows_of(self, other: "Sites") -> Tensor | None:
        """Where each of the other sites is among these. None if any is missing."""
        rows = torch.searchsorted(self.keys, other.keys).clamp(max=len(self) - 1)
        return rows if torch.equal(self.keys[rows], other.keys) else None

    def _offsets(self, size: int, step: int) -> Tensor:
        """x varies fastest. An odd kernel is centred, and an even one starts at the site."""
        first = -(size // 2) if size % 2 else 0
        places = product(range(first, first + size), repeat=3)
        return self.keys.new_tensor([step * _key(x, y, z) for z, y, x in places])


def _key(x: int, y: int, z: int) -> int:
    return (x << 2 * BITS) + (y << BITS) + z
