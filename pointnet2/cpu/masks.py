"""What the searches ask of a vector of points: their distances, and a bit for each that is near."""

from typing import Any

from llvmlite import ir
from numba import types

from .launch import borrowing
from .vectors import FLOATS, INT32, INT64, LANES, emit_call, intrinsic, load


@borrowing
def squared_distances(columns: Any, start: int, x: float, y: float, z: float) -> Any:
    """From a place to each point of (3, N) columns from `start` on."""
    return squared_length(
        load(columns, 0, start) - x, load(columns, 1, start) - y, load(columns, 2, start) - z
    )


@intrinsic
def squared_length(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """Unlike the arithmetic of `.vectors`, it rounds every product, as the definitions do."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        squares = [builder.fmul(offsets, offsets) for offsets in arguments]
        return builder.fadd(builder.fadd(*squares[:2]), squares[2])

    return FLOATS(FLOATS, FLOATS, FLOATS), emit


def _comparison(symbol: str) -> Any:
    @intrinsic
    def compare(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            holds = builder.fcmp_ordered(symbol, *arguments)
            return builder.zext(builder.bitcast(holds, ir.IntType(LANES)), INT64)

        return types.int64(FLOATS, FLOATS), emit

    return compare


where_less, where_equal = _comparison("<"), _comparison("==")  # bit n tells of lane n


@intrinsic
def farthest(typing: Any, distances: Any) -> Any:
    """The largest lane. Distances order like their bits, whose maximum is the quicker to find."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.VectorType(INT32, LANES))
        largest = emit_call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", INT32, bits)
        return builder.bitcast(largest, ir.FloatType())

    return types.float32(FLOATS), emit


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, masks: builder.ctpop(masks[0])
