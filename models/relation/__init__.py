"""Relation modules: (B, K, C) proposal features and their centres in, relation features out."""

from torch import nn

from ...utils.parts import Part
from .arm3d import ARM3D
from .losses import RelationLoss, relation_loss
from .pairs import Relations, relate
from .rm3d import RM3D

RELATION: dict[str, type[nn.Module]] = {"3drm": RM3D, "arm3d": ARM3D}
RELATION_MODULE = Part("relation", RELATION, nn.Module, optional=True)

__all__ = [
    "ARM3D",
    "RELATION",
    "RELATION_MODULE",
    "RM3D",
    "RelationLoss",
    "Relations",
    "relate",
    "relation_loss",
]
