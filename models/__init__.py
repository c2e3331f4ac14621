"""Detectors, their pluggable parts and their losses. Channels come last."""

from .adaptation import Axis
from .attention import ATTENTION
from .backbones import BACKBONES, Backbone, Seeds
from .detectors import DETECTOR, DETECTORS, TR3D, BoxNet, MLCVNet, VoteNet
from .interface import DetectionModel, Output, Proposals, Task
from .layers import OutputLayer
from .losses import Mean, mean_where, total_loss
from .relation import ARM3D, RELATION, RM3D, Relations, relation_loss

__all__ = [
    "ARM3D",
    "ATTENTION",
    "BACKBONES",
    "DETECTOR",
    "DETECTORS",
    "RELATION",
    "RM3D",
    "TR3D",
    "Axis",
    "Backbone",
    "BoxNet",
    "DetectionModel",
    "MLCVNet",
    "Mean",
    "Output",
    "OutputLayer",
    "Proposals",
    "Relations",
    "Seeds",
    "Task",
    "VoteNet",
    "mean_where",
    "relation_loss",
    "total_loss",
]
