"""A kernel map by merging: an offset keeps sorted keys sorted, so one walk finds its pairs."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from ...pointnet2.cpu.launch import borrowing, threaded


def find_pairs(inputs: Tensor, outputs: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    most = min(len(inputs), len(outputs))
    rows, counts = np.empty((len(offsets), 2, most), np.int32), np.zeros(len(offsets) + 1, np.int64)
    _merge_all(inputs, outputs, offsets, rows, counts[1:])
    pairs = [found[:, :count] for found, count in zip(rows, counts[1:], strict=True)]
    sources, targets = (torch.from_numpy(np.concatenate(side)) for side in zip(*pairs, strict=True))
    return sources, targets, torch.from_numpy(counts.cumsum())


@threaded
def _merge_all(
    inputs: ndarray, outputs: ndarray, offsets: ndarray, rows: ndarray, counts: ndarray
) -> None:
    for k in prange(len(offsets)):
        counts[k] = _merge(inputs, outputs, offsets[k], rows[k, 0], rows[k, 1])


@borrowing
def _merge(
    inputs: ndarray, outputs: ndarray, offset: int, sources: ndarray, targets: ndarray
) -> int:
    """Which key is lower is a toss-up, so no branch depends on it."""
    source = target = found = np.uint64(0)
    while source < len(inputs) and target < len(outputs):
        have, want = inputs[source], outputs[target] + offset
        sources[found], targets[found] = source, target
        found += np.uint64(have == want)
        source += np.uint64(have <= want)
        target += np.uint64(have >= want)
    return found  # type: ignore[return-value]
