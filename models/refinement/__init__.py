"""What is done with a proposal once it has a box."""

from ...utils.parts import Part
from .facing import Facing
from .second_look import Look, SecondLook

REFINEMENT = Part("refinement", {"second_look": SecondLook}, SecondLook, optional=True)

__all__ = ["REFINEMENT", "Facing", "Look", "SecondLook"]
