"""Detectors, their pluggable parts and their losses. Channels come last."""

from .attention import ATTENTION
from .config import LossConfig, ModelConfig
from .head import Proposals
from .losses import DetectionLoss, relation_loss
from .network import Network, Output
from .relation import ARM3D, RELATION, RM3D, Relations

__all__ = [
    "ARM3D",
    "ATTENTION",
    "RELATION",
    "RM3D",
    "DetectionLoss",
    "LossConfig",
    "ModelConfig",
    "Network",
    "Output",
    "Proposals",
    "Relations",
    "relation_loss",
]
