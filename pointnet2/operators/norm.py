"""The two passes of a training batch norm over a (rows, C) matrix z.

`BatchNorm.activation` defines the moments and the activation, and leads from one to the other.
"""

from typing import Any

import torch
from torch import Tensor

from .dispatch import gradient_of, operator


@operator
def moments(backend: str, z: Tensor) -> Tensor:
    return z.new_empty(2, z.shape[1], dtype=torch.float64)


@operator
def moments_backward(backend: str, z: Tensor, d_z: Tensor, d_moments: Tensor) -> Tensor:
    """`d_z` plus the gradient through the moments."""
    return z.new_empty(z.shape)


@gradient_of(moments, keep=lambda inputs, output: inputs)
def _moments(backend: str, z: Tensor, d_moments: Tensor) -> Any:
    return None, moments_backward(backend, z, torch.zeros_like(z), d_moments)


class _Measure(torch.autograd.Function):
    """z → z and its moments. Passing z through lets one pass join both of its gradients.

    An operator may not return its own input, so this stands around one.
    """

    @staticmethod
    def forward(ctx: Any, backend: str, z: Tensor) -> tuple[Tensor, Tensor]:
        ctx.backend = backend
        ctx.save_for_backward(z)
        return z.view_as(z), moments(backend, z)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, moments_backward(ctx.backend, *ctx.saved_tensors, *gradients)


def measure(backend: str, z: Tensor) -> tuple[Tensor, Tensor]:
    return _Measure.apply(backend, z)


@operator
def activate(backend: str, z: Tensor, act: Tensor) -> Tensor:
    return z.new_empty(z.shape)


@operator
def activate_backward(backend: str, z: Tensor, act: Tensor, d_h: Tensor) -> tuple[Tensor, Tensor]:
    return z.new_empty(z.shape), act.new_empty(act.shape)


@gradient_of(activate, keep=lambda inputs, output: inputs)
def _activate(*arguments: Any) -> Any:
    return None, *activate_backward(*arguments)
