"""Numba kernels."""

from .abstraction import (
    first_moments,
    first_moments_backward,
    hidden,
    hidden_backward,
    infer,
    pool,
    pool_backward,
)
from .attention import Attention
from .balls import pack_balls
from .neighbours import find_nearest, query_balls
from .norm import activate, measure
from .pooling import BallMaximum, spread_neighbours
from .sampling import sample_farthest

__all__ = [
    "Attention",
    "BallMaximum",
    "activate",
    "find_nearest",
    "first_moments",
    "first_moments_backward",
    "hidden",
    "hidden_backward",
    "infer",
    "measure",
    "pack_balls",
    "pool",
    "pool_backward",
    "query_balls",
    "sample_farthest",
    "spread_neighbours",
]
