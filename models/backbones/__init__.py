"""From a cloud to seeds."""

from .base import Backbone, Seeds
from .compact import Compact
from .pointnet2 import PointNet2

BACKBONES = {"pointnet2": PointNet2, "compact": Compact}

__all__ = ["BACKBONES", "Backbone", "Compact", "PointNet2", "Seeds"]
