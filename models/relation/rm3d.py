"""3DRM, the pair-wise relation module (Lan et al., 2021)."""

import torch
from torch import Tensor

from ...pointnet2 import BatchNorm, Linear, gather_rows
from .pairs import PairRelation, Relations


class RM3D(PairRelation):
    """A pair is the sum of its two proposals, and all partners count alike."""

    def __init__(
        self, channels: int = 128, config: PairRelation.Config = PairRelation.Config()
    ) -> None:
        super().__init__(channels, config)
        self.widen = Linear(channels, 2 * channels)
        self.norm = BatchNorm(2 * channels)
        self.out = Linear(2 * channels, channels)

    def forward(
        self,
        features: Tensor,
        centres: Tensor | None = None,
        *,
        partners: Tensor | None = None,
        keys: Tensor | None = None,
    ) -> Relations:
        if partners is None:
            everyone = torch.ones_like(features[..., 0], dtype=torch.bool)
            partners = self.choose_partners(everyone, centres, keys)
        pairs = features[:, :, None] + gather_rows(features, partners)  # (B, K, P, C)
        related = self.out(self.norm(self.widen(pairs)).mean(dim=2))
        return Relations(related, partners, self.classify(pairs))
