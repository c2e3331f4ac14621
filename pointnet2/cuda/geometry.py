"""What the searches share. Rounding can decide an index, so they round as their definitions do."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

NO_INDEX = tl.constexpr(2**31 - 1)


def launch_exact(kernel: Any, programs: int, xyz: Tensor, *arguments: Any, warps: int) -> None:
    """Run a kernel on the device of its first argument, with no fused multiply-add."""
    with torch.cuda.device_of(xyz):
        kernel[(programs,)](xyz, *arguments, num_warps=warps, num_stages=1, enable_fp_fusion=False)


@triton.jit
def load_points(x: tl.tensor, stride: tl.tensor, mask: tl.tensor = None) -> tl.tuple:
    """Three coordinates, from pointers to the first."""
    y = x + stride
    return tl.load(x, mask), tl.load(y, mask), tl.load(y + stride, mask)


@triton.jit
def squared_distance(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@triton.jit
def join(high: tl.tensor, low: tl.tensor) -> tl.tensor:
    """One int64 key that orders like a pair of int32. `low` must not be negative."""
    return (high.to(tl.int64) << 32) | low.to(tl.int64)
