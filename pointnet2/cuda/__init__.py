"""Triton kernels.

Shapes alone decide every launch and nothing waits for the device, so a CUDA graph can capture them.
"""

from .abstraction import (
    first_moments,
    first_moments_backward,
    hidden,
    hidden_backward,
    infer,
    pool,
    pool_backward,
)
from .balls import pack_balls
from .neighbours import find_nearest, query_balls
from .sampling import sample_farthest

__all__ = [
    "find_nearest",
    "first_moments",
    "first_moments_backward",
    "hidden",
    "hidden_backward",
    "infer",
    "pack_balls",
    "pool",
    "pool_backward",
    "query_balls",
    "sample_farthest",
]
