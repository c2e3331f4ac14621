"""Training, evaluation and detection."""

from ..scenes.scans import DepthFusion, ScanOptions
from .inference import Detector, make_input

__all__ = ["DepthFusion", "Detector", "ScanOptions", "make_input"]
