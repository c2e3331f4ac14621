"""Convolutions and pooling on sparse tensors. An absent site counts as zero, or not at all."""

import torch
from torch import Tensor, nn

from ..pointnet2 import BatchNorm
from . import operators
from .maps import KernelMap
from .sites import Sites
from .tensor import SparseTensor


class Convolution(nn.Module):
    """It keeps its input's sites or, with stride 2, leads to the coarser ones."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        if stride not in (1, 2):
            raise ValueError(f"the stride must be 1 or 2, but is {stride}")
        self.inputs, self.outputs, self.size, self.stride = inputs, outputs, size, stride
        # The slices lie one under another, so that an optimiser sees the layer as one matrix.
        self.kernel = nn.Parameter(torch.empty(size**3 * inputs, outputs))
        self.reset_parameters()

    @property
    def slices(self) -> Tensor:
        """The kernel as (size³, inputs, outputs). Among the slices, x varies fastest."""
        return self.kernel.view(-1, self.inputs, self.outputs)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.kernel, std=(2 / (self.size**3 * self.outputs)) ** 0.5)

    def connect(self, sites: Sites) -> tuple[Sites, KernelMap]:
        """The output's sites, and the map to them."""
        return sites if self.stride == 1 else sites.coarser, sites.window(self.size, self.stride)

    def forward(self, x: SparseTensor, activation: Tensor | None = None) -> SparseTensor:
        """`activation` is what `BatchNorm.activation` gives. It is applied in the same pass."""
        if (channels := x.features.shape[1]) != self.inputs:  # kernels check no bounds
            raise ValueError(f"a layer for {self.inputs} channels was given {channels}")
        sites, pairs = self.connect(x.sites)
        return SparseTensor(sites, _convolve(x.features, self.slices, pairs, activation))


class GenerativeConvolution(Convolution):
    """A transposed convolution of stride 2, which makes every site that its kernel reaches."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__(inputs, outputs, size, stride=2)

    def reset_parameters(self) -> None:
        bound = (self.size**3 * self.outputs) ** -0.5
        nn.init.uniform_(self.kernel, -bound, bound)

    def connect(self, sites: Sites) -> tuple[Sites, KernelMap]:
        if sites.stride == 1:
            raise ValueError("a generative convolution needs an input of stride 2 or more")
        return sites.generated(self.size)


class NormedConvolution(nn.Module):
    """A convolution, batch norm over the sites of all scenes, and an optional ReLU."""

    def __init__(self, conv: Convolution, relu: bool = True) -> None:
        super().__init__()
        self.conv, self.norm, self.relu = conv, BatchNorm(conv.outputs), relu

    def forward(self, x: SparseTensor) -> SparseTensor:
        if not self.norm.training and operators.backend_for(x.features):
            return self.conv(x, self.norm.activation(relu=self.relu))
        y = self.conv(x)
        if len(y.sites) == 1:  # PyTorch's norm refuses one row, and two copies have its statistics
            return y.with_features(self.norm(y.features.repeat(2, 1), self.relu)[:1])
        return y.with_features(self.norm(y.features, self.relu))


def max_pool(x: SparseTensor) -> SparseTensor:
    """Each channel's maximum in each cell of twice the stride."""
    features, (inputs, outputs, _, count) = x.features, x.sites.window(2, stride=2)
    if backend := operators.backend_for(features):
        best, _ = operators.max_pool(backend, features.float(), inputs, outputs, count)
    else:
        cells = outputs.long()[:, None].expand_as(features)
        best = features.new_full((count, features.shape[1]), -torch.inf)
        best = best.scatter_reduce(0, cells, features.index_select(0, inputs), "amax")
    return SparseTensor(x.sites.coarser, best)


def _convolve(x: Tensor, kernel: Tensor, pairs: KernelMap, activation: Tensor | None) -> Tensor:
    if backend := operators.backend_for(x):
        bfloat16 = torch.is_autocast_enabled("cpu")
        if not torch.is_grad_enabled():
            return operators.convolve(backend, x.float(), kernel, *pairs, activation, bfloat16)
        y = operators.convolve(backend, x.float(), kernel, *pairs, None, bfloat16)
    else:
        y = kernel.new_zeros(pairs.num_outputs, kernel.shape[2])
        for matrix, (inputs, outputs) in zip(kernel, pairs.slices(), strict=True):
            y.index_add_(0, outputs, (x.index_select(0, inputs) @ matrix).to(y.dtype))
    if activation is None:
        return y
    scale, shift, floor = activation
    return torch.addcmul(shift, y, scale).clamp(min=floor.detach())
