"""The one way from points to boxes, which `Detector`, `eval.py` and validation share."""

from .detector import Detector
from .postprocessing import PUBLISHED, PostProcessing
from .predictor import Predictor, TileEvidence
from .views import NetworkInput, View, make_input, views_of

__all__ = [
    "PUBLISHED",
    "Detector",
    "NetworkInput",
    "PostProcessing",
    "Predictor",
    "TileEvidence",
    "View",
    "make_input",
    "views_of",
]
