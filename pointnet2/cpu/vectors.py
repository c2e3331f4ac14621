"""Explicit vectors for Numba kernels: LANES neighbouring columns of a matrix's row, as one value.

The fused layer's rows are only a few registers long. Around loops that short, the checks of the
compiler's own vectoriser cost more than the arithmetic, and its sums do not stay in registers.

`load` and `store` convert between float32 and a matrix's elements, so one kernel serves float32
and bfloat16. Neither checks its bounds, and the matrix's rows must be contiguous. `load_within` and
`store_within` stop at the end of the row.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from .launch import Compiler, borrowing

intrinsic: Compiler = extending.intrinsic  # whose own annotation would have callers pass `typing`

_features: Any = config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = set((get_host_cpu_features() if _features is None else _features).split(","))

LANES = 32 if "+avx512f" in FEATURES else 16  # two registers, or four of Arm's
# AMD's processors, which alone have SSE4a, multiply bfloat16 twice as fast as float32. Intel's have
# the same instruction, but keep their speed in bfloat16 for AMX.
HAS_BFLOAT16 = {"+avx512f", "+avx512bf16", "+sse4a"} <= FEATURES

BFLOAT16 = types.uint16  # as in `.bfloat`
INT16, INT32, INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
WORDS = ir.VectorType(INT32, LANES)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


FLOATS, DOUBLES = Vector(types.float32), Vector(types.float64)


# These write LLVM instructions, for the functions below and for `.products`.


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """The given lanes of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def emit_halves(builder: Any, vector: Any) -> list[Any]:
    lanes = range(LANES)
    return [
        emit_shuffle(builder, vector, vector, lanes[at:][: LANES // 2]) for at in (0, LANES // 2)
    ]


def emit_spread(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT32(0))
    return emit_shuffle(builder, vector, vector, [0] * LANES)


def emit_pointer(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """To the vector that starts at `matrix[row, column]`."""
    array = context.make_array(kind)(context, builder, matrix)
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    start = builder.gep(cgutils.pointer_add(builder, array.data, offset), [column])
    return builder.bitcast(
        start, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    )


def emit_load(builder: Any, pointer: Any, dtype: Any) -> Any:
    return _widened(builder, builder.load(pointer, align=1), dtype)


def emit_store(builder: Any, pointer: Any, dtype: Any, vector: Any, add: bool = False) -> None:
    if dtype == types.float64:
        vector = builder.fpext(vector, ir.VectorType(ir.DoubleType(), LANES))
    if add:
        vector = builder.fadd(vector, emit_load(builder, pointer, dtype), flags=["contract"])
    builder.store(_narrowed(builder, vector, dtype), pointer, align=1)


def _widened(builder: Any, vector: Any, dtype: Any) -> Any:
    if dtype != BFLOAT16:
        return vector
    bits = builder.shl(builder.zext(vector, WORDS), WORDS(16))
    return builder.bitcast(bits, ir.VectorType(ir.FloatType(), LANES))


def _narrowed(builder: Any, vector: Any, dtype: Any) -> Any:
    if dtype == types.uint8:
        return builder.fptoui(vector, ir.VectorType(ir.IntType(8), LANES))
    if dtype != BFLOAT16:
        return vector
    if HAS_BFLOAT16:
        name, (low, high) = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", emit_halves(builder, vector)
        return emit_call(builder, name, ir.VectorType(INT16, LANES), high, low)
    # To the nearest, and in a tie to even. The NaNs that arithmetic makes have no low bits, so they
    # cannot carry into the exponent.
    bits = builder.bitcast(vector, WORDS)
    is_odd = builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1))
    bits = builder.add(bits, builder.add(is_odd, WORDS(0x7FFF)))
    return builder.trunc(builder.lshr(bits, WORDS(16)), ir.VectorType(INT16, LANES))


def _lanes_within(context: Any, builder: Any, kind: Any, matrix: Any, column: Any) -> Any:
    """Whether all of a vector lies within its row, and which lanes do."""
    width = builder.extract_value(context.make_array(kind)(context, builder, matrix).shape, 1)
    left = builder.trunc(builder.sub(width, column), INT32)
    inside = builder.icmp_signed("<", WORDS(list(range(LANES))), emit_spread(builder, left))
    return builder.icmp_signed(">=", left, INT32(LANES)), inside


def _masked(action: str, pointer: Any) -> str:
    return f"llvm.masked.{action}.v{LANES}{pointer.type.pointee.element.intrinsic_name}.p0"


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return builder.fpext(value, context.get_value_type(wanted))
    return emit_spread(builder, context.cast(builder, value, kind, wanted.dtype))


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load(builder, emit_pointer(context, builder, matrix, *arguments), matrix.dtype)

    return FLOATS(matrix, types.intp, types.intp), emit


def _writer(add: bool) -> Any:
    @intrinsic
    def write(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            pointer = emit_pointer(context, builder, matrix, *arguments[:3])
            emit_store(builder, pointer, matrix.dtype, arguments[3], add)

        return types.void(matrix, types.intp, types.intp, vector), emit

    return write


store, add_to = _writer(add=False), _writer(add=True)


@intrinsic
def load_within(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Lanes past the end of the row are 0. Masks can be slow, so only such a vector uses one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fits, inside = _lanes_within(context, builder, matrix, arguments[0], arguments[2])
        pointer = emit_pointer(context, builder, matrix, *arguments)
        kind = pointer.type.pointee
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with part:
                given = pointer, INT32(1), inside, kind(None)
                builder.store(emit_call(builder, _masked("load", pointer), kind, *given), result)
        return _widened(builder, builder.load(result), matrix.dtype)

    return FLOATS(matrix, types.intp, types.intp), emit


@intrinsic
def store_within(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fits, inside = _lanes_within(context, builder, matrix, arguments[0], arguments[2])
        pointer = emit_pointer(context, builder, matrix, *arguments[:3])
        values = _narrowed(builder, arguments[3], matrix.dtype)
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:
                builder.store(values, pointer, align=1)
            with part:
                given = values, pointer, INT32(1), inside
                emit_call(builder, _masked("store", pointer), ir.VoidType(), *given)

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def rounded(typing: Any, vector: Any) -> Any:
    """To the nearest bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widened(builder, _narrowed(builder, arguments[0], BFLOAT16), BFLOAT16)

    return FLOATS(FLOATS), emit


def _converter(wanted: Vector) -> Any:
    @intrinsic
    def convert(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _as_vector(context, builder, arguments[0], value, wanted)

        return wanted(value), emit

    return convert


floats, doubles = _converter(FLOATS), _converter(DOUBLES)  # of a number, or of a narrower vector


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if left > right else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return FLOATS(*[FLOATS] * 4), emit


@borrowing
def larger(first: Any, second: Any) -> Any:
    """In each lane. The first stays if either is NaN."""
    return if_greater(second, first, second, first)


@borrowing
def smaller(first: Any, second: Any) -> Any:
    return if_greater(first, second, second, first)


def _lanewise(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit_call(builder, f"llvm.{name}.v{LANES}f32", arguments[0].type, *arguments)

        return FLOATS(FLOATS), emit

    return apply


absolute, root = _lanewise("fabs"), _lanewise("sqrt")


def _define(function: Any, instruction: str) -> None:
    """Arithmetic on a vector and, to its right, a number or another vector."""

    @type_callable(function)
    def result_type(typing: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _as_vector(context, builder, arguments[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(arguments[0], right, flags=["contract"])


for _name in "add", "sub", "mul":
    _define(getattr(operator, _name), "f" + _name)
    _define(getattr(operator, "i" + _name), "f" + _name)
