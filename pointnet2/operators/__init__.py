"""The kernels as PyTorch operators, `torch.ops.votelab.*`, which export and compilation can see.

Each takes the name of a back end first, and checks nothing. The functions and layers of
`pointnet2` choose the back end and check the arguments.
"""

from .abstraction import first_moments, hidden, infer, pack_balls, pool
from .attention import attention
from .boxes import box_counts
from .dense import dense, dense_training, linear, orthogonalise
from .norm import batch_norm
from .pooling import ball_density, ball_maximum, blend
from .residual import pooling_layer, residual_block
from .searches import find_nearest, query_balls, sample_farthest

__all__ = [
    "attention",
    "ball_density",
    "ball_maximum",
    "batch_norm",
    "blend",
    "box_counts",
    "dense",
    "dense_training",
    "find_nearest",
    "first_moments",
    "hidden",
    "infer",
    "linear",
    "orthogonalise",
    "pack_balls",
    "pool",
    "pooling_layer",
    "query_balls",
    "residual_block",
    "sample_farthest",
]
