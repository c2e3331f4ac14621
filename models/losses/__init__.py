"""Losses. Only these and the metrics ever see targets."""

from .relation import relation_loss
from .total import DetectionLoss

__all__ = ["DetectionLoss", "relation_loss"]
