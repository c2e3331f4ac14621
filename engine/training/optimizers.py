"""Optimisers that can skip a step without asking the host, and their schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...models import DetectionModel
from ...pointnet2.orthogonal import orthogonalise
from ...utils.errors import InputError
from ..config import Schedule

WARM_UP = 0.02  # of a cosine or trapezoid run
DESCENT = 0.7  # of a trapezoid run
SLOW = 0.1  # the share of the rate for --slow_parts


class Muon(Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024), and scaled to take AdamW's learning rate.

    PyTorch's own works in bfloat16, even where a CPU only emulates it, and on one matrix at a time.
    """

    found_inf: Tensor  # 1 to skip the step, as for PyTorch's fused optimisers

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, bfloat16: bool) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay, "momentum": 0.9})
        self.bfloat16 = bfloat16  # for the products

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,), go = self.param_groups, 1 - self.found_inf
        renewal, rate = (1 - group["momentum"]) * go, group["lr"] * go
        alike = defaultdict(list)
        for matrix in group["params"]:
            alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():
            gradients = torch.stack([_gradient(m) for m in matrices]).nan_to_num_(0, 0, 0)
            if "momenta" not in (state := self.state[matrices[0]]):
                state["momenta"] = torch.zeros_like(gradients)
            momenta = state["momenta"].lerp_(gradients, renewal)
            directions = gradients.lerp_(momenta, group["momentum"]).flatten(2)
            updates = orthogonalise(directions, self.bfloat16)
            updates = updates.mul_(0.2 * max(updates.shape[1:]) ** 0.5).unflatten(2, shape[1:])
            updates.add_(torch.stack(matrices), alpha=group["weight_decay"])
            # A matrix that took no part in this step stays as it is, as under PyTorch's optimisers.
            rows = [row for row, matrix in enumerate(matrices) if matrix.grad is not None]
            updates.mul_(rate)
            if rows:
                torch._foreach_sub_([matrices[row] for row in rows], [updates[row] for row in rows])


def _gradient(matrix: Tensor) -> Tensor:
    return torch.zeros_like(matrix) if matrix.grad is None else matrix.grad


def build_optimizers(
    network: DetectionModel, schedule: Schedule, bfloat16: bool
) -> list[Optimizer]:
    """A group's `rate`, where it has one, multiplies the schedule's learning rate."""
    roles, muon = network.parameter_roles(), schedule.optimizer == "muon"
    slow = {p for part in parts_named(network, schedule, "slow_parts") for p in part.parameters()}
    hidden: dict[float, list[Tensor]] = defaultdict(list)
    rest: dict[float, list[Tensor]] = {1: []}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = schedule.output_rate if roles[name] == "output" else 1
            by_rate = hidden if muon and roles[name] == "hidden" else rest
            by_rate.setdefault(rate * SLOW if parameter in slow else rate, []).append(parameter)
    groups = [{"params": group, "rate": rate} for rate, group in rest.items() if group]

    optimizers: list[Optimizer] = []
    for rate, matrices in hidden.items():
        optimizers.append(Muon(matrices, schedule.weight_decay, bfloat16))
        optimizers[-1].param_groups[0]["rate"] = rate
    if groups and muon:
        optimizers.append(torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True))
    elif groups:
        adam = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
        optimizers.append(adam(groups, weight_decay=schedule.weight_decay, fused=True))
    return optimizers


def parts_named(network: nn.Module, schedule: Schedule, flag: str) -> list[nn.Module]:
    """The parts that a flag lists. An inner one is named with dots, as backbone.down is."""
    modules, names = dict(network.named_modules()), getattr(schedule, flag)
    for name in names:
        if name not in modules:
            parts = ", ".join(dict(network.named_children()))
            raise InputError(f"--{flag} {name} is no part of the network. It has {parts}.")
    return [modules[name] for name in names]


def learning_rate(schedule: Schedule, epochs_done: float) -> float:
    if schedule.lr_schedule == "steps":
        decays = zip(schedule.lr_decay_steps, schedule.lr_decay_rates, strict=True)
        return schedule.learning_rate * math.prod(r for epoch, r in decays if epochs_done >= epoch)
    assert schedule.max_epoch is not None
    done = epochs_done / schedule.max_epoch
    if schedule.lr_schedule == "trapezoid":
        return schedule.learning_rate * min(done / WARM_UP, 1, (1 - done) / DESCENT)
    return schedule.learning_rate * min(1, done / WARM_UP) * (1 + math.cos(math.pi * done)) / 2


def norm_momentum(schedule: Schedule, epoch: int) -> float:
    decay = schedule.bn_decay_rate ** (epoch // schedule.bn_decay_step)
    return max(schedule.bn_momentum * decay, 0.001)


def batch_size(schedule: Schedule, epoch: int) -> int:
    return max(
        1, schedule.batch_size // 2 if epoch < schedule.half_batch_epochs else schedule.batch_size
    )
