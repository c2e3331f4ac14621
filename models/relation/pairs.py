"""What 3DRM and ARM3D share: choosing partners, and telling how a pair is related."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ...pointnet2 import BatchNorm, Dense, Linear
from ...utils.errors import InputError, require_at_least
from ..draws import default_keys, draw_below


class Relations(NamedTuple):
    features: Tensor  # (B, K, C)
    partners: Tensor | None = None  # (B, K, P), into the proposals
    logits: dict[str, Tensor] | None = None  # by kind, (B, K, P, 2); only where a loss can use them
    objectness_logits: Tensor | None = None  # (B, K, 2)
    weights: Tensor | None = None  # (B, K, P), the attention that each partner gets


class PairRelation(nn.Module):
    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The relation module."""

        num_pairs: int = 8
        """Partners for each proposal."""
        pairing: Literal["random", "nearest", "farthest"] = "random"
        """How partners are chosen."""
        relation_kinds: Literal["semantic", "spatial", "both"] = "both"
        """The relations that pairs are trained to tell."""

        def __post_init__(self) -> None:
            require_at_least(1, self, "num_pairs")

        def unused(self) -> dict[str, str]:
            return {
                "semantic": dict.fromkeys(
                    ("spatial_weights", "spatial_label"), "without spatial relations"
                ),
                "spatial": {"semantic_weights": "without semantic relations"},
                "both": {},
            }[self.relation_kinds]

    def __init__(self, channels: int, config: Config) -> None:
        super().__init__()
        self.pairs, self.pairing, kinds = config.num_pairs, config.pairing, config.relation_kinds
        self.shared = Linear(channels, channels)
        names = ["semantic", "spatial"] if kinds == "both" else [kinds]
        self.classifiers = nn.ModuleDict({name: _Classifier(channels) for name in names})

    def choose_partners(
        self, eligible: Tensor, centres: Tensor | None, keys: Tensor | None
    ) -> Tensor:
        """Partners (B, K, P) from the (B, K) eligible proposals, or from all if too few are."""
        scenes, count = eligible.shape
        if self.pairs >= count:
            raise InputError(f"--num_pairs {self.pairs} must be below the {count} proposals.")
        if self.pairing != "random":
            if centres is None:
                raise ValueError(f"{self.pairing} pairing needs the proposals' centres")
            return self._by_distance(eligible, centres.detach())

        if keys is None:
            keys = default_keys(scenes, self.training, eligible.device)
        available = eligible.sum(dim=1)
        draws = draw_below(
            available.where(available >= self.pairs, count), keys, count * self.pairs
        )
        eligible_first = (~eligible).byte().argsort(dim=1, stable=True)
        partners = eligible_first.gather(1, draws).where(draws < available[:, None], draws)
        return partners.unflatten(1, (count, self.pairs))

    def classify(self, pair_features: Tensor) -> dict[str, Tensor] | None:
        if not (self.training or torch.is_grad_enabled()):
            return None
        shared = self.shared(pair_features)
        return {name: classifier(shared) for name, classifier in self.classifiers.items()}

    def _by_distance(self, eligible: Tensor, centres: Tensor) -> Tensor:
        cost = (centres[:, :, None] - centres[:, None]).square().sum(dim=-1)
        cost = cost if self.pairing == "nearest" else -cost
        enough = eligible.sum(dim=1, keepdim=True) > self.pairs
        cost = cost.masked_fill((enough & ~eligible)[:, None], torch.inf)
        cost.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        return cost.topk(self.pairs, largest=False).indices


def relate(
    module: nn.Module, features: Tensor, centres: Tensor, keys: Tensor, partners: Tensor | None
) -> Relations:
    """Call any relation module. One that draws no partners takes only features and centres."""
    if isinstance(module, PairRelation):
        return module(features, centres, partners=partners, keys=keys)
    related = module(features, centres)
    return related if isinstance(related, Relations) else Relations(related)


class _Classifier(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = BatchNorm(channels)
        self.hidden = Dense(channels, channels, bias=True)
        self.out = Linear(channels, 2)

    def forward(self, shared: Tensor) -> Tensor:
        return self.out(self.hidden(self.norm(shared, relu=True)))
