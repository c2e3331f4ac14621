"""The fused layer's steps over a tile of rows, for float32 and bfloat16 alike.

A tile may have spare rows and columns. Sums run in float32 within a tile and in float64 across
tiles. A step goes down LANES columns at a time, with their constants and sums in registers.
"""

from numpy import ndarray

from .launch import borrowing
from .vectors import LANES, add_to, doubles, floats, if_greater, load, store

TILE = 256  # rows: with its operands, a tile stays in the second-level cache


@borrowing
def add_moments(z: ndarray, repeats: ndarray, moments: ndarray) -> None:
    """Add rows of `z`, each `repeats` times, to the (2, C) sums of z and z²."""
    for c in range(0, moments.shape[1], LANES):
        # Squares are taken about the first row, so that a large mean costs no digits.
        pivot, total, squares, count = load(z, 0, c), floats(0), floats(0), 0.0
        for i in range(len(repeats)):
            step = load(z, i, c) - pivot
            total += step * repeats[i]
            squares += step * repeats[i] * step
            count += repeats[i]
        whole = doubles(pivot) * count + total
        add_to(moments, 0, c, whole)
        add_to(moments, 1, c, (whole + total) * pivot + squares)


@borrowing
def moments_backward(
    z: ndarray, repeats: ndarray, d_moments: ndarray, d_z: ndarray, out: ndarray
) -> None:
    """Write the gradient through the moments plus `d_z` to `out`."""
    for c in range(0, d_moments.shape[1], LANES):
        offset, slope = load(d_moments, 0, c), load(d_moments, 1, c) * 2
        for i in range(len(repeats)):
            gradient = (load(z, i, c) * slope + offset) * repeats[i]
            store(out, i, c, gradient + load(d_z, i, c))


@borrowing
def activate(z: ndarray, count: int, act: ndarray, h: ndarray) -> None:
    for c in range(0, act.shape[1], LANES):
        scale, shift, floor = load(act, 0, c), load(act, 1, c), load(act, 2, c)
        for i in range(count):
            value = load(z, i, c) * scale + shift
            store(h, i, c, if_greater(floor, value, floor, value))  # which keeps a NaN


@borrowing
def activate_backward(
    z: ndarray, count: int, act: ndarray, d_h: ndarray, d_z: ndarray, d_act: ndarray
) -> None:
    """Write `d_z`, which may be `d_h` itself, and add to `d_act`."""
    for c in range(0, act.shape[1], LANES):
        scale, shift, floor = load(act, 0, c), load(act, 1, c), load(act, 2, c)
        d_scale = d_shift = floats(0)
        for i in range(count):
            value = load(z, i, c)
            gradient = if_greater(value * scale + shift, floor, load(d_h, i, c), floats(0))
            d_scale += gradient * value
            d_shift += gradient
            store(d_z, i, c, gradient * scale)
        add_to(d_act, 0, c, d_scale)
        add_to(d_act, 1, c, d_shift)
