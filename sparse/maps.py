"""Kernel maps: which input row each slice of a kernel carries to which output row."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from . import operators


class KernelMap(NamedTuple):
    """Pairs of rows, slice after slice. Within a slice both rows rise, since sites are sorted."""

    inputs: Tensor  # (P,) int32
    outputs: Tensor  # (P,) int32
    starts: Tensor  # (K + 1,) int64, where each slice's pairs begin
    num_outputs: int

    def slices(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The input rows and the output rows of each slice, as int64."""
        inputs, outputs = self.inputs.long(), self.outputs.long()
        return ((inputs[a:b], outputs[a:b]) for a, b in pairwise(self.starts.tolist()))


def find_pairs(inputs: Tensor, outputs: Tensor, offsets: Tensor) -> KernelMap:
    """Slice k pairs the sorted keys for which `input == output + offsets[k]`."""
    if backend := operators.backend_for(inputs):
        return KernelMap(*operators.find_pairs(backend, inputs, outputs, offsets), len(outputs))
    wanted = outputs + offsets[:, None]  # (K, M)
    rows = torch.searchsorted(inputs, wanted).clamp(max=len(inputs) - 1)
    exists = inputs[rows] == wanted
    starts = torch.cat([offsets.new_zeros(1), exists.sum(dim=1).cumsum(dim=0)])
    return KernelMap(rows[exists].int(), exists.nonzero()[:, 1].int(), starts, len(outputs))
