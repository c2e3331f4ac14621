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


def ball_maximum(values: Tensor, neighbours: Tensor) -> Tensor:
    """Each channel's largest value (B, M, C) among the neighbours' rows of (B, N, C) values."""
    if backend := kernel_backend("pooling", values):
        return operators.ball_maximum(backend, values.float(), neighbours)[0].to(values.dtype)
    return gather_rows(values, neighbours).max(dim=2).values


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
    return blend_rows(values, neighbours, _shares(neighbours).to(values.dtype))


def _shares(neighbours: Tensor) -> Tensor:
    """Weights (B, M, S) that are equal for a ball's distinct neighbours, and zero for repeats."""
    distinct = functional.pad(neighbours[..., 1:] != neighbours[..., :1], (1, 0), value=True)
    return distinct / distinct.sum(dim=-1, keepdim=True)
