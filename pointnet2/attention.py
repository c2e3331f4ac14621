"""Softmax attention among the points of clouds, without keeping its matrix.

With A the softmax of each row of `queries @ keys.mT`, unscaled, `attend` is A V and `distribute`
is Aᵀ V, normalised again. Queries are (B, M, D) and keys (B, N, D). Values are (B, N, C) for
`attend`, and (B, M, C) for `distribute`.
"""

from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from . import operators
from .backends import is_plain, kernel_backend

EPSILON = 1e-9


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if is_plain():
        return _weights(queries, keys) @ values
    # PyTorch's CPU kernel builds the whole matrix unless the three are equally wide.
    if backend := kernel_backend("attention", values):
        return operators.attention(backend, queries.float(), keys.float(), values.float(), False)
    one_head = queries[:, None], keys[:, None], values[:, None]
    return functional.scaled_dot_product_attention(*one_head, scale=1)[:, 0]


def distribute(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each query shares its value out among the keys. Each key averages what it gets."""
    if is_plain():
        weights = _weights(queries, keys)
        return (weights / (EPSILON + weights.sum(dim=1, keepdim=True))).mT @ values
    counted = functional.pad(values, (0, 1), value=1)
    if backend := kernel_backend("attention", values):
        sums = operators.attention(backend, queries.float(), keys.float(), counted.float(), True)
    else:
        sums = checkpoint(
            _sent, queries, keys, counted, use_reentrant=False, preserve_rng_state=False
        )
    return sums[..., :-1] / (EPSILON + sums[..., -1:])


def _weights(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT).softmax(dim=-1)


def _sent(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return _weights(queries, keys).mT @ values
