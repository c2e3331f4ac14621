"""Softmax attention among all points of a cloud, without keeping its N × N matrix.

With A the softmax of each row of `queries @ keys.mT`, unscaled, `attend` is A V and `distribute`
is Aᵀ V, normalised again. Queries and keys are (B, N, D), and values (B, N, C).
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .backends import backend_name, is_plain, load_backend

EPSILON = 1e-9


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if is_plain():
        return _weights(queries, keys) @ values
    # PyTorch's CPU kernel builds the whole matrix unless the three are equally wide.
    if _has_kernel(values):
        return _by_kernel(queries, keys, values, transposed=False)
    one_head = queries[:, None], keys[:, None], values[:, None]
    return functional.scaled_dot_product_attention(*one_head, scale=1)[:, 0]


def distribute(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each query shares its value out among the keys. Each key averages what it gets."""
    if is_plain():
        weights = _weights(queries, keys)
        return (weights / (EPSILON + weights.sum(dim=1, keepdim=True))).mT @ values
    counted = functional.pad(values, (0, 1), value=1)
    if _has_kernel(values):
        sums = _by_kernel(queries, keys, counted, transposed=True)
    else:
        sums = checkpoint(
            _sent, queries, keys, counted, use_reentrant=False, preserve_rng_state=False
        )
    return sums[..., :-1] / (EPSILON + sums[..., -1:])


def _weights(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT).softmax(dim=-1)


def _sent(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return _weights(queries, keys).mT @ values


def _has_kernel(values: Tensor) -> bool:
    return backend_name(values.device) == "numba" and values.dtype != torch.float64


def _by_kernel(queries: Tensor, keys: Tensor, values: Tensor, transposed: bool) -> Tensor:
    kernel = load_backend(values.device).Attention
    return kernel.apply(queries.float(), keys.float(), values.float(), transposed)
