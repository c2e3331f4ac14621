"""Pointwise layers on (..., C) tensors. Channels come last everywhere."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from . import operators
from .backends import kernel_backend, multiplies_bfloat16


class BatchNorm(nn.Module):
    """Batch norm over every axis but the last, with an optional ReLU in the same pass."""

    running_mean: Tensor
    running_var: Tensor
    eps = 1e-5

    def __init__(self, channels: int, momentum: float = 0.1) -> None:
        super().__init__()
        self.momentum = momentum
        self.synchronised = False  # whether the batch spans all processes
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor, relu: bool = False) -> Tensor:
        if self.training and self.synchronised:  # PyTorch's own norm cannot synchronise CPUs
            rows = x.reshape(-1, x.shape[-1])
            wide = rows.double()
            moments = torch.stack([wide.sum(dim=0), wide.square().sum(dim=0)])
            scale, shift, floor = self.activation(moments, rows.shape[0], relu)
            return torch.addcmul(shift, x, scale).clamp(min=floor.detach()).to(x.dtype)
        # PyTorch's own norm also loses digits on a tall CPU matrix.
        if self.training and x.dtype != torch.float16 and (backend := kernel_backend("norm", x)):
            h, statistics = operators.batch_norm(backend, x, self.weight, self.bias, self.eps, relu)
            self.track(statistics)
            return h
        return self._builtin(x).relu_() if relu else self._builtin(x)

    def activation(self, moments: Tensor | None = None, rows: int = 0, relu: bool = True) -> Tensor:
        """Scale, shift and floor, (3, C), such that max(x · scale + shift, floor) is this layer.

        Training needs the sums of x and x² over `rows` rows, as (2, C) float64 `moments`, and moves
        the running statistics.
        """
        mean, variance = self.running_mean, self.running_var
        if self.training:
            assert moments is not None
            count: Tensor | int = rows
            if self.synchronised:
                totals = _SumOverProcesses.apply(functional.pad(moments, (0, 1), value=rows))
                moments, count = totals[:, :-1], totals[0, -1].detach()
            mean, mean_square = moments / count
            variance = (mean_square - mean * mean).clamp(min=0)
            with torch.no_grad():
                unbiased = variance * (count / (count - (count > 1) * 1))
                self.running_mean.lerp_(mean.to(self.running_mean), self.momentum)
                self.running_var.lerp_(unbiased.to(self.running_var), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        floor = torch.full_like(scale, 0 if relu else -torch.inf)
        return torch.stack([scale, self.bias - mean * scale, floor]).to(self.weight.dtype)

    def track(self, statistics: Tensor) -> None:
        """Move the running statistics towards those that a kernel found in a batch."""
        mean, variance, _ = statistics.unbind()
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance, self.momentum)

    def learnt(self) -> list[Tensor]:
        return [self.weight, self.bias, self.running_mean, self.running_var]

    def _builtin(self, x: Tensor) -> Tensor:
        # A transposed view of channels-first memory goes in as it lies.
        channels_first = not x.is_contiguous() and x.dim() > 2
        y = functional.batch_norm(
            x.movedim(-1, 1) if channels_first else x.reshape(-1, x.shape[-1]),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training,
            self.momentum,
            self.eps,
        )
        return y.movedim(1, -1) if channels_first else y.view(x.shape)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    backend, dtype = _linear_kernel(x, weight)
    if backend is None:
        return functional.linear(x, weight, bias)
    return operators.linear(backend, x.to(dtype), weight, bias)


class Linear(nn.Linear):
    """PyTorch's layer, with our kernel on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dense(nn.Module):
    """A linear map, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.linear = Linear(inputs, outputs, bias)
        self.norm = BatchNorm(outputs)

    def forward(self, x: Tensor, beside: Tensor | None = None) -> Tensor:
        """Any channels `beside` follow those of `x`. The kernel needs no joined copy of them."""
        layer, norm = self.linear, self.norm
        if (backend := folding_backend(norm, x)) and (beside is None or beside.dtype == x.dtype):
            learnt = layer.weight, layer.bias, norm.learnt(), norm.eps
            return operators.dense(backend, x, beside, *learnt)
        backend, dtype = _linear_kernel(x, weight := layer.weight)
        if backend is None or not norm.training or norm.synchronised:
            return norm(layer(x if beside is None else torch.cat([x, beside], dim=-1)), relu=True)
        x = x.to(dtype) if beside is None else torch.cat([x.to(dtype), beside.to(dtype)], dim=-1)
        h, _, statistics = operators.dense_training(
            backend, x, weight, layer.bias, norm.weight, norm.bias, norm.eps
        )
        norm.track(statistics)
        return h


class Stack(nn.Sequential):
    """`Dense` layers, one after another."""

    def forward(self, input: Tensor, beside: Tensor | None = None) -> Tensor:
        for layer in self:
            input, beside = layer(input, beside), None
        return input


class MLP(Stack):
    """PointNet++'s stack of `Dense` layers through the given widths, initialised for ReLU."""

    def __init__(self, *widths: int) -> None:
        super().__init__(*(Dense(*pair) for pair in pairwise(widths)))
        for layer in self.layers():
            nn.init.kaiming_normal_(layer.linear.weight)

    def layers(self) -> list[Dense]:
        return [layer for layer in self if isinstance(layer, Dense)]


def folding_backend(norm: BatchNorm, x: Tensor) -> str | None:
    """In inference, the back end that can fold this norm into the layer that `x` is given to."""
    return None if norm.training or torch.is_grad_enabled() else _dense_backend(x)


def _dense_backend(x: Tensor) -> str | None:
    mixed = x.dtype != torch.float32 or torch.is_autocast_enabled(x.device.type)
    return None if mixed else kernel_backend("dense", x)


def _linear_kernel(x: Tensor, weight: Tensor) -> tuple[str | None, torch.dtype]:
    """The back end for a linear map, if one has a kernel, and the precision of its rows."""
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    backend = kernel_backend("dense", x) if weight.dtype == torch.float32 else None
    if backend is None or dtype == torch.float32:
        return backend, dtype
    in_pairs = dtype == torch.bfloat16 and weight.shape[0] % 2 == weight.shape[1] % 2 == 0
    return backend if in_pairs and multiplies_bfloat16(backend) else None, dtype


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _SumOverProcesses.apply(*gradients)
