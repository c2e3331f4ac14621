"""Attention from boxes to what lies around them.

As in V-DETR (Shen et al., 2024), a place's offset from a box biases the attention that it gets. The
bias here is the logarithm of a Gaussian in the box's own measure. That is a polynomial in the
place, so it is a few more columns of the queries and keys, and nothing is kept for each pair.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...pointnet2 import Linear, attend
from ...utils.boxes import rotate

FOCUS = 2.0, 0.7, 0.2, 0.04  # for each head, how quickly its attention falls with distance
HEADS = len(FOCUS)
# A head's learnt columns. With eight terms of the bias, or with a place, either comes to 24: the
# fused kernels want queries, keys and values equally wide.
KEY, VALUE = 16, 21


class BoxAttention(nn.Module):
    """Each head also tells where it looked, since a chair faces the table beside it."""

    def __init__(self, width: int, source_width: int) -> None:
        super().__init__()
        self.query = Linear(width, HEADS * KEY)
        self.key_value = Linear(source_width, HEADS * (KEY + VALUE), bias=False)
        self.out = Linear(HEADS * (VALUE + 3), width, bias=False)

    def forward(
        self, features: Tensor, boxes: Tensor, sources: Tensor, xyz: Tensor, salience: Tensor
    ) -> Tensor:
        """(B, K, C) features of (B, K, 7) boxes attend to (B, N, ·) features at (B, N, 3) places.

        `salience` (B, N) is added to the logit of all attention that a place gets.
        """
        queries = _by_head(self.query(features)).to(xyz.dtype) * KEY**-0.5
        keys, values = _by_head(self.key_value(sources)).to(xyz.dtype).split([KEY, VALUE], dim=-1)
        x, y, z = xyz.unbind(dim=-1)
        terms = torch.stack([x * x, y * y, z * z, x * y, x, y, z, salience], dim=-1)
        queries = torch.cat([queries, _coefficients(boxes)], dim=-1)
        keys = torch.cat([keys, terms[:, None].expand(-1, HEADS, -1, -1)], dim=-1)
        values = torch.cat([values, xyz[:, None].expand(-1, HEADS, -1, -1)], dim=-1)
        with torch.autocast(xyz.device.type, enabled=False):  # the terms are large, and cancel
            seen = attend(*(part.flatten(0, 1) for part in (queries, keys, values)))
        seen, places = seen.unflatten(0, (-1, HEADS)).split([VALUE, 3], dim=-1)
        where = rotate(places - boxes[:, None, :, :3], -boxes[:, None, :, 6]).tanh()
        return self.out(torch.cat([seen, where], dim=-1).transpose(1, 2).flatten(2))


def _coefficients(boxes: Tensor) -> Tensor:
    """(B, HEADS, K, 8): those of x², y², z², xy, x, y, z and the salience in each head's bias.

    The bias is minus the focus times the squared distance from the centre, in half sides. Its
    constant is left out, as a softmax ignores it.
    """
    x, y, z, *sides, yaw = boxes.unbind(dim=-1)
    along, across, zz = (4 / side.square() for side in sides)
    cos, sin = yaw.cos(), yaw.sin()
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    xy = 2 * (along - across) * cos * sin
    linear = -2 * xx * x - xy * y, -2 * yy * y - xy * x, -2 * zz * z
    distance = torch.stack([xx, yy, zz, xy, *linear], dim=-1)
    biases = torch.stack([distance * -focus for focus in FOCUS], dim=1)
    return functional.pad(biases, (0, 1), value=1)


def _by_head(x: Tensor) -> Tensor:
    """(B, N, C) → (B, HEADS, N, C / HEADS)."""
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)
