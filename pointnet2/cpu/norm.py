"""The two passes of a training batch norm over a (rows, C) matrix, and their gradients."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from . import rows
from .launch import share, thread_count, threaded
from .rows import TILE

ONCE = np.ones(TILE, np.float32)


def moments(z: Tensor) -> Tensor:
    sums = z.new_zeros(thread_count(), 2, z.shape[1], dtype=torch.float64)
    _measure(z, ONCE, sums)
    return sums.sum(dim=0)


def moments_backward(z: Tensor, d_z: Tensor, d_moments: Tensor) -> Tensor:
    out = torch.empty_like(d_z)
    _measure_backward(z, ONCE, d_moments.float(), d_z, out)
    return out


def activate(z: Tensor, act: Tensor) -> Tensor:
    h = torch.empty_like(z)
    _activate(z, act, h)
    return h


def activate_backward(z: Tensor, act: Tensor, d_h: Tensor) -> tuple[Tensor, Tensor]:
    d_z = torch.empty_like(z)
    d_act = z.new_zeros(thread_count(), *act.shape, dtype=torch.float64)
    _activate_backward(z, act, d_h, d_z, d_act)
    return d_z, d_act.sum(dim=0).float()


@threaded
def _measure(z: ndarray, once: ndarray, moments: ndarray) -> None:
    for task in prange(len(moments)):
        start, stop = share(len(z), task, len(moments))
        for at in range(start, stop, TILE):
            rows.add_moments(z, at, once[: stop - at], moments[task])


@threaded
def _measure_backward(
    z: ndarray, once: ndarray, d_moments: ndarray, d_z: ndarray, out: ndarray
) -> None:
    for tile in prange(-(-len(z) // TILE)):
        at = np.int64(tile) * TILE
        rows.moments_backward(z, at, once[: len(z) - at], d_moments, d_z, out, at)


@threaded
def _activate(z: ndarray, act: ndarray, h: ndarray) -> None:
    for tile in prange(-(-len(z) // TILE)):
        at = np.int64(tile) * TILE
        rows.activate_rows(z, at, min(TILE, len(z) - at), act, h, at)


@threaded
def _activate_backward(
    z: ndarray, act: ndarray, d_h: ndarray, d_z: ndarray, d_act: ndarray
) -> None:
    for task in prange(len(d_act)):
        start, stop = share(len(z), task, len(d_act))
        for at in range(start, stop, TILE):
            rows.activate_backward(z, at, min(TILE, stop - at), act, d_h, at, d_z, d_act[task])
