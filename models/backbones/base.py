"""What a detector asks of a backbone."""

from typing import NamedTuple

from torch import Tensor, nn


class Seeds(NamedTuple):
    xyz: Tensor  # (B, S, 3), in farthest-point order
    features: Tensor  # (B, S, C)
    indices: Tensor  # (B, S), into the input cloud


class Backbone(nn.Module):
    """Built from a `Task`. It maps (B, N, 3 + F) points, xyz first, to `Seeds`."""

    num_seeds: int  # in a room of the usual size
    width: int  # of a seed's features
