"""Attention blocks: (B, N, 3) positions and (B, N, C) features in, (B, N, C) features out."""

from torch import nn

from .channel import CAA, DualAttention
from .gates import CBAM, SqueezeExcitation
from .point_transformer import PointTransformer
from .self_attention import CrissCross, NonLocal, OffsetAttention, PointAttention, ShapeContext

ATTENTION: dict[str, type[nn.Module]] = {
    "non_local": NonLocal,
    "criss_cross": CrissCross,
    "se": SqueezeExcitation,
    "cbam": CBAM,
    "dual": DualAttention,
    "a_scn": ShapeContext,
    "point_attention": PointAttention,
    "caa": CAA,
    "offset": OffsetAttention,
    "point_transformer": PointTransformer,
}
