"""Training: the loop, one step of it, the optimisers and the run's folder."""

from .flags import parse_flags
from .loop import train

__all__ = ["parse_flags", "train"]
