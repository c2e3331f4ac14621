"""Softmax attention among all points of a cloud, without its N × N matrix.

With A the softmax of each row of `queries @ keys.mT`, unscaled, `attend` is A V and `distribute`
is Aᵀ V, normalised again. Queries and keys are (B, N, D), and values (B, N, C).
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .backends import is_plain

CPU_BLOCK = 2**18  # entries of A at a time: they stay in cache
GPU_BLOCK = 2**24


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if is_plain():
        return _weights(queries, keys) @ values
    # PyTorch's CPU kernel builds the whole matrix unless the three are equally wide.
    if queries.is_cpu and queries.shape != values.shape:
        return _InBlocks.apply(queries.float(), keys.float(), values.float(), False)
    one_head = queries[:, None], keys[:, None], values[:, None]
    return functional.scaled_dot_product_attention(*one_head, scale=1)[:, 0]


def distribute(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each query shares its value out among the keys. Each key averages what it gets."""
    if is_plain():
        weights = _weights(queries, keys)
        return (weights / (1e-9 + weights.sum(dim=1, keepdim=True))).mT @ values
    counted = functional.pad(values.float(), (0, 1), value=1)
    sums = _InBlocks.apply(queries.float(), keys.float(), counted, True)
    return sums[..., :-1] / (1e-9 + sums[..., -1:])


def _weights(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT).softmax(dim=-1)


def _blocks(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Scenes, rows, and that part of A."""
    scenes, points, _ = queries.shape
    size = CPU_BLOCK if queries.is_cpu else GPU_BLOCK
    scene_step, row_step = max(1, size // points**2), max(1, size // points)
    for scene in range(0, scenes, scene_step):
        for row in range(0, points, row_step):
            group, rows = slice(scene, scene + scene_step), slice(row, row + row_step)
            yield group, rows, _weights(queries[group, rows], keys[group])


class _InBlocks(torch.autograd.Function):
    """A V, or Aᵀ V. The backward pass computes A again, which is cheap while keys are narrow."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, transposed: bool
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, values)
        ctx.transposed = transposed
        out = torch.zeros_like(values)
        with torch.autocast(queries.device.type, enabled=False):
            for group, rows, weights in _blocks(queries, keys):
                _add_product(out, weights, values, group, rows, transposed)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values = ctx.saved_tensors
        d_out = gradients[0].contiguous()
        d_queries, d_keys, d_values = (torch.zeros_like(x) for x in ctx.saved_tensors)
        by_row, by_column = (values, d_out) if ctx.transposed else (d_out, values)
        for group, rows, weights in _blocks(queries, keys):
            _add_product(d_values, weights, d_out, group, rows, not ctx.transposed)
            d_scores = (by_row[group, rows] @ by_column[group].mT).mul_(weights)
            d_scores.addcmul_(weights, d_scores.sum(dim=-1, keepdim=True), value=-1)
            _add_product(d_queries, d_scores, keys, group, rows, False)
            _add_product(d_keys, d_scores, queries, group, rows, True)
        return d_queries, d_keys, d_values, None


def _add_product(
    out: Tensor, block: Tensor, x: Tensor, group: slice, rows: slice, transposed: bool
) -> None:
    """Add a block's part of M x, or of Mᵀ x."""
    if transposed:
        out[group].baddbmm_(block.mT, x[group, rows])
    else:
        out[group, rows].baddbmm_(block, x[group])
