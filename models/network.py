"""The detector: cloud → seeds → votes → clusters → relations → proposals."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..pointnet2 import SetAbstraction, gather_rows
from ..utils.errors import InputError
from .backbones import BACKBONES, Seeds
from .coding import BinnedCoding, DirectCoding
from .config import ModelConfig
from .context import CompactNonLocal, ProposalContext
from .draws import default_keys
from .head import Head, Proposals
from .parts import build_part, find_part
from .relation import RELATION, PairRelation, Relations
from .voting import VotePooling, Votes, Voting, pick_clusters

CHANNELS = 128  # of a proposal


class Clusters(NamedTuple):
    xyz: Tensor  # (B, K, 3)
    features: Tensor  # (B, K, CHANNELS)
    indices: Tensor  # (B, K), into the votes


class Output(NamedTuple):
    seeds: Seeds
    seed_logits: Tensor | None  # (B, S, classes + 1), background last; with the direct head
    votes: Votes
    clusters: Clusters
    relations: Relations | None
    proposals: Proposals


class Network(nn.Module):
    """VoteNet. BoxNet leaves out its voting, and MLCVNet adds context on either side of it."""

    def __init__(
        self,
        config: ModelConfig,
        *,
        input_features: int,
        mean_sizes: Sequence[Sequence[float]],
        oriented: bool,
    ) -> None:
        super().__init__()
        self.config = config
        self.backbone = BACKBONES[config.backbone](config, input_features)
        _check(config, self.backbone.seed_count)
        width, classes = self.backbone.channels, len(mean_sizes)
        with_context, direct = config.model == "mlcvnet", config.head == "direct"

        self.seed_classes = nn.Linear(width, classes + 1) if direct else None
        self.voting = None
        if config.model != "boxnet":
            context = CompactNonLocal(width) if with_context else nn.Identity()
            self.voting = Voting(width, config.vote_factor, context, start_on_seeds=direct)
        self.aggregation = (
            VotePooling(width, CHANNELS, radius=0.3, slots=32)
            if config.backbone == "compact"
            else SetAbstraction(width, [CHANNELS] * 3, radius=0.3, slots=16)
        )
        self.context = ProposalContext(width, CHANNELS) if with_context else None
        self.relation = None if config.relation == "none" else _relation_module(config)

        sizes = torch.tensor(mean_sizes, dtype=torch.float32)
        self.head = Head(
            CHANNELS if self.relation is None else 2 * CHANNELS,
            CHANNELS,
            DirectCoding(oriented) if direct else BinnedCoding(sizes, oriented),
            classes,
            objectness=not getattr(self.relation, "predicts_objectness", False),
        )

    def forward(
        self, points: Tensor, partners: Tensor | None = None, keys: Tensor | None = None
    ) -> Output:
        """Detect in (B, N, 3 + F) points.

        `partners` (B, K, pairs) replaces the relation module's own choice. `keys` (B,) are integers
        that fix each scene's random draws; evaluation is repeatable without them too.
        """
        if keys is None:
            keys = default_keys(len(points), self.training, points.device)
        seeds = self.backbone(points)
        seed_logits = None if self.seed_classes is None else self.seed_classes(seeds.features)
        votes = Votes(seeds.xyz, seeds.features) if self.voting is None else self.voting(seeds)

        # More seeds than usual get more proposals.
        wanted, seed_count = self.config.num_target, seeds.xyz.shape[1]
        count = max(wanted * seed_count // self.backbone.seed_count, min(wanted, seed_count))
        indices = pick_clusters(
            self.config.cluster_sampling, count, seeds, votes, keys, seed_logits
        )
        centres = gather_rows(votes.xyz, indices)
        if isinstance(self.aggregation, VotePooling):
            features = self.aggregation(seeds, votes, centres, indices)
        else:
            features = self.aggregation(votes.xyz, votes.features, centres)
        clusters, objectness = Clusters(centres, features, indices), None

        if self.context is not None:
            features = self.context(seeds.features, features)
        relations = self._relate(features, centres, partners, keys)
        if relations is not None:
            features = torch.cat([features, relations.features], dim=-1)
            objectness = relations.objectness_logits
        proposals = self.head(centres, features, objectness)
        return Output(seeds, seed_logits, votes, clusters, relations, proposals)

    def _relate(
        self, features: Tensor, centres: Tensor, partners: Tensor | None, keys: Tensor
    ) -> Relations | None:
        if self.relation is None:
            return None
        if isinstance(self.relation, PairRelation):
            return self.relation(features, centres, partners=partners, keys=keys)
        related = self.relation(features, centres)
        return related if isinstance(related, Relations) else Relations(related)


def _relation_module(config: ModelConfig) -> nn.Module:
    return build_part(
        find_part("--relation", config.relation, RELATION),
        CHANNELS,
        pairs=config.num_pairs,
        pairing=config.pairing,
        kinds=config.relation_kinds,
        objectness=not config.no_objectness_module,
        attention=not config.no_relation_attention,
    )


def _check(config: ModelConfig, seeds: int) -> None:
    if not 2 <= config.num_target <= seeds:
        raise InputError(f"--num_target {config.num_target} must be from 2 to {seeds}, the seeds.")
    if config.relation != "none" and not 1 <= config.num_pairs < config.num_target:
        raise InputError(f"--num_pairs {config.num_pairs} must be from 1 to below --num_target.")
    if not 1 <= config.vote_factor <= 64:
        raise InputError(f"--vote_factor {config.vote_factor} must be from 1 to 64.")
    if config.cluster_sampling == "foreground_fps" and config.head != "direct":
        raise InputError("--cluster_sampling foreground_fps needs --head direct. Use vote_fps.")
