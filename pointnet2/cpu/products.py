"""Matrix products of tiles that are in cache, from inside a Numba kernel.

A BLAS called there would start threads of its own and repack its operands for every tile. This is
the usual register-blocked loop instead.

It steps along the summed axis by 32-bit words. A word is one float32, or two bfloat16 that the
processor multiplies by another two and adds to a float32. Along a row, these pairs are simply
neighbours. An operand that is summed down its columns must first be *paired*: each two rows become
one row of int32 words.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload
from numpy import ndarray
from torch import Tensor

from . import vectors
from .launch import borrowing, contracted
from .vectors import (
    INT32,
    LANES,
    floats,
    intrinsic,
    load,
    load_within,
    rounded,
    store,
    store_within,
)

PANEL = LANES  # the columns of a block of sums
HEIGHT = 8 if LANES == 32 else 6  # its rows: as many as the registers hold with room to spare
SQUARE = LANES // 2  # the side of a block that is transposed in registers
LINE = 16  # words in a cache line


def right_operand(matrix: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """A copy for `multiply`, paired if it is bfloat16.

    Its rows are an odd number of cache lines apart, so that they share no cache set.
    """
    words = matrix.detach().to(dtype)
    if dtype == torch.bfloat16:
        words = torch.stack([words[::2], words[1::2]], dim=2).view(torch.int32)[..., 0]
    rows, columns = words.shape
    return words.new_empty(rows, columns + LINE)[:, :columns].copy_(words)


@contracted
def scratch(rows: int, columns: int, dtype: Any = np.float32) -> ndarray:
    """Aligned room for a tile, with a spare cache line in each row as in `right_operand`."""
    line = 4 * LINE // np.empty(0, dtype).itemsize
    size = rows * (columns + line)
    memory = np.empty(size + line, dtype)
    skip = -np.int64(memory.ctypes.data) // memory.itemsize % line
    return memory[skip : skip + size].reshape(rows, columns + line)


@borrowing
def whole_panels(columns: int) -> int:
    return -(-columns // PANEL) * PANEL


@contracted
def zeros(rows: int, columns: int) -> ndarray:
    """Scratch for sums, in whole panels."""
    sums = scratch(rows, whole_panels(columns))
    for i in range(rows):
        for c in range(0, columns, PANEL):
            store(sums, i, c, floats(0))
    return sums


@borrowing
def copy_rows(source: ndarray, target: ndarray) -> None:
    """Fill a matrix of any width and precision from scratch that is in whole panels."""
    for i in range(len(target)):
        for c in range(0, target.shape[1], PANEL):
            store_within(target, i, c, load(source, i, c))


@contracted
def transposed(weight: ndarray) -> ndarray:
    """(outputs, inputs) float32 weights as a right operand, with zeros to fill the last panel."""
    outputs, inputs = weight.shape
    padded = whole_panels(outputs)
    right = scratch(inputs, padded)
    for c in range(0, padded, SQUARE):
        whole = inputs // SQUARE * SQUARE if c + SQUARE <= outputs else 0
        for k in range(0, whole, SQUARE):
            transpose_square(weight, c, k, right)
        for k in range(whole, inputs):
            for i in range(c, c + SQUARE):
                right[k, i] = weight[i, k] if i < outputs else 0
    return right[:, :padded]


@intrinsic
def transpose_square(typing: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """In registers. Each round interleaves the upper half of the rows with the lower."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def lines(kind: Any, matrix: Any, top: Any, left: Any) -> Iterator[Any]:
            for i in range(SQUARE):
                at = builder.add(top, top.type(i))
                pointer = vectors.emit_pointer(context, builder, kind, matrix, at, left)
                yield builder.bitcast(pointer, ir.VectorType(ir.FloatType(), SQUARE).as_pointer())

        given, top, left, result = arguments
        rows = [builder.load(pointer, align=4) for pointer in lines(source, given, top, left)]
        half, lanes = SQUARE // 2, [i + side for i in range(SQUARE) for side in (0, SQUARE)]
        for _ in range(half.bit_length()):
            rows = [
                vectors.emit_shuffle(builder, rows[i], rows[half + i], part)
                for i in range(half)
                for part in (lanes[:SQUARE], lanes[SQUARE:])
            ]
        for values, pointer in zip(rows, lines(target, result, left, top), strict=True):
            builder.store(values, pointer, align=4)

    return types.void(source, types.intp, types.intp, target), emit


