"""The kernels of `.cpu` as PyTorch operators, `torch.ops.votelab.sparse_*`. They check nothing.

`inputs`, `outputs` and `starts` are those of a `KernelMap`.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..pointnet2.backends import kernel_backend
from ..pointnet2.operators import dispatch
from ..pointnet2.operators.dispatch import gradient_of

operator = partial(dispatch.operator, prefix="sparse_")


def backend_for(x: Tensor) -> str | None:
    """The package whose kernels should work on `x`, or None for the plain definitions."""
    return kernel_backend("sparse", x) and f"{__package__}.cpu"


@operator
def find_pairs(
    backend: str, inputs: Tensor, outputs: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From the keys of the input and of the output sites."""
    rows = inputs.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int32)
    return rows, torch.empty_like(rows), offsets.new_empty(offsets.shape[0] + 1)


@operator
def convolve(
    backend: str,
    x: Tensor,
    kernel: Tensor,
    inputs: Tensor,
    outputs: Tensor,
    starts: Tensor,
    num_outputs: int,
    activation: Tensor | None,
    bfloat16: bool,
) -> Tensor:
    """`activation` is a norm's scale, shift and floor, (3, C), and is only for inference.

    `bfloat16` allows products in that precision. Everything that is stored is float32.
    """
    return x.new_empty(num_outputs, kernel.shape[2])


@operator
def convolve_backward(
    backend: str,
    x: Tensor,
    kernel: Tensor,
    inputs: Tensor,
    outputs: Tensor,
    starts: Tensor,
    bfloat16: bool,
    d_out: Tensor,
    wanted: list[bool],
) -> tuple[Tensor, Tensor]:
    """The gradients of `x` and of the kernel. One that is not `wanted` is empty."""
    return x.new_empty(x.shape if wanted[0] else 0), x.new_empty(kernel.shape if wanted[1] else 0)


@gradient_of(convolve, keep=lambda inputs, output: (*inputs[:6], inputs[8]))
def _convolve(backend: str, x: Tensor, kernel: Tensor, *rest: Any) -> Any:
    wanted = [x.requires_grad, kernel.requires_grad]
    inputs, outputs, starts, bfloat16, d_out = rest
    d_x, d_kernel = convolve_backward(
        backend, x, kernel, inputs, outputs, starts, bfloat16, d_out, wanted
    )
    return None, d_x if wanted[0] else None, d_kernel if wanted[1] else None, *[None] * 6


@operator
def max_pool(
    backend: str, x: Tensor, inputs: Tensor, outputs: Tensor, num_outputs: int
) -> tuple[Tensor, Tensor]:
    """The maxima, and the input row that holds each."""
    best = x.new_empty(num_outputs, x.shape[1])
    return best, torch.empty_like(best, dtype=torch.int32)


@operator
def max_pool_backward(backend: str, winners: Tensor, num_inputs: int, d_best: Tensor) -> Tensor:
    return d_best.new_empty(num_inputs, d_best.shape[1])


@gradient_of(max_pool, keep=lambda inputs, output: (inputs[0], output[1], inputs[1].shape[0]))
def _max_pool(backend: str, winners: Tensor, num_inputs: int, d_best: Tensor, _: None) -> Any:
    return None, max_pool_backward(backend, winners, num_inputs, d_best), None, None, None
