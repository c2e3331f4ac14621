"""Point operations. The first six take the arguments of their namesakes in `pointnet2_ops`.

Searches run in float32 whatever they are given, return int32 indices and carry no gradient.
"""

import torch
from torch import Tensor

from . import operators
from .backends import backend_name


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """Indices (B, npoint) into (B, N, 3): point 0, then always the farthest from those picked.

    The lowest index wins a tie, so index 0 repeats once the distinct points run out.
    """
    (xyz,) = _clouds(xyz=xyz)
    _check_counts(npoint=npoint)
    return operators.sample_farthest(backend_name(xyz.device), xyz, npoint)


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """Indices (B, M, nsample) of the first points of (B, N, 3) nearer than `radius` to each centre.

    A ball with too few repeats its first. An empty ball holds index 0.
    """
    _check_counts(radius=radius, nsample=nsample)
    xyz, new_xyz = _clouds(xyz=xyz, new_xyz=new_xyz)
    return operators.query_balls(backend_name(xyz.device), xyz, new_xyz, radius, nsample)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Distances and indices, (B, n, 3) each, of the three nearest of the (B, m, 3) known points."""
    return knn(unknown, known, 3)


def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """Pick (B, M) columns of (B, C, N) features: (B, C, M)."""
    return gather_rows(features.mT, idx).mT.contiguous()


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """Pick (B, M, S) columns of (B, C, N) features: (B, C, M, S)."""
    return gather_operation(features, idx.flatten(1)).unflatten(2, idx.shape[1:])


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """Blend (B, n, 3) columns of (B, C, m) features by (B, n, 3) weights: (B, C, n)."""
    return blend_rows(features.mT, idx, weight).mT.contiguous()


def knn(query: Tensor, xyz: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Distances and indices, (B, Q, k) each, of the nearest points; the lowest wins a tie."""
    query, xyz = _clouds(query=query, xyz=xyz)
    if not 0 < k <= xyz.shape[1]:
        raise ValueError(f"cannot find {k} neighbours among {xyz.shape[1]} points")
    squared, indices = operators.find_nearest(backend_name(xyz.device), query, xyz, k)
    return squared.sqrt(), indices


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Pick (B, ...) rows of (B, N, C) values: (B, ..., C)."""
    picked = values.flatten(0, 1).index_select(0, _flat_indices(values, indices).flatten())
    return picked.view(*indices.shape, *values.shape[2:])


def blend_rows(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums (B, M, C) of (B, M, S) rows of (B, N, C) values."""
    blended = torch.nn.functional.embedding_bag(
        _flat_indices(values, indices).flatten(0, 1),
        values.flatten(0, 1).to(weights.dtype),
        per_sample_weights=weights.flatten(0, 1),
        mode="sum",
    )
    return blended.view(*indices.shape[:2], values.shape[2])


def _flat_indices(values: Tensor, indices: Tensor) -> Tensor:
    if values.shape[0] == 1:
        return indices
    starts = torch.arange(values.shape[0], device=values.device) * values.shape[1]
    return indices + starts.view(-1, *[1] * (indices.dim() - 1))


def _clouds(**clouds: Tensor) -> list[Tensor]:
    """Kernels check no bounds, so shapes are checked here."""
    if torch.jit.is_tracing():
        raise RuntimeError(
            "votelab does not support torch.jit.trace or the ONNX exporter that is built on it: "
            "a trace would fix the numbers of points of one scan. Use torch.export.export."
        )
    first = next(iter(clouds.values()))
    for name, cloud in clouds.items():
        if cloud.dim() != 3 or cloud.shape[2] != 3 or cloud.numel() == 0:
            raise ValueError(f"{name} must be (B, N, 3) and not empty, but is {tuple(cloud.shape)}")
        if cloud.shape[0] != first.shape[0] or cloud.device != first.device:
            raise ValueError(f"{' and '.join(clouds)} must have the same batch size and device")
    return [(cloud.detach() if cloud.requires_grad else cloud).float() for cloud in clouds.values()]


def _check_counts(**counts: float) -> None:
    for name, count in counts.items():
        if not count > 0:
            raise ValueError(f"{name} must be positive, but is {count}")
