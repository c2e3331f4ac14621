"""Optimisers that can skip a step without asking the host, and their schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ..config import Schedule

WARM_UP = 0.02  # of a cosine run
NARROW = 16  # a matrix with a shorter side is an input layer or a gate, which Adam suits better


class Muon(Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024), and scaled to take AdamW's learning rate.

    PyTorch's own works in bfloat16, which most CPUs only emulate, and on one matrix at a time.
    """

    found_inf: Tensor  # 1 to skip the step, as for PyTorch's fused optimisers

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay, "momentum": 0.9})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,), go = self.param_groups, 1 - self.found_inf
        alike = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():
            gradients = torch.stack([matrix.grad for matrix in matrices]).nan_to_num_(0, 0, 0)
            momenta = self.state[matrices[0]].setdefault("momenta", torch.zeros_like(gradients))
            momenta.lerp_(gradients, (1 - group["momentum"]) * go)
            updates = _orthogonalise(gradients.lerp_(momenta, group["momentum"]))
            updates.mul_(0.2 * max(shape) ** 0.5).add_(
                torch.stack(matrices), alpha=group["weight_decay"]
            )
            torch._foreach_sub_(matrices, updates.mul_(group["lr"] * go).unbind())


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps take the singular values of (G, m, n) matrices close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        square = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def build_optimizers(network: nn.Module, schedule: Schedule) -> list[Optimizer]:
    if schedule.optimizer == "adam":
        return [
            torch.optim.Adam(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
        ]
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, p in network.named_parameters():
        is_output = name.startswith(("head.mlp.2.", "voting.mlp.2.", "seed_classes."))
        (hidden if p.dim() == 2 and min(p.shape) >= NARROW and not is_output else rest).append(p)
    return [
        Muon(hidden, schedule.weight_decay),
        torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


def learning_rate(schedule: Schedule, epochs_done: float) -> float:
    if schedule.lr_schedule == "steps":
        decays = zip(schedule.lr_decay_steps, schedule.lr_decay_rates, strict=True)
        return schedule.learning_rate * math.prod(r for epoch, r in decays if epochs_done >= epoch)
    assert schedule.max_epoch is not None
    done = epochs_done / schedule.max_epoch
    return schedule.learning_rate * min(1, done / WARM_UP) * (1 + math.cos(math.pi * done)) / 2


def norm_momentum(schedule: Schedule, epoch: int) -> float:
    decay = schedule.bn_decay_rate ** (epoch // schedule.bn_decay_step)
    return max(schedule.bn_momentum * decay, 0.001)


def batch_size(schedule: Schedule, epoch: int) -> int:
    return max(
        1, schedule.batch_size // 2 if epoch < schedule.half_batch_epochs else schedule.batch_size
    )
