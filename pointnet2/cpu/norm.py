"""The two passes of a training batch norm over a (rows, C) matrix, and their gradients."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import share, thread_count, threaded
from .rows import TILE, activate_backward, activate_rows, add_moments, moments_backward

ONCE = np.ones(TILE, np.float32)


class _Measure(torch.autograd.Function):
    """z → z and its moments. Passing z through lets one pass join both of its gradients."""

    @staticmethod
    def forward(ctx: Any, z: Tensor) -> tuple[Tensor, Tensor]:
        moments = z.new_zeros(thread_count(), 2, z.shape[1], dtype=torch.float64)
        _measure(z, ONCE, moments)
        ctx.save_for_backward(z)
        return z.view_as(z), moments.sum(dim=0)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        d_z, d_moments = (gradient.float().contiguous() for gradient in gradients)
        out = torch.empty_like(d_z)
        _measure_backward(*ctx.saved_tensors, ONCE, d_moments, d_z, out)
        return out


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, act: Tensor) -> Tensor:
        h = torch.empty_like(z)
        _activate(z, act, h)
        ctx.save_for_backward(z, act)
        return h

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        z, act = ctx.saved_tensors
        d_z = torch.empty_like(z)
        d_act = z.new_zeros(thread_count(), *act.shape, dtype=torch.float64)
        _activate_backward(z, act, gradients[0].contiguous(), d_z, d_act)
        return d_z, d_act.sum(dim=0).float()


measure, activate = _Measure.apply, _Activate.apply


@threaded
def _measure(z: ndarray, once: ndarray, moments: ndarray) -> None:
    for task in prange(len(moments)):
        start, stop = share(len(z), task, len(moments))
        for at in range(start, stop, TILE):
            add_moments(z, at, once[: stop - at], moments[task])


@threaded
def _measure_backward(
    z: ndarray, once: ndarray, d_moments: ndarray, d_z: ndarray, out: ndarray
) -> None:
    for tile in prange(-(-len(z) // TILE)):
        at = np.int64(tile) * TILE
        moments_backward(z, at, once[: len(z) - at], d_moments, d_z, out, at)


@threaded
def _activate(z: ndarray, act: ndarray, h: ndarray) -> None:
    for tile in prange(-(-len(z) // TILE)):
        at = np.int64(tile) * TILE
        activate_rows(z, at, min(TILE, len(z) - at), act, h, at)


@threaded
def _activate_backward(
    z: ndarray, act: ndarray, d_h: ndarray, d_z: ndarray, d_act: ndarray
) -> None:
    for task in prange(len(d_act)):
        start, stop = share(len(z), task, len(d_act))
        for at in range(start, stop, TILE):
            activate_backward(z, at, min(TILE, stop - at), act, d_h, at, d_z, d_act[task])
