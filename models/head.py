"""From each proposal's features to its box, class and objectness."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..pointnet2 import Dense
from .coding import BinnedCoding, DirectCoding
from .precision import ExactLinear


class Proposals(NamedTuple):
    boxes: Tensor  # (B, K, 7)
    code: Tensor  # (B, K, ·), size and yaw as the head's coding writes them
    objectness_logits: Tensor  # (B, K, 2): background, object
    class_logits: Tensor  # (B, K, classes)

    @property
    def center(self) -> Tensor:
        return self.boxes[..., :3]

    @property
    def objectness_margin(self) -> Tensor:
        """(B, K). It ranks as the probability does, which would tie at 1 in float32."""
        return self.objectness_logits[..., 1] - self.objectness_logits[..., 0]


class Head(nn.Module):
    def __init__(
        self,
        inputs: int,
        channels: int,
        coding: BinnedCoding | DirectCoding,
        classes: int,
        objectness: bool,
    ) -> None:
        super().__init__()
        self.coding = coding
        self.fields = [2 * objectness, 3, coding.width, classes]
        self.mlp = nn.Sequential(
            Dense(inputs, channels, bias=True),
            Dense(channels, channels, bias=True),
            ExactLinear(channels, sum(self.fields)),
        )

    def forward(self, centres: Tensor, features: Tensor, objectness: Tensor | None) -> Proposals:
        """`objectness` is given where a relation module has predicted it."""
        own_objectness, offset, code, class_logits = self.mlp(features).split(self.fields, dim=-1)
        boxes = torch.cat([centres + offset, self.coding.decode(code)], dim=-1)
        objectness = own_objectness if objectness is None else objectness
        return Proposals(boxes, code, objectness, class_logits)
