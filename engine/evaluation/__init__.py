"""Scoring a detector, or files of its boxes, on a data set."""

from .command import evaluate
from .options import EvalOptions

__all__ = ["EvalOptions", "evaluate"]
