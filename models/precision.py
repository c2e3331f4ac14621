"""Geometry stays in float32 under mixed precision."""

import torch
from torch import Tensor, nn


class ExactLinear(nn.Linear):
    """A last layer whose outputs are metres: bfloat16 would round them to centimetres."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
