"""Features on sparse sites, and the way to them from points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .sites import Sites, keys_of


@dataclass(frozen=True)
class SparseTensor:
    sites: Sites
    features: Tensor  # (N, C), a row for each site

    def __post_init__(self) -> None:
        if self.features.shape[:-1] != (len(self.sites),):  # kernels check no bounds
            shape = tuple(self.features.shape)
            raise ValueError(f"{len(self.sites)} sites need a row each, but features are {shape}")

    def with_features(self, features: Tensor) -> "SparseTensor":
        return SparseTensor(self.sites, features)

    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        """The sum on the union of both sets of sites."""
        if self.sites.stride != other.sites.stride:
            raise ValueError(f"cannot add strides {self.sites.stride} and {other.sites.stride}")
        if (rows := self.sites.rows_of(other.sites)) is not None:
            added = other.features.to(self.features.dtype)
            return self.with_features(self.features.index_add(0, rows, added))
        union = Sites(torch.cat([self.sites.keys, other.sites.keys]).unique(), self.sites.stride)
        zeros = self.features.new_zeros(len(union), self.features.shape[1])
        return SparseTensor(union, zeros) + self + other


def voxelise(xyz: Tensor, features: Tensor, edge: float) -> SparseTensor:
    """Each voxel keeps the features of its first point, from (B, N, 3) and (B, N, C)."""
    # A GPU divides by a number as a product with its inverse, which can give another voxel.
    voxels = (xyz.detach().float() / torch.full((1,), edge, device=xyz.device)).floor()
    scenes = torch.arange(len(xyz), device=xyz.device)[:, None, None].expand(*xyz.shape[:2], 1)
    keys, order = keys_of(torch.cat([scenes, voxels], dim=2).flatten(0, 1)).sort(stable=True)
    is_first = keys.diff(prepend=keys[:1] - 1) > 0
    return SparseTensor(Sites(keys[is_first]), features.flatten(0, 1)[order[is_first]])
