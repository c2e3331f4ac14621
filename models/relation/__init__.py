"""Relation modules: (B, K, C) proposal features and their centres in, relation features out."""

from .arm3d import ARM3D
from .pairs import PairRelation, Relations
from .rm3d import RM3D

RELATION = {"3drm": RM3D, "arm3d": ARM3D}

__all__ = ["ARM3D", "RELATION", "RM3D", "PairRelation", "Relations"]
