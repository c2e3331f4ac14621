"""Max pooling over cells that do not overlap."""

import torch
from numpy import ndarray
from torch import Tensor

from ...pointnet2.cpu.bfloat import as_array
from ...pointnet2.cpu.launch import borrowing


def max_pool(x: Tensor, inputs: Tensor, outputs: Tensor, num_outputs: int) -> tuple[Tensor, Tensor]:
    best = x.new_full((num_outputs, x.shape[1]), -torch.inf)
    winners = torch.empty_like(best, dtype=torch.int32)
    _pool(*map(as_array, (x, inputs, outputs, best, winners)))
    return best, winners


def max_pool_backward(winners: Tensor, num_inputs: int, d_best: Tensor) -> Tensor:
    return d_best.new_zeros(num_inputs, d_best.shape[1]).scatter_(0, winners.long(), d_best)


@borrowing
def _pool(x: ndarray, inputs: ndarray, outputs: ndarray, best: ndarray, winners: ndarray) -> None:
    for pair in range(len(inputs)):
        row = inputs[pair]
        values, maxima, holders = x[row], best[outputs[pair]], winners[outputs[pair]]
        for c in range(len(values)):
            stays = (values[c] < maxima[c]) | (maxima[c] != maxima[c])  # a NaN is passed on
            holders[c] = holders[c] if stays else row
            maxima[c] = maxima[c] if stays else values[c]
