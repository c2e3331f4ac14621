"""Matrices with a row for each neighbour, which exist only a tile at a time.

A `Matrix` is a formula: a function that computes a tile, and its operands, which may be matrices
too. Triton inlines the whole formula into the kernel that is given it.

Tiles are float32 and (channels, rows). Tensor cores then leave a channel's rows within a few
threads, so sums and maxima over rows are cheap.
"""

from math import gcd
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from ..first_layer import MOST_NARROW_INPUTS, FirstLayer
from .balls import Rows


class Matrix(NamedTuple):
    # Triton 3.5 and 3.6 lose a nested constant unless each tuple around it ends in one.
    operands: tuple[Any, ...]
    formula: Any  # (rows, channels, *operands) → tile. The last operand is the width.
    width: tl.constexpr


def _matrix(formula: Any, width: int | tl.constexpr, *operands: Any) -> Matrix:
    dense = (x.contiguous() if isinstance(x, Tensor) else x for x in operands)
    return Matrix((*dense, tl.constexpr(width)), formula, tl.constexpr(width))


@triton.jit
def read(matrix: Matrix, rows: Rows, channels: tl.tensor) -> tl.tensor:
    return matrix.formula(rows, channels, *matrix.operands)


@triton.jit
def cells(base: tl.tensor, WIDTH: tl.constexpr, rows: tl.tensor, channels: tl.tensor) -> tl.tensor:
    """Pointers to a tile of a row-major array."""
    return base + rows.to(tl.int64)[None, :] * WIDTH + channels[:, None]


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor, total: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """`total + a @ b` on tensor cores. Three TF32 products keep float32's accuracy."""
    return tl.dot(a.to(DTYPE), b.to(DTYPE), total, input_precision="tf32x3")


def stored(values: Tensor) -> Matrix:
    return _matrix(_stored, values.shape[1], values)


@triton.jit
def _stored(rows: Rows, channels: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return tl.load(cells(values, WIDTH, rows.number, channels)).to(tl.float32)


def offsets(first: FirstLayer) -> Matrix:
    """Each neighbour's row of `source`, less its centre's. Narrow inputs are padded with zeros."""
    inputs = first.source.shape[2]
    width = max(inputs, MOST_NARROW_INPUTS)
    return _matrix(_offsets, width, first.source, first.centres, tl.constexpr(inputs))


@triton.jit
def _offsets(
    rows: Rows,
    channels: tl.tensor,
    source: tl.tensor,
    centres: tl.tensor,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    exists = (channels[:, None] < INPUTS) | (INPUTS == WIDTH)
    neighbour = tl.load(cells(source, INPUTS, rows.point, channels), exists, 0.0)
    return neighbour - tl.load(cells(centres, INPUTS, rows.ball, channels), exists, 0.0)


def first_rows(first: FirstLayer) -> Matrix:
    """z1, in float32 at any precision: it is made of positions."""
    if first.weight is None:
        return offsets(first)
    weight = pad(first.weight, (0, 0, 0, MOST_NARROW_INPUTS - len(first.weight)))
    return product(offsets(first), weight, torch.float32)


def activated(z: Matrix, act: Tensor) -> Matrix:
    return _matrix(_activated, z.width, z, act)


@triton.jit
def _activated(
    rows: Rows, channels: tl.tensor, z: Matrix, act: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    scale, shift, floor = load_activation(act, WIDTH, channels)
    return tl.maximum(read(z, rows, channels) * scale + shift, floor, tl.PropagateNan.ALL)


@triton.jit
def load_activation(act: tl.tensor, WIDTH: tl.constexpr, channels: tl.tensor) -> tl.tuple:
    at = act + channels
    return tl.load(at)[:, None], tl.load(at + WIDTH)[:, None], tl.load(at + 2 * WIDTH)[:, None]


def product(left: Matrix, weight: Tensor, dtype: torch.dtype) -> Matrix:
    """`left @ weight`, from operands in `dtype`."""
    step = gcd(len(weight), 128 // dtype.itemsize)  # a cache line of each row
    return _matrix(_product, weight.shape[1], left, weight.T.to(dtype), tl.constexpr(step))


@triton.jit
def _product(
    rows: Rows,
    channels: tl.tensor,
    left: Matrix,
    transposed: tl.tensor,
    STEP: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    z = tl.zeros((channels.shape[0], rows.number.shape[0]), tl.float32)
    for start in range(0, left.width, STEP):
        inner = start + tl.arange(0, STEP)
        weight = tl.load(transposed + channels[:, None] * left.width + inner[None, :])
        z = multiply(weight, read(left, rows, inner), z, weight.dtype)
    return z


def added(a: Matrix, b: Matrix) -> Matrix:
    return _matrix(_added, a.width, a, b)


@triton.jit
def _added(rows: Rows, channels: tl.tensor, a: Matrix, b: Matrix, WIDTH: tl.constexpr) -> tl.tensor:
    return read(a, rows, channels) + read(b, rows, channels)


def affine(z: Matrix, scale: Tensor, shift: Tensor) -> Matrix:
    """`z · scale + shift`, by channel."""
    return _matrix(_affine, z.width, z, scale.float(), shift.float())


@triton.jit
def _affine(
    rows: Rows,
    channels: tl.tensor,
    z: Matrix,
    scale: tl.tensor,
    shift: tl.tensor,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    value = read(z, rows, channels)
    return value * tl.load(scale + channels)[:, None] + tl.load(shift + channels)[:, None]


def at_winners(values: Tensor, winners: Tensor) -> Matrix:
    """Each ball's `values` in the rows that won them, and zero elsewhere."""
    return _matrix(_at_winners, values.shape[1], values, winners)


@triton.jit
def _at_winners(
    rows: Rows, channels: tl.tensor, values: tl.tensor, winners: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    won = tl.load(cells(winners, WIDTH, rows.ball, channels)) == rows.slot[None, :]
    return tl.where(won, tl.load(cells(values, WIDTH, rows.ball, channels)), 0.0)
