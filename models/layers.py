"""The last layer of a branch, and the names of its outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..pointnet2 import Linear
from .adaptation import Axis


class OutputLayer(Linear):
    """It stays in float32 under mixed precision, as bfloat16 would round metres to centimetres.

    Given a name for each output, it can take over the rows of weights that have other outputs.
    """

    def __init__(self, inputs: int, outputs: int | Sequence[str]) -> None:
        super().__init__(inputs, outputs if isinstance(outputs, int) else len(outputs))
        if not isinstance(outputs, int):
            self.named_axes = dict.fromkeys(("weight", "bias"), Axis(0, outputs))

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