@intrinsic
def left_dtype(typing: Any, right: Any) -> Any:
    """The dtype of the rows that can be multiplied by this right operand."""
    dtype = types.DType(vectors.BFLOAT16 if right.dtype == types.int32 else types.float32)
    return dtype(right), lambda context, *_: context.get_dummy_value()


def paired(tile: ndarray, count: int, room: ndarray) -> ndarray:
    """The first `count` rows as words, which are written to the int32 `room` if they are pairs."""
    raise NotImplementedError("Only a kernel can call this.")


@overload(paired, jit_options={"_nrt": True})  # type: ignore[typeddict-unknown-key]
def _paired(tile, count, room):  # type: ignore[no-untyped-def]
    def pair(tile, count, room):  # type: ignore[no-untyped-def]
        for i in range(0, count, 2):
            for c in range(0, room.shape[1] - LINE, LANES):
                second = load(tile, i + 1, c) if i + 1 < count else floats(0)
                _store_pairs(room, i // 2, c, load(tile, i, c), second)
        return room[: (count + 1) // 2]

    return pair if tile.dtype == vectors.BFLOAT16 else lambda tile, count, room: tile[:count]


@intrinsic
def right_dtype(typing: Any, left: Any) -> Any:
    """The dtype of the right operands that these rows can be multiplied by."""
    dtype = types.DType(types.int32 if left.dtype == vectors.BFLOAT16 else types.float32)
    return dtype(left), lambda context, *_: context.get_dummy_value()


@contracted
def right_room(rows: int, columns: int, left: ndarray) -> ndarray:
    """Room for `as_right` to write a matrix that is to be multiplied in `left`'s precision."""
    return scratch(-(-rows * left.itemsize // 4), whole_panels(columns), right_dtype(left))


def as_right(matrix: ndarray, room: ndarray) -> ndarray:
    """Write a matrix of any width to `room` as a right operand, rounded and paired if need be."""
    raise NotImplementedError("Only a kernel can call this.")


@overload(as_right, jit_options={"_nrt": True})  # type: ignore[typeddict-unknown-key]
def _as_right(matrix, room):  # type: ignore[no-untyped-def]
    is_rounded = matrix.dtype == vectors.BFLOAT16

    def pair(matrix, room):  # type: ignore[no-untyped-def]
        for i in range(0, len(matrix), 2):
            for c in range(0, matrix.shape[1], LANES):
                first = load_within(matrix, i, c)
                second = load_within(matrix, i + 1, c) if i + 1 < len(matrix) else floats(0)
                if not is_rounded:
                    first, second = rounded(first), rounded(second)
                _store_pairs(room, i // 2, c, first, second)
        return room[: (len(matrix) + 1) // 2, : whole_panels(matrix.shape[1])]

    def copy(matrix, room):  # type: ignore[no-untyped-def]
        for i in range(len(matrix)):
            for c in range(0, matrix.shape[1], LANES):
                store(room, i, c, load_within(matrix, i, c))
        return room[: len(matrix), : whole_panels(matrix.shape[1])]

    return pair if room.dtype == types.int32 else copy


def for_rows(right: ndarray, left: ndarray) -> ndarray:
    """A float32 right operand, in the precision of the rows that it is to multiply."""
    raise NotImplementedError("Only a kernel can call this.")


@overload(for_rows, jit_options={"_nrt": True})  # type: ignore[typeddict-unknown-key]
def _for_rows(right, left):  # type: ignore[no-untyped-def]
    if left.dtype != vectors.BFLOAT16:
        return lambda right, left: right
    return lambda right, left: as_right(right, right_room(len(right), right.shape[1], left))


@borrowing
def multiply(
    a: ndarray,
    b: ndarray,
    out: ndarray,
    accumulate: bool,
    upcoming: tuple[ndarray, ...] | None = None,
) -> None:
    """`out = a @ b`, or `out += a @ b`, with sums in float32.

    `a` may have any strides. Rows of `b` and `out` are contiguous and a multiple of PANEL long.
    Meanwhile the `upcoming` arrays are brought into cache, which hides the wait for memory.
    """
    blocks = -(-len(a) // HEIGHT) * (b.shape[1] // PANEL)
    done = 0
    for column in range(0, b.shape[1], PANEL):
        for row in range(0, len(a), HEIGHT):
            if upcoming is not None:
                for array in upcoming:
                    lines = array.nbytes // (4 * LINE) // blocks + 1
                    for line in range(done * lines, (done + 1) * lines):
                        _prefetch(array, 4 * LINE * line)
                done += 1
            _multiply_block(a, b, out, row, column, accumulate)


@intrinsic
def _multiply_block(typing: Any, a: Any, b: Any, out: Any, row: Any, column: Any, add: Any) -> Any:
    """HEIGHT rows and one panel of the product, summed in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, target, top, column, accumulate = arguments
        left = context.make_array(a)(context, builder, left)
        depth = builder.extract_value(context.make_array(b)(context, builder, right).shape, 0)
        height, index = builder.extract_value(left.shape, 0), depth.type
        row_stride, step = cgutils.unpack_tuple(builder, left.strides)
        step = builder.mul(step, index(32 // a.dtype.bitwidth))

        # Rows past the last one repeat the block's first, and are not stored.
        rows = [builder.add(top, index(i)) for i in range(HEIGHT)]
        exists = [builder.icmp_signed("<", row, height) for row in rows]
        offsets = [
            builder.mul(builder.select(e, row, top), row_stride)
            for e, row in zip(exists, rows, strict=True)
        ]
        zero = context.get_constant_null(vectors.FLOATS)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in rows]

        with cgutils.for_range(builder, depth) as loop:
            # Empty assembly stops LLVM from unrolling this loop, which would spill its pointers.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
            pointer = vectors.emit_pointer(context, builder, b, right, loop.index, column)
            words = builder.load(pointer, align=4)
            start = cgutils.pointer_add(builder, left.data, builder.mul(loop.index, step))
            for offset, total in zip(offsets, sums, strict=True):
                word = cgutils.pointer_add(builder, start, offset, words.type.element.as_pointer())
                word = vectors.emit_spread(builder, builder.load(word))
                builder.store(_multiply_add(builder, word, words, builder.load(total)), total)

        with builder.if_else(accumulate) as branches:
            for branch, adds in zip(branches, (True, False), strict=True):
                with branch:
                    for row, real, total in zip(rows, exists, sums, strict=True):
                        with builder.if_then(real, likely=True):
                            pointer = vectors.emit_pointer(
                                context, builder, out, target, row, column
                            )
                            vectors.emit_store(
                                builder, pointer, out.dtype, builder.load(total), adds
                            )

    return types.void(a, b, out, types.intp, types.intp, types.boolean), emit


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    if left.type.element != INT32:
        return vectors.emit_call(
            builder, f"llvm.fmuladd.v{LANES}f32", total.type, left, right, total
        )
    halves = zip(*(vectors.emit_halves(builder, x) for x in (total, left, right)), strict=True)
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    low, high = (vectors.emit_call(builder, name, half[0].type, *half) for half in halves)
    return vectors.emit_shuffle(builder, low, high, range(LANES))


@intrinsic
def _store_pairs(typing: Any, room: Any, row: Any, column: Any, first: Any, second: Any) -> Any:
    """Join two vectors that were loaded from bfloat16, and so have 16 low bits of zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        low, high = (builder.bitcast(x, ir.VectorType(INT32, LANES)) for x in arguments[3:])
        words = builder.or_(builder.lshr(low, vectors.emit_spread(builder, INT32(16))), high)
        builder.store(words, vectors.emit_pointer(context, builder, room, *arguments[:3]), align=4)

    return types.void(room, types.intp, types.intp, first, second), emit


@intrinsic
def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line so many bytes into an array. Past its end, this does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = cgutils.pointer_add(builder, data, arguments[1], cgutils.voidptr_t)
        to_read, second_level, as_data = INT32(0), INT32(2), INT32(1)
        vectors.emit_call(
            builder, "llvm.prefetch.p0", ir.VoidType(), pointer, to_read, second_level, as_data
        )

    return types.void(array, types.intp), emit
