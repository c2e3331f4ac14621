"""One training step. Nothing in it waits for the device."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ...models import DetectionModel, total_loss
from ...pointnet2 import BatchNorm, plain_layers
from ...scenes.batches import Batch
from ...utils.errors import InputError
from .. import processes
from ..config import Schedule, TrainConfig
from ..devices import autocast, uses_bfloat16
from .capture import Captured
from .optimizers import build_optimizers, parts_named

NORMS = BatchNorm, nn.modules.batchnorm._BatchNorm


class Step:
    def __init__(self, network: DetectionModel, config: TrainConfig) -> None:
        self.network, self.plain, schedule = network, config.run.plain, config.schedule
        self.device = next(network.parameters()).device
        self.bfloat16 = uses_bfloat16(config.precision, self.device)
        self.norms = [module for module in network.modules() if isinstance(module, NORMS)]
        self.frozen = [*_freeze(network, schedule), *self.norms * schedule.freeze_norms]
        self.optimizers = build_optimizers(network, schedule, self.bfloat16)
        self.parameters = list(network.parameters())
        self.several, self.clip_norm = processes.count() > 1, schedule.clip_norm
        for norm in self.norms:
            if isinstance(norm, BatchNorm):
                norm.synchronised = self.several and schedule.sync_norm
        buffers = [buffer for buffer in network.buffers() if buffer.dtype == torch.float32]
        self.statistics = _in_one_tensor(buffers or [torch.zeros(1, device=self.device)])
        self.model: nn.Module = DistributedDataParallel(network) if self.several else network
        self.captured = Captured(self._backward, network) if config.run.capture else None

    def start_epoch(self, momentum: float) -> None:
        self.network.train()
        for module in self.frozen:
            module.eval()
        self.set_momentum(momentum)

    def set_momentum(self, momentum: float) -> None:
        if self.captured is not None and any(norm.momentum != momentum for norm in self.norms):
            self.captured.forget()
        for norm in self.norms:
            norm.momentum = momentum

    def __call__(self, parts: Sequence[Batch], learning_rate: float) -> dict[str, Tensor]:
        """Learn from the parts of one batch. Gives the loss terms, and `skipped` if not finite."""
        statistics, scenes = self.statistics.clone(), sum(len(part.points) for part in parts)
        for optimizer in self.optimizers:
            optimizer.zero_grad(set_to_none=self.captured is None)
        values = []
        for part in parts:
            # Processes exchange gradients only after the last part.
            no_sync = getattr(self.model, "no_sync", nullcontext)
            with nullcontext() if part is parts[-1] else no_sync():
                terms = (self.captured or self._backward)(part, len(part.points) / scenes)
            values.append(torch.stack(list(terms.values())) * (len(part.points) / scenes))

        totals = torch.stack(values).sum(dim=0)
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        norms = torch._foreach_norm(gradients)
        probe = torch.stack([*norms, self.statistics.sum(), totals.sum()])
        if self.clip_norm:
            norm = torch.stack(norms).norm()
            nn.utils.clip_grads_with_norm_(self.parameters, self.clip_norm, norm, True)
        totals = torch.cat([totals, (~probe.isfinite().all())[None]])
        if self.several:
            distributed.all_reduce(totals)
            totals /= processes.count()

        skipped = totals[-1] > 0
        self.statistics.copy_(statistics.where(skipped, self.statistics))
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("rate", 1)
            optimizer.found_inf = skipped.float()  # type: ignore[attr-defined]
            optimizer.step()
        return dict(zip([*terms, "skipped"], totals, strict=True))

    def share_statistics(self) -> None:
        """Give every process the first one's running statistics, which are those that are saved."""
        if self.several:
            distributed.broadcast(self.statistics, src=0)

    def _backward(self, batch: Batch, share: float) -> dict[str, Tensor]:
        with plain_layers(self.plain), autocast(self.device, self.bfloat16):
            output = self.model(batch.points, keys=batch.keys)
        terms = total_loss(self.network.loss(output, batch.targets), self.several)
        (terms["loss"] * share).backward()
        return {name: term.detach() for name, term in terms.items()}


def _freeze(network: nn.Module, schedule: Schedule) -> list[nn.Module]:
    """Stop the parts that --freeze names from learning."""
    parts = [part.requires_grad_(False) for part in parts_named(network, schedule, "freeze")]
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("--freeze leaves nothing to train. Leave a part out of it.")
    return parts


def _in_one_tensor(buffers: Sequence[Tensor]) -> Tensor:
    """Move the buffers into one tensor, so that one operation saves or restores them all."""
    joined = torch.cat([buffer.flatten() for buffer in buffers])
    for buffer, part in zip(buffers, joined.split([b.numel() for b in buffers]), strict=True):
        buffer.data = part.view_as(buffer)
    return joined
