"""Exact overlap of upright boxes. Arguments are (..., 7) and broadcast; results are (...)."""

from typing import Any

import torch
from torch import Tensor

from .boxes import corners, rotate
from .overlap import shared_areas


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of the volumes; 0 where a volume is 0. It has a gradient."""
    return _over_union(shared_volume(a, b), volume(a), volume(b))


def volume(boxes: Tensor) -> Tensor:
    return (boxes[..., 3] * boxes[..., 4] * boxes[..., 5]).abs()


def shared_volume(a: Tensor, b: Tensor) -> Tensor:
    rise, half_a, half_b = a[..., 2] - b[..., 2], a[..., 5].abs() / 2, b[..., 5].abs() / 2
    height = (rise + half_a).minimum(half_b) - (rise - half_a).maximum(-half_b)
    return shared_area(a, b) * height.clamp(min=0)


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """The area that two footprints share.

    Press the outline of `a` into the rectangle `b`: what was outside now runs along the border and
    encloses nothing. Unlike clipping, this has no special case for edges that coincide.
    """
    a, b = torch.broadcast_tensors(a, b)
    if a.is_cpu and a.requires_grad and not (b.requires_grad or torch.compiler.is_compiling()):
        return _SharedArea.apply(a, b)
    centre = rotate(a[..., :3] - b[..., :3], -b[..., 6])
    start = corners(torch.cat([centre, a[..., 3:6], a[..., 6:] - b[..., 6:]], -1))[..., :4, :2]
    edge = start.roll(-1, dims=-2) - start  # (..., 4, 2)
    half = b[..., None, 3:5].abs() / 2

    # The pressed outline bends only at corners, and where an edge crosses a line of `b`.
    safe = edge.where(edge.abs() > 1e-12, 1e-12)
    bends = torch.cat([(-half - start) / safe, (half - start) / safe, 0 * start[..., :1]], dim=-1)
    bends = bends.clamp(0, 1).sort(dim=-1).values  # (..., 4, 5)
    outline = (start[..., None, :] + bends[..., None] * edge[..., None, :]).flatten(-3, -2)
    x, y = outline.clamp(-half, half).unbind(dim=-1)
    return ((x + x.roll(-1, dims=-1)) * (y.roll(-1, dims=-1) - y)).sum(dim=-1).abs() / 2


class _SharedArea(torch.autograd.Function):
    """For a loss on the CPU, where the definition's gradient takes two hundred small operations."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        shared, slopes = shared_areas(*(boxes.double().numpy().reshape(-1, 7) for boxes in (a, b)))
        ctx.slopes = torch.from_numpy(slopes.reshape(a.shape)).to(a.dtype)
        return torch.from_numpy(shared.reshape(a.shape[:-1])).to(a.dtype)

    @staticmethod
    def backward(ctx: Any, *d_shared: Tensor) -> tuple[Tensor, None]:
        return d_shared[0][..., None] * ctx.slopes, None


def _over_union(shared: Tensor, size_a: Tensor, size_b: Tensor) -> Tensor:
    shared = shared.minimum(size_a.minimum(size_b))  # rounding must not take the result above 1
    return shared / (size_a + size_b - shared).clamp(min=1e-30)
