"""demo.py: detect in scans, and write the results in the formats that are asked for."""

from .command import DemoOptions, demo
from .formats import export

__all__ = ["DemoOptions", "demo", "export"]
