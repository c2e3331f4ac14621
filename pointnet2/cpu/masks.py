"""Testing LANES points at once for the ball query, with a bit for each."""

from typing import Any

from llvmlite import ir
from numba import types

from .vectors import INT64, LANES, emit_load, emit_pointer, emit_spread, intrinsic


@intrinsic
def nearer_than(typing: Any, limit: Any, columns: Any, start: Any, x: Any, y: Any, z: Any) -> Any:
    """Bit n is set if the squared distance to `columns[:, start + n]` is below the limit.

    Unlike the arithmetic of `.vectors`, it rounds every product, as the definition does.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit, matrix, start, *point = arguments
        squares = []
        for axis, value in enumerate(point):
            pointer = emit_pointer(context, builder, columns, matrix, INT64(axis), start)
            values = emit_load(builder, pointer, types.float32)
            offsets = builder.fsub(values, emit_spread(builder, value))
            squares.append(builder.fmul(offsets, offsets))
        total = builder.fadd(builder.fadd(*squares[:2]), squares[2])
        is_near = builder.fcmp_ordered("<", total, emit_spread(builder, limit))
        return builder.zext(builder.bitcast(is_near, ir.IntType(LANES)), INT64)

    return types.int64(types.float32, columns, types.intp, *[types.float32] * 3), emit


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit
