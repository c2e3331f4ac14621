"""A linear map, its norm and its ReLU in training.

The norm's sums are taken, and its gradient is used, while a part of the rows is still in cache.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from . import norm
from .bfloat import as_array, as_rows
from .dense import NO_BIAS, add_up, check_channels, folded, map_rows, map_rows_backward
from .launch import contracted, share, thread_count, threaded
from .products import zeros

PART = 2**17  # outputs


def dense_training(
    x: Tensor, weight: Tensor, bias: Tensor | None, gain: Tensor, offset: Tensor, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    rows, weights = as_rows(x), as_array(weight)
    check_channels(rows.shape[1], weights)
    z, statistics = x.new_empty((*x.shape[:-1], len(weights))), gain.new_empty((3, len(weights)))
    h, layer = torch.empty_like(z), (weights, NO_BIAS if bias is None else bias, gain, offset, eps)
    _forward(rows, *layer, as_rows(h), as_rows(z), statistics, thread_count())
    return h, z, statistics


def dense_training_backward(
    x: Tensor,
    weight: Tensor,
    gain: Tensor,
    offset: Tensor,
    z: Tensor,
    statistics: Tensor,
    d_h: Tensor,
    for_x: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    outputs, inputs = weight.shape
    d_x, d_weight = x.new_empty(x.shape if for_x else (0, inputs)), torch.empty_like(weight)
    d_vectors, kept = gain.new_empty((3, outputs)), (as_rows(x), as_rows(z), statistics)
    gradients = as_rows(d_h), as_rows(d_x), d_weight, d_vectors
    _backward(weight, gain, offset, *kept, *gradients, thread_count())
    return d_x, d_weight, d_vectors


@threaded
def _forward(
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    gain: ndarray,
    offset: ndarray,
    eps: float,
    h: ndarray,
    z: ndarray,
    statistics: ndarray,
    tasks: int,
) -> None:
    sums = norm.new_sums(tasks, len(weight))
    for task in prange(tasks):
        start, stop = share(len(x), task, tasks)
        _map_and_sum(x[start:stop], weight, bias, z[start:stop], sums[task])
    norm.to_statistics(sums, len(z), eps, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        norm.activate(z, start, stop, norm.to_affine(gain, offset, statistics), 0.0, h)


@contracted
def _map_and_sum(x: ndarray, weight: ndarray, bias: ndarray, z: ndarray, sums: ndarray) -> None:
    affine, step = folded(len(weight), bias, weight[:0], 0.0), PART // len(weight) + 1
    nothing = np.empty((len(x), 0), x.dtype)
    for at in range(0, len(x), step):
        map_rows(x[at : at + step], nothing, weight, affine, -np.inf, z[at : at + step])
        norm.add_moments(z, at, min(at + step, len(z)), sums)


@threaded
def _backward(
    weight: ndarray,
    gain: ndarray,
    offset: ndarray,
    x: ndarray,
    z: ndarray,
    statistics: ndarray,
    d_h: ndarray,
    d_x: ndarray,
    d_weight: ndarray,
    d_vectors: ndarray,
    tasks: int,
) -> None:
    sums, affine = norm.new_sums(tasks, len(gain)), norm.to_affine(gain, offset, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        norm.add_gradients(z, start, stop, affine, 0.0, d_h, sums[task])
    through = norm.through_statistics(sums, len(z), statistics, d_vectors[:2])
    weight_sums, bias_sums = zeros(tasks * len(weight), x.shape[1]), zeros(tasks, len(weight))
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        first, last = share(len(weight_sums), task, tasks)
        step = PART // len(weight) + 1
        for at in range(start, stop, step):
            end = min(at + step, stop)
            d_z = _before_the_norm(z[at:end], affine, through, d_h[at:end])
            d_weights, d_bias = weight_sums[first:last], bias_sums[task : task + 1]
            map_rows_backward(weight, x[at:end], d_z, d_x[at:end], d_weights, d_bias)
    add_up(weight_sums, d_weight)
    add_up(bias_sums, d_vectors[2:])


@contracted
def _before_the_norm(z: ndarray, affine: ndarray, through: ndarray, d_h: ndarray) -> ndarray:
    d_z = np.empty_like(z)
    norm.activate_backward(z, 0, len(z), affine, 0.0, through, d_h, d_z)
    return d_z
