"""What our backbones share: four levels down, two back up, and room for attention after each."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...utils.errors import InputError
from ...utils.parts import Part
from ..attention import ATTENTION
from .base import Backbone

LEVELS = 4
LEVEL_OF_PLACE = {1: 0, 2: 1, 3: 2, 4: 3, 5: 2, 6: 1}
BLOCK_ARGUMENTS = ("points", "neighbours", "reduction")


class Pyramid(Backbone):
    """The seeds are the centres of its second level."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        attention: Part[nn.Module] = Part("attention", ATTENTION, nn.Module, optional=True)
        attention_after: tuple[int, ...] = ()
        """The layers, from 1 to 6, that a block follows. None given: as published."""
        attention_reduction: int = 8
        """How many times narrower a block's queries, keys and gates are than its input."""
        attention_gates: bool = False
        """Blend each block in through a learnt gate, so that a new one starts as an identity."""

        def unused(self) -> dict[str, str]:
            if not self.attention:
                flags = "attention_after", "attention_reduction", "attention_gates"
                return dict.fromkeys(flags, "without --attention")
            if "reduction" not in self.block_needs:
                return {"attention_reduction": "without a block that needs a reduction"}
            return {}

        @property
        def block_needs(self) -> Sequence[str]:
            """Which of `BLOCK_ARGUMENTS` a block's constructor is given."""
            return _declared_needs(self.attention) if self.attention else ()

        def require_levels(self, count: int, *flags: str, least: float = 1e-6) -> None:
            for flag in flags:
                values = getattr(self, flag)
                if len(values) != count or not all(value >= least for value in values):
                    kind = "positive numbers" if least else "numbers, none of them negative"
                    raise InputError(f"--{flag} takes {count} {kind}, with commas between them.")

    def add_attention(self, config: Config, centres: Sequence[int], widths: Sequence[int]) -> None:
        """Given each level's number of centres and width."""
        if list(centres) != sorted(centres, reverse=True) or centres[-1] < 16:
            raise InputError(
                "--level_centres must fall from each level to the next, to 16 or more."
            )
        self.attention, self.gates = nn.ModuleDict(), nn.ParameterDict()
        if not config.attention:
            return
        published = getattr(config.attention.cls, "places", LEVEL_OF_PLACE)
        for place in config.attention_after or published:
            if place not in LEVEL_OF_PLACE:
                raise InputError(f"--attention_after {place} is no layer. Use 1 to 6.")
            level = LEVEL_OF_PLACE[place]
            self.attention[str(place)] = build_block(config, widths[level], centres[level])
            if config.attention_gates:
                self.gates[str(place)] = nn.Parameter(torch.zeros(1))

    def attend(self, place: int, xyz: Tensor, features: Tensor) -> Tensor:
        if str(place) not in self.attention:
            return features
        attended = self.attention[str(place)](xyz, features)
        if not self.gates:
            return attended
        return features + self.gates[str(place)] * (attended - features)


def _declared_needs(block: Part[nn.Module]) -> Sequence[str]:
    """A class that has no `needs` of its own must take just what it inherits.

    Otherwise it would fall back on its own defaults, and differ from the weights stored for it.
    """
    needs = getattr(block.cls, "needs", ())
    parameters = inspect.signature(block.cls).parameters
    named = tuple(name for name in BLOCK_ARGUMENTS if name in parameters)
    allowed = set(needs) <= set(BLOCK_ARGUMENTS)
    if not (allowed if "needs" in vars(block.cls) else set(needs) == set(named)):
        raise InputError(
            f"--attention {block.name} must declare which of {', '.join(BLOCK_ARGUMENTS)} its "
            f"constructor is given. Write `needs = {named}` in the class."
        )
    return needs


def build_block(config: Pyramid.Config, width: int, points: int) -> nn.Module:
    reduction, most = config.attention_reduction, min(width, points)
    if "reduction" in config.block_needs and not 1 <= reduction <= most:
        raise InputError(f"--attention_reduction {reduction} must be from 1 to {most}.")
    known = {"points": points, "neighbours": 20 if points >= 1024 else 10, "reduction": reduction}
    return config.attention.build(width, **{name: known[name] for name in config.block_needs})
