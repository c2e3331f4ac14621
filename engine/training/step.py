"""One training step. Nothing in it waits for the device."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ...models import DetectionLoss, Network
from ...pointnet2 import BatchNorm, plain_layers
from ...scenes.batches import Batch
from .. import processes
from ..config import TrainConfig
from ..devices import autocast, uses_bfloat16
from .capture import Captured
from .optimizers import build_optimizers


class Step:
    def __init__(self, network: Network, config: TrainConfig) -> None:
        self.network, self.plain = network, config.running.plain
        self.device = next(network.parameters()).device
        self.bfloat16 = uses_bfloat16(config.precision, self.device)
        self.optimizers = build_optimizers(network, config.schedule)
        several = processes.count() > 1
        self.loss = DetectionLoss(network, config.loss, across_processes=several)
        self.norms = [module for module in network.modules() if isinstance(module, BatchNorm)]
        for norm in self.norms:
            norm.synchronised = several and config.schedule.sync_norm
        self.statistics = _in_one_tensor([b for b in network.buffers() if b.dtype == torch.float32])
        self.model: nn.Module = network
        if several:
            self.model = DistributedDataParallel(network)
        self.captured = Captured(self._backward, network) if config.running.capture else None

    def start_epoch(self, momentum: float) -> None:
        self.network.train()
        if self.captured is not None and momentum != self.norms[0].momentum:
            self.captured.forget()
        for module in self.network.modules():
            if isinstance(module, BatchNorm | nn.modules.batchnorm._BatchNorm):
                module.momentum = momentum

    def __call__(self, parts: Sequence[Batch], learning_rate: float) -> dict[str, Tensor]:
        """Learn from the parts of one batch. Gives the loss terms, and `skipped` if not finite."""
        statistics, scenes = self.statistics.clone(), sum(len(part.points) for part in parts)
        self.network.zero_grad(set_to_none=self.captured is None)
        values = []
        for part in parts:
            # Processes exchange gradients only after the last part.
            no_sync = getattr(self.model, "no_sync", nullcontext)
            with nullcontext() if part is parts[-1] else no_sync():
                terms = (self.captured or self._backward)(part, len(part.points) / scenes)
            values.append(torch.stack(list(terms.values())) * (len(part.points) / scenes))

        totals = torch.stack(values).sum(dim=0)
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        probe = torch.stack([*torch._foreach_norm(gradients), self.statistics.sum(), totals.sum()])
        totals = torch.cat([totals, (~probe.isfinite().all())[None]])
        if processes.count() > 1:
            distributed.all_reduce(totals)
            totals /= processes.count()

        skipped = totals[-1] > 0
        self.statistics.copy_(statistics.where(skipped, self.statistics))
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.found_inf = skipped.float()  # type: ignore[attr-defined]
            optimizer.step()
        return dict(zip([*terms, "skipped"], totals, strict=True))

    def share_statistics(self) -> None:
        """Give every process the first one's running statistics, which are those that are saved."""
        if processes.count() > 1:
            distributed.broadcast(self.statistics, src=0)

    def _backward(self, batch: Batch, share: float) -> dict[str, Tensor]:
        with plain_layers(self.plain), autocast(self.device, self.bfloat16):
            output = self.model(batch.points, keys=batch.keys)
        terms = self.loss(output, batch.targets)
        (terms["loss"] * share).backward()
        return {name: term.detach() for name, term in terms.items()}


def _in_one_tensor(buffers: Sequence[Tensor]) -> Tensor:
    """Move the buffers into one tensor, so that one operation saves or restores them all."""
    joined = torch.cat([buffer.flatten() for buffer in buffers])
    for buffer, part in zip(buffers, joined.split([b.numel() for b in buffers]), strict=True):
        buffer.data = part.view_as(buffer)
    return joined
