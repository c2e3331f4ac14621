"""Training, evaluation and detection."""

from ..scenes.scans import ScanOptions
from .detector import Detector

__all__ = ["Detector", "ScanOptions"]
