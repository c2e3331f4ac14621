"""Elements that are float32 or bfloat16. NumPy has no bfloat16, so its arrays hold uint16 bits.

A kernel that reads through `widen` and writes through `narrow` serves both.
"""

import math
from typing import Any

import torch
from llvmlite import ir
from numba import extending, types
from numpy import ndarray
from torch import Tensor

intrinsic: Any = extending.intrinsic  # its annotations take `typing` for a caller's argument

WORD, HALF = ir.IntType(32), ir.IntType(16)


def as_array(tensor: Tensor) -> ndarray:
    if tensor.dtype is torch.bfloat16:
        tensor = tensor.detach().view(torch.uint16)
    return tensor.numpy(force=True)


def as_rows(tensor: Tensor) -> ndarray:
    """A contiguous (..., C) tensor as a (rows, C) array."""
    array = as_array(tensor)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


@intrinsic
def widen(typing: Any, element: Any) -> Any:
    """The element as a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if element != types.uint16:
            return context.cast(builder, arguments[0], element, types.float32)
        bits = builder.shl(builder.zext(arguments[0], WORD), WORD(16))
        return builder.bitcast(bits, ir.FloatType())

    return types.float32(element), emit


@intrinsic
def narrow(typing: Any, value: Any, like: Any) -> Any:
    """A float32 as an element of the array `like`, rounded to the nearest and in a tie to even."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if like.dtype != types.uint16:
            return arguments[0]
        bits = builder.bitcast(arguments[0], WORD)
        is_odd = builder.and_(builder.lshr(bits, WORD(16)), WORD(1))
        # The NaNs that arithmetic makes have no low bits, so they cannot carry into the exponent.
        rounded = builder.add(bits, builder.add(is_odd, WORD(0x7FFF)))
        return builder.trunc(builder.lshr(rounded, WORD(16)), HALF)

    return like.dtype(types.float32, like), emit
