"""ARM3D, the attention-based relation module (Lan et al., 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense, Linear, gather_rows, is_plain
from ...pointnet2.layers import linear
from ..layers import OutputLayer
from .pairs import PairRelation, Relations


class ARM3D(PairRelation):
    """Pair each proposal with likely objects, and attend over what the pairs say.

    It plugs into any detector that has (B, K, C) proposal features: give the head
    `Relations.features` beside them, and add `relation_loss` to the detector's own.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(PairRelation.Config):
        """ARM3D."""

        objectness_module: bool = True
        """Pair proposals only with those that ARM3D takes for objects."""
        replace_objectness: bool = True
        """The objectness module also scores the detections, as released, in place of the head."""
        relation_attention: bool = True
        """Weigh a proposal's partners by attention, rather than alike."""

        def unused(self) -> dict[str, str]:
            needs = super().unused()
            if not self.objectness_module:
                needs["replace_objectness"] = "with --no_objectness_module"
            return needs

    def __init__(self, channels: int = 128, config: Config = Config()) -> None:
        super().__init__(channels, config)
        self.selects, self.attends = config.objectness_module, config.relation_attention
        self.replaces_objectness = self.selects and config.replace_objectness
        if self.selects:
            self.objectness = nn.Sequential(
                Dense(channels, channels // 2, bias=True),
                Dense(channels // 2, channels // 4, bias=True),
                OutputLayer(channels // 4, 2),
            )
        self.pair1 = Dense(2 * channels, 2 * channels, bias=True)
        self.pair2 = Dense(2 * channels, channels, bias=True)
        if self.attends:
            self.query = Linear(channels, channels // 4)
            self.key = Linear(channels, channels // 4)
        self.out = Linear(channels, channels)

    def forward(
        self,
        features: Tensor,
        centres: Tensor | None = None,
        *,
        partners: Tensor | None = None,
        keys: Tensor | None = None,
    ) -> Relations:
        """`centres` (B, K, 3) are needed only for nearest or farthest partners."""
        objectness, eligible = None, torch.ones_like(features[..., 0], dtype=torch.bool)
        if self.selects:
            objectness = self.objectness(features)
            eligible = objectness[..., 1] > objectness[..., 0]  # Eq. 2
        if partners is None:
            partners = self.choose_partners(eligible, centres, keys)

        pairs = self.pair2(self._first_pair_layer(features, partners))  # (B, K, P, C); g_θ, Eq. 3
        if self.attends:
            affinity = self.query(pairs).tanh() * self.key(features).tanh()[:, :, None]
            weights = affinity.sum(dim=-1).softmax(dim=-1)  # Eq. 5
        else:
            weights = torch.full_like(pairs[..., 0], 1 / partners.shape[-1])
        related = self.out((weights[..., None] * pairs).sum(dim=2))  # Eq. 6
        return Relations(related, partners, self.classify(pairs), objectness, weights)

    def _first_pair_layer(self, features: Tensor, partners: Tensor) -> Tensor:
        """The layer on [p_i; p_i - p_j]."""
        if is_plain():
            own = features[:, :, None].expand(*partners.shape, -1)
            return self.pair1(torch.cat([own, own - gather_rows(features, partners)], dim=-1))
        # It is linear up to its norm, so it runs once a proposal instead of once a pair.
        of_own, of_difference = self.pair1.linear.weight.chunk(2, dim=1)
        own = linear(features, of_own + of_difference, self.pair1.linear.bias)
        other = gather_rows(linear(features, -of_difference), partners)
        return self.pair1.norm(own[:, :, None] + other, relu=True)
