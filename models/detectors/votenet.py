"""VoteNet (Qi et al., 2019)."""

from dataclasses import dataclass

from torch import nn

from ...utils.errors import InputError, require_at_least
from ...utils.parts import Part
from ...utils.targets import Targets
from ..heads import ASSIGNER, Assigner
from ..losses import Mean, mean_where
from ..proposals import SeedTargets, Voting, vote_errors
from .boxnet import BoxNet, Stages

MOST_VOTES = 64


class VoteNet(BoxNet):
    """Each seed votes for the centre of its object, and proposals form among the votes."""

    @dataclass(frozen=True, kw_only=True)
    class Config(BoxNet.Config):
        """The detector's parts, its votes and its proposals."""

        assigner: Part[Assigner] = ASSIGNER
        vote_factor: int = 1
        """Votes for each seed."""
        vote_spread: float = 1.0
        """How far untrained votes scatter. At 1 it is about a metre, which is slow to unlearn."""
        vote_weight: float = 10.0
        """The weight of the loss on votes."""

        def __post_init__(self) -> None:
            super().__post_init__()
            require_at_least(0, self, "vote_spread", "vote_weight")
            if not 1 <= self.vote_factor <= MOST_VOTES:
                raise InputError(
                    f"--vote_factor {self.vote_factor} must be from 1 to {MOST_VOTES}."
                )

    config: Config

    def make_voting(self, seed_width: int, context: nn.Module | None = None) -> Voting:
        return Voting(seed_width, self.config.vote_factor, self.config.vote_spread, context)

    def seed_loss(self, output: Stages, on_seeds: SeedTargets, targets: Targets) -> dict[str, Mean]:
        errors = vote_errors(output.votes, on_seeds)
        vote = mean_where(errors, on_seeds.weights, self.config.vote_weight)
        return super().seed_loss(output, on_seeds, targets) | {"vote": vote}
