"""The summary of a box, as `..boxes` defines it."""

from torch import Tensor

from .dispatch import operator


@operator
def box_counts(backend: str, xyz: Tensor, boxes: Tensor, nodes: int) -> Tensor:
    return xyz.new_empty(*boxes.shape[:2], nodes**3)
