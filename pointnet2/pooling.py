"""Two summaries of a ball that need no layer for each of its members.

`members` are (B, M, S) indices as `ball_query` gives them: spare slots repeat the first.
"""

import torch
from torch import Tensor

from .backends import backend_name, is_plain, load_backend
from .ops import gather_rows

NODES = 5  # along each axis of a ball's grid


def ball_maximum(values: Tensor, members: Tensor) -> Tensor:
    """Each channel's largest value (B, M, C) among the members' rows of (B, N, C) values."""
    if _has_kernel(values):
        return load_backend(values.device).BallMaximum.apply(values.contiguous(), members)
    return gather_rows(values, members).max(dim=2).values


@torch.no_grad()
def ball_density(xyz: Tensor, centres: Tensor, members: Tensor, radius: float) -> Tensor:
    """(B, M, NODES³): the root of the share of a ball's points at each node of a grid over it.

    A point is shared among the eight nodes around it, so a step of a centimetre still shows. The
    root lets a thin leg count beside a wall.
    """
    if _has_kernel(xyz):
        return load_backend(xyz.device).spread_members(xyz, centres, members, radius, NODES)
    offsets = (gather_rows(xyz, members) - centres[:, :, None]) / radius
    places = (offsets.clamp(-1, 1) + 1) * ((NODES - 1) / 2)  # (B, M, S, 3)
    nodes = torch.arange(NODES, device=xyz.device)
    x, y, z = (1 - (places[..., None] - nodes).abs()).relu().unbind(dim=-2)
    counted = members != members[..., :1]
    counted[..., 0] = True
    x = x * (counted / counted.sum(dim=-1, keepdim=True))[..., None]
    with torch.autocast(xyz.device.type, enabled=False):
        return torch.einsum("bmsi,bmsj,bmsk->bmijk", x, y, z).flatten(2).sqrt()


def _has_kernel(values: Tensor) -> bool:
    compiled = backend_name(values.device) == "numba" and not is_plain()
    return compiled and values.dtype == torch.float32
