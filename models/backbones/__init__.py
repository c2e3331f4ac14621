"""From a cloud to seeds."""

from ...utils.parts import Part
from .base import Backbone, Seeds
from .compact import Compact
from .pointnet2 import PointNet2

BACKBONES: dict[str, type[Backbone]] = {"pointnet2": PointNet2, "compact": Compact}
BACKBONE = Part("backbone", BACKBONES, Backbone).choose("pointnet2")

__all__ = ["BACKBONE", "BACKBONES", "Backbone", "Seeds"]
