"""Any scan file, array or depth sequence, as clean points in metres with z up."""

from .cloud import Cloud
from .formats import SCAN_SUFFIXES, read_points
from .fusion import DepthFusion
from .load import Scan, load_scan
from .options import ScanOptions

__all__ = [
    "SCAN_SUFFIXES",
    "Cloud",
    "DepthFusion",
    "Scan",
    "ScanOptions",
    "load_scan",
    "read_points",
]
