"""Point operations and PointNet++ layers, with nothing to compile."""

from .attention import attend, distribute
from .backends import (
    Backend,
    backend_name,
    is_plain,
    pin_backend,
    plain_layers,
    set_default_backend,
    use_backend,
)
from .layers import MLP, BatchNorm, Dense, Linear
from .modules import FeaturePropagation, SetAbstraction
from .ops import (
    ball_query,
    furthest_point_sample,
    gather_operation,
    gather_rows,
    grouping_operation,
    knn,
    three_interpolate,
    three_nn,
)
from .residual import PatchEmbedding, Pooling, ResidualBlock

__all__ = [
    "MLP",
    "Backend",
    "BatchNorm",
    "Dense",
    "FeaturePropagation",
    "Linear",
    "PatchEmbedding",
    "Pooling",
    "ResidualBlock",
    "SetAbstraction",
    "attend",
    "backend_name",
    "ball_query",
    "distribute",
    "furthest_point_sample",
    "gather_operation",
    "gather_rows",
    "grouping_operation",
    "is_plain",
    "knn",
    "pin_backend",
    "plain_layers",
    "set_default_backend",
    "three_interpolate",
    "three_nn",
    "use_backend",
]
