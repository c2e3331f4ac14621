"""Matrix products of tiles that are in cache, from inside a Numba kernel.

A BLAS called there would start threads of its own and repack its operands for every tile. This is
the usual register-blocked loop instead, in LLVM's portable vectors.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray
from torch import Tensor

from .launch import contracted

# Columns that are computed at once: two vector registers, or four of Arm's.
PANEL = 32 if binding.get_host_cpu_features().get("avx512f") else 16
LINE = 16  # floats in a cache line


def padded(matrix: Tensor) -> Tensor:
    """A copy whose rows are an odd number of cache lines apart, so that they share no cache set."""
    rows, columns = matrix.shape
    return torch.empty(rows, columns + LINE, dtype=torch.float32)[:, :columns].copy_(
        matrix.detach()
    )


@contracted
def scratch(rows: int, columns: int) -> ndarray:
    """Aligned room for a tile, with spare columns as in `padded`."""
    size = rows * (columns + LINE)
    memory = np.empty(size + LINE, np.float32)
    skip = -np.int64(memory.ctypes.data) // 4 % LINE
    return memory[skip : skip + size].reshape(rows, columns + LINE)


@contracted
def address(matrix: ndarray, row: int, column: int) -> int:
    return np.intp(matrix.ctypes.data) + np.intp(row) * matrix.strides[0] + 4 * column  # type: ignore[return-value]


def _multiply_add(builder: Any, scalar: Any, vector: Any, addend: Any) -> Any:
    kind, integer = vector.type, ir.IntType(32)
    spread = builder.insert_element(kind(None), scalar, integer(0))
    spread = builder.shuffle_vector(spread, spread, ir.VectorType(integer, kind.count)(None))
    signature, name = ir.FunctionType(kind, [kind] * 3), f"llvm.fmuladd.v{kind.count}f32"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [spread, vector, addend])


def _block_product(height: int) -> Any:
    """The product for `height` rows and one panel of columns, summed in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, a_row, a_step, b, b_step, out, out_row, depth, accumulate = arguments
        vector = ir.VectorType(ir.FloatType(), PANEL)
        zero = ir.Constant(vector, None)

        def pointer(base: Any, stride: Any, index: Any, kind: Any = vector) -> Any:
            address = builder.add(base, builder.mul(stride, index))
            return builder.inttoptr(address, kind.as_pointer())

        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(height)]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(pointer(b, b_step, loop.index), align=4)
            column = builder.add(a, builder.mul(a_step, loop.index))
            for row, total in enumerate(sums):
                left = builder.load(pointer(column, a_row, depth.type(row), ir.FloatType()))
                builder.store(_multiply_add(builder, left, right, builder.load(total)), total)

        targets = [pointer(out, out_row, depth.type(row)) for row in range(height)]
        with builder.if_then(accumulate):
            for total, target in zip(sums, targets, strict=True):
                builder.store(
                    builder.fadd(builder.load(total), builder.load(target, align=4)), total
                )
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    @intrinsic
    def product(context, a, a_row, a_step, b, b_step, out, out_row, depth, accumulate):  # type: ignore[no-untyped-def]
        return types.void(*[types.intp] * 8, types.boolean), generate

    return product


def _add_scaled(context, target, source, factor):  # type: ignore[no-untyped-def]
    """Add `factor` times the LINE floats at one address to those at another.

    For rows this short, the checks around a loop that the compiler vectorises cost more than it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LINE)
        target, source = (builder.inttoptr(x, vector.as_pointer()) for x in arguments[:2])
        values = builder.load(source, align=4), builder.load(target, align=4)
        builder.store(_multiply_add(builder, arguments[2], *values), target, align=4)

    return types.void(types.intp, types.intp, types.float32), generate


add_scaled: Any = intrinsic(_add_scaled)
_six_rows, _four_rows, _one_row = (_block_product(height) for height in (6, 4, 1))


@contracted
def multiply(a: ndarray, b: ndarray, out: ndarray, accumulate: bool) -> None:
    """`out = a @ b`, or `out += a @ b`, in float32.

    `a` may have any strides. Rows of `b` and `out` are contiguous and a multiple of PANEL long.
    """
    height, depth = a.shape
    a_row, a_step = a.strides
    b_step, out_row = b.strides[0], out.strides[0]
    for column in range(0, b.shape[1], PANEL):
        right = np.intp(b.ctypes.data) + 4 * column
        row = 0
        while row < height:
            left = np.intp(a.ctypes.data) + row * a_row
            target = np.intp(out.ctypes.data) + row * out_row + 4 * column
            remaining = height - row
            if remaining >= 6 and remaining != 8:
                _six_rows(left, a_row, a_step, right, b_step, target, out_row, depth, accumulate)
                row += 6
            elif remaining >= 4:
                _four_rows(left, a_row, a_step, right, b_step, target, out_row, depth, accumulate)
                row += 4
            else:
                _one_row(left, a_row, a_step, right, b_step, target, out_row, depth, accumulate)
                row += 1
