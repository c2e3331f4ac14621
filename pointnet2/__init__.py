"""Point operations and PointNet++ layers, with nothing to compile."""

from .attention import attend, distribute
from .backends import backend_name, is_plain, plain_layers, use_backend
from .layers import MLP, BatchNorm, Dense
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
    "BatchNorm",
    "Dense",
    "FeaturePropagation",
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
    "plain_layers",
    "three_interpolate",
    "three_nn",
    "use_backend",
]
