"""The forward and backward pass as a CUDA graph, which costs the host one launch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...scenes.batches import Batch
from ...utils.targets import Targets

Backward = Callable[[Batch, float], dict[str, Tensor]]


class Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch  # where it reads
    terms: dict[str, Tensor]  # where it writes; it also adds to the parameters' gradients


class Captured:
    """Keeps a graph for each shape of batch. The gradients must stay where they are."""

    def __init__(self, backward: Backward, network: nn.Module) -> None:
        self.backward = backward
        self.graphs: dict[tuple[object, ...], Graph | None] = {}
        for parameter in network.parameters():
            parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None

    def forget(self) -> None:
        """For when a number that the graphs hold as a constant has changed."""
        self.graphs.clear()

    def __call__(self, batch: Batch, share: float) -> dict[str, Tensor]:
        kind = (share, *(tensor.shape for tensor in batch.tensors()))
        if kind not in self.graphs:  # the first of its kind compiles kernels, which no graph can
            self.graphs[kind] = None
            return self.backward(batch, share)
        graph = self.graphs[kind] = self.graphs[kind] or self._record(batch, share)
        for fixed, tensor in zip(graph.batch.tensors(), batch.tensors(), strict=True):
            fixed.copy_(tensor)
        graph.graph.replay()
        return graph.terms

    def _record(self, batch: Batch, share: float) -> Graph:
        points, keys, *targets = (tensor.clone() for tensor in batch.tensors())
        fixed, graph = Batch(points, keys, Targets(*targets)), torch.cuda.CUDAGraph()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            terms = self.backward(fixed, share)
        return Graph(graph, fixed, terms)
