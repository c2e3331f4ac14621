"""What a loss is told about a batch of scenes."""

from typing import NamedTuple

from torch import Tensor

BOXES_PER_POINT = 3  # a point may lie in several boxes
IGNORED = -2  # in place of a box, for a point that is taught neither as object nor as background


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 7), padded with zeros
    labels: Tensor  # (B, M), -1 for padding
    point_boxes: Tensor  # (B, N, BOXES_PER_POINT), into `boxes`; -1 for none, or IGNORED
    vote_centres: Tensor  # (B, M, 3), the place that each box's points should vote for
    labelled_classes: Tensor  # (B, C) bool; objects of the other classes may have no box
    facing: Tensor  # (B, M), in radians like yaw; NaN where no front is labelled
