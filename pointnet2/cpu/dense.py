"""A linear map in float32, with its norm and ReLU in inference, and its weights' gradient.

PyTorch's float32 product is half as fast on AMD's processors. oneDNN's is not, but it compiles
for each new number of rows, and every room has another.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import contracted, share, thread_count, threaded
from .products import PANEL, multiply, scratch

TILE = 96  # rows


def dense(x: Tensor, weight: Tensor, bias: Tensor | None, norm: list[Tensor], eps: float) -> Tensor:
    gain, offset, mean, variance = (values.numpy(force=True) for values in norm)
    scale = gain / np.sqrt(variance + np.float32(eps))
    return _mapped(x, weight, scale, (_shift(weight, bias) - mean) * scale + offset, floor=0)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _mapped(x, weight, np.ones(len(weight), np.float32), _shift(weight, bias), -np.inf)


def linear_backward(x: Tensor, d_out: Tensor) -> Tensor:
    inputs = x.shape[1]
    sums = torch.zeros(thread_count(), d_out.shape[1], -(-inputs // PANEL) * PANEL, dtype=x.dtype)
    _correlate_batch(x, d_out, sums)
    return sums[..., :inputs].sum(dim=0)


def _shift(weight: Tensor, bias: Tensor | None) -> ndarray:
    return np.zeros(len(weight), np.float32) if bias is None else bias.numpy(force=True)


def _mapped(x: Tensor, weight: Tensor, scale: ndarray, shift: ndarray, floor: float) -> Tensor:
    if x.shape[1] != weight.shape[1]:  # the kernel checks no bounds
        raise RuntimeError(f"a layer for {weight.shape[1]} channels was given {x.shape[1]}")
    out = x.new_empty(len(x), len(weight))
    _dense_batch(x, weight, scale, shift, np.float32(floor), out, thread_count())
    return out


@threaded
def _dense_batch(
    x: ndarray,
    weight: ndarray,
    scale: ndarray,
    shift: ndarray,
    floor: float,
    out: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        start, stop = share(len(x), task, tasks)
        _dense(x[start:stop], weight, scale, shift, floor, out[start:stop])


@contracted
def _dense(
    x: ndarray, weight: ndarray, scale: ndarray, shift: ndarray, floor: float, out: ndarray
) -> None:
    outputs, inputs = weight.shape
    padded = -(-outputs // PANEL) * PANEL
    right, sums = scratch(inputs, padded), scratch(TILE, padded)
    for k in range(inputs):
        for c in range(padded):
            right[k, c] = weight[c, k] if c < outputs else 0
    for at in range(0, len(x), TILE):
        tile = out[at : at + TILE]
        multiply(x[at : at + TILE], right[:, :padded], sums, False)
        for i in range(len(tile)):
            for c in range(outputs):
                value = sums[i, c] * scale[c] + shift[c]
                tile[i, c] = floor if value < floor else value


@threaded
def _correlate_batch(x: ndarray, d_out: ndarray, sums: ndarray) -> None:
    for task in prange(len(sums)):
        start, stop = share(len(x), task, len(sums))
        _correlate(x[start:stop], d_out[start:stop], sums[task])


@contracted
def _correlate(x: ndarray, d_out: ndarray, sums: ndarray) -> None:
    """Add `d_out.T @ x` to `sums`, whose rows are padded to whole panels."""
    padded = sums.shape[1]
    right = scratch(TILE, padded)
    right[:] = 0
    for at in range(0, len(x), TILE):
        tile = x[at : at + TILE]
        for i in range(len(tile)):
            for k in range(x.shape[1]):
                right[i, k] = tile[i, k]
        multiply(d_out[at : at + TILE].T, right[: len(tile), :padded], sums, True)
