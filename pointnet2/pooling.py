"""Summaries of a ball that need no layer for each of its neighbours.

`neighbours` are (B, M, S) indices from `ball_query`: a ball with too few repeats its first.
"""

import torch
from torch import Tensor
from torch.nn import functional

from . import operators
from .backends import kernel_backend
from .ops import blend_rows, gather_rows

NODES = 5  # along each axis of a ball's grid


def ball_maximum(
    values: Tensor, xyz: Tensor, centres: Tensor, slopes: Tensor, neighbours: Tensor
) -> Tensor:
    """(B, M, C): each channel's largest sum of a neighbour's value and a linear map of its offset.

    `values` (B, N, C) lie at `xyz` (B, N, 3), and `slopes` (3, C) are the map's weights.
    """
    if values.dtype != torch.float16 and (backend := kernel_backend("pooling", values)):
        return operators.ball_maximum(backend, values, xyz, centres, slopes, neighbours)[0]
    # An offset is a point less its centre, and the centre's part can wait until after.
    with torch.autocast(xyz.device.type, enabled=False):
        best = gather_rows(values + xyz @ slopes, neighbours).max(dim=2).values
        return (best - centres @ slopes).to(values.dtype)


def ball_density(xyz: Tensor, centres: Tensor, neighbours: Tensor, radius: float) -> Tensor:
    """(B, M, NODES³): the root of the share of a ball's points at each node of a grid over it.

    A point is shared among the eight nodes around it, so a step of a centimetre still shows. The
    root lets a thin leg count beside a wall.
    """
    xyz, centres = xyz.detach(), centres.detach()
    if backend := kernel_backend("pooling", xyz):
        clouds = xyz.float(), centres.float()
        return operators.ball_density(backend, *clouds, neighbours, radius, NODES).to(xyz.dtype)
    offsets = (gather_rows(xyz, neighbours) - centres[:, :, None]) / radius
    places = (offsets.clamp(-1, 1) + 1) * ((NODES - 1) / 2)  # (B, M, S, 3)
    nodes = torch.arange(NODES, device=xyz.device)
    x, y, z = (1 - (places[..., None] - nodes).abs()).relu().unbind(dim=-2)
    x = x * _shares(neighbours)[..., None]
    with torch.autocast(xyz.device.type, enabled=False):
        return torch.einsum("bmsi,bmsj,bmsk->bmijk", x, y, z).flatten(2).sqrt()


def ball_mean(values: Tensor, neighbours: Tensor) -> Tensor:
    """The mean (B, M, C) of the distinct neighbours' rows of (B, N, C) values."""
    return weighted_sum(values, neighbours, _shares(neighbours))


def weighted_sum(values: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
    """`blend_rows` in the values' precision, for indices that a search gave: none is checked."""
    has_kernel = values.dtype != torch.float16 and not weights.requires_grad
    if has_kernel and (backend := kernel_backend("pooling", values)):
        return operators.blend(backend, values, neighbours, weights.float())
    wide = torch.promote_types(values.dtype, weights.dtype)
    return blend_rows(values, neighbours, weights.to(wide)).to(values.dtype)


def distinct(neighbours: Tensor) -> Tensor:
    """(B, M, S): true for each of a ball's neighbours, and false for the repeats that fill it."""
    return functional.pad(neighbours[..., 1:] != neighbours[..., :1], (1, 0), value=True)


def _shares(neighbours: Tensor) -> Tensor:
    counted = distinct(neighbours)
    return counted / counted.sum(dim=-1, keepdim=True)
