"""Training, evaluation and detection."""

from ..scenes.scans import ScanOptions
from .inference import Detector, make_input

__all__ = ["Detector", "ScanOptions", "make_input"]
