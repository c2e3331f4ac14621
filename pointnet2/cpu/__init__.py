"""Numba kernels, one function for each of `..operators`."""

from .abstraction import (
    first_moments,
    first_moments_backward,
    hidden,
    hidden_backward,
    infer,
    pool,
    pool_backward,
)
from .attention import attention, attention_backward
from .balls import pack_balls
from .blending import blend, blend_backward
from .boxes import box_counts
from .dense import dense, linear, linear_backward
from .dense_training import dense_training, dense_training_backward
from .density import ball_density
from .neighbours import find_nearest, query_balls
from .norm import batch_norm, batch_norm_backward
from .orthogonal import orthogonalise
from .pooling import ball_maximum, ball_maximum_backward
from .residual import pooling_layer, residual_block
from .sampling import sample_farthest
from .vectors import HAS_BFLOAT16 as HAS_BFLOAT16

__all__ = [
    "attention",
    "attention_backward",
    "ball_density",
    "ball_maximum",
    "ball_maximum_backward",
    "batch_norm",
    "batch_norm_backward",
    "blend",
    "blend_backward",
    "box_counts",
    "dense",
    "dense_training",
    "dense_training_backward",
    "find_nearest",
    "first_moments",
    "first_moments_backward",
    "hidden",
    "hidden_backward",
    "infer",
    "linear",
    "linear_backward",
    "orthogonalise",
    "pack_balls",
    "pool",
    "pool_backward",
    "pooling_layer",
    "query_balls",
    "residual_block",
    "sample_farthest",
]
