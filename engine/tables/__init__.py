"""reproduce.py: train and score the rows of a paper's table."""

from .command import ReproduceOptions, reproduce

__all__ = ["ReproduceOptions", "reproduce"]
