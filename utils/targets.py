"""What a loss is told about a batch of scenes."""

from typing import NamedTuple

from torch import Tensor

VOTES_PER_POINT = 3  # a point may lie in several boxes


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 7), padded with zeros
    labels: Tensor  # (B, M), -1 for padding
    vote_centres: Tensor  # (B, V, 3), the places that points should vote for
    votes: Tensor  # (B, N, VOTES_PER_POINT), into `vote_centres`; -1 for a point on no object
