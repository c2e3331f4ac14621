"""Detectors: a batch of points in, proposals out."""

from ...utils.parts import Part
from ..interface import DetectionModel
from .boxnet import BoxNet
from .mlcvnet import MLCVNet
from .tr3d import TR3D
from .votenet import VoteNet

DETECTORS: dict[str, type[DetectionModel]] = {
    "votenet": VoteNet,
    "boxnet": BoxNet,
    "mlcvnet": MLCVNet,
    "tr3d": TR3D,
}
DETECTOR = Part("model", DETECTORS, DetectionModel).choose("votenet")

__all__ = ["DETECTOR", "DETECTORS", "TR3D", "BoxNet", "MLCVNet", "VoteNet"]
