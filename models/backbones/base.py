"""What the backbones share: four levels down, two back up, and room for attention after each."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from ...utils.errors import InputError
from ..attention import ATTENTION
from ..config import ModelConfig
from ..parts import build_part, find_part

LEVEL_OF_PLACE = (0, 1, 2, 3, 2, 1)


class Seeds(NamedTuple):
    xyz: Tensor  # (B, S, 3)
    features: Tensor  # (B, S, C)
    indices: Tensor  # (B, S), into the input cloud


class Backbone(nn.Module):
    """Takes (B, N, 3 + F) points, xyz first. The seeds are the centres of its second level."""

    seed_count: int  # in a room of the usual size
    channels: int

    def _add_attention(
        self, config: ModelConfig, centres: Sequence[int], widths: Sequence[int]
    ) -> None:
        """Given each level's number of centres and width."""
        self.attention = nn.ModuleDict()
        if config.attention == "none":
            return
        block = find_part("--attention", config.attention, ATTENTION)
        places, reduction = tuple(range(1, len(LEVEL_OF_PLACE) + 1)), config.attention_reduction
        for place in config.attention_after or getattr(block, "places", places):
            if place not in places:
                raise InputError(f"--attention_after {place} is no layer. Use 1 to {len(places)}.")
            level = LEVEL_OF_PLACE[place - 1]
            if not 1 <= reduction <= (most := min(widths[level], centres[level])):
                raise InputError(f"--attention_reduction {reduction} must be from 1 to {most}.")
            sizes = {"points": centres[level], "neighbours": 20 if centres[level] >= 1024 else 10}
            self.attention[str(place)] = build_part(
                block, widths[level], reduction=reduction, **sizes
            )

    def _attend(self, place: int, xyz: Tensor, features: Tensor) -> Tensor:
        if str(place) not in self.attention:
            return features
        return self.attention[str(place)](xyz, features)
