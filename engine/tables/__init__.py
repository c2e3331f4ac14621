"""reproduce.py: train and score the rows of a paper's table, or of a user's own."""

from .command import ReproduceOptions, reproduce

__all__ = ["ReproduceOptions", "reproduce"]
