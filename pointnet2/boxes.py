"""A summary of the points in each box."""

import torch
from torch import Tensor

from ..utils.boxes import rotate
from . import operators
from .backends import kernel_backend

AT_ONCE = 8  # boxes of each scene; the definition holds nodes² numbers for each box and point


def box_counts(xyz: Tensor, boxes: Tensor, nodes: int) -> Tensor:
    """(B, K, nodes³): how many of (B, N, 3) points lie at each node of a grid over (B, K, 7) boxes.

    A point is shared among the eight nodes around it. The copies of the first point, with which a
    small cloud is padded, are left out. It has no gradient.
    """
    xyz, boxes = xyz.detach(), boxes.detach()
    if backend := kernel_backend("pooling", xyz):
        return operators.box_counts(backend, xyz.float(), boxes.float(), nodes).to(xyz.dtype)
    padding = (xyz == xyz[:, :1]).all(dim=-1).flip(1).cummin(dim=1).values.flip(1)
    real = ~padding | (torch.arange(xyz.shape[1], device=xyz.device) == 0)
    with torch.autocast(xyz.device.type, enabled=False):
        grids = [_counts(xyz, real, some, nodes) for some in boxes.split(AT_ONCE, dim=1)]
    return torch.cat(grids, dim=1)


def _counts(xyz: Tensor, real: Tensor, boxes: Tensor, nodes: int) -> Tensor:
    boxes = boxes[:, :, None]
    local = rotate(xyz[:, None] - boxes[..., :3], -boxes[..., 6]) / boxes[..., 3:6]  # (B, K, N, 3)
    inside = (local.abs() < 0.5).all(dim=-1) & real[:, None]
    places = (local + 0.5).where(inside[..., None], -2) * (nodes - 1)
    steps = places[..., None] - torch.arange(nodes, device=xyz.device)
    x, y, z = (1 - steps.abs()).relu().unbind(dim=-2)
    return torch.einsum("bkni,bknj,bknl->bkijl", x, y, z).flatten(2)
