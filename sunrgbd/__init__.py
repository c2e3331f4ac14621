"""SUN RGB-D: from the official download, or as VoteNet or MMDetection3D prepared it."""

from .benchmark import CLASSES, MEAN_SIZES
from .folders import open_split

__all__ = ["CLASSES", "MEAN_SIZES", "open_split"]
