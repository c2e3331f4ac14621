"""demo.py: detect in scans, and write the boxes and three ways to look at them."""

from .command import DemoOptions, demo

__all__ = ["DemoOptions", "demo"]
