"""Heads, each with its box coding and its loss, and the assigners that give them targets."""

from ...utils.parts import Part
from .assigners import Assigner, Assignment, NearestAssigner, SeedAssigner, SurfaceAssigner
from .base import Head
from .binned import BinnedHead
from .direct import DirectHead

HEADS: dict[str, type[Head]] = {"binned": BinnedHead, "direct": DirectHead}
ASSIGNERS: dict[str, type[Assigner]] = {
    "nearest": NearestAssigner,
    "surface": SurfaceAssigner,
    "seed": SeedAssigner,
}
HEAD = Part("head", HEADS, Head).choose("binned")
ASSIGNER = Part("assigner", ASSIGNERS, Assigner).choose("nearest")

__all__ = ["ASSIGNER", "HEAD", "Assigner", "Assignment", "Head"]
