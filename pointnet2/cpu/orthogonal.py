"""Newton-Schulz steps on one matrix at a time, which stays in cache through all of them."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from ..orthogonal import CUBIC, LINEAR, QUINTIC, STEPS
from .launch import borrowing, contracted, threaded
from .products import (
    PANEL,
    SQUARE,
    as_right,
    copy_rows,
    multiply,
    right_room,
    scratch,
    transpose_square,
    transposed,
    whole_panels,
)
from .vectors import load, load_within, store


def orthogonalise(matrices: Tensor, bfloat16: bool) -> Tensor:
    results = torch.empty_like(matrices)
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2))
    like = np.empty(0, np.uint16 if bfloat16 else np.float32)  # the products' operands
    _orthogonalise_batch(matrices, norms, like, results)
    return results


@threaded
def _orthogonalise_batch(
    matrices: ndarray, norms: ndarray, like: ndarray, results: ndarray
) -> None:
    for i in prange(len(matrices)):
        _orthogonalise(matrices[i], 1 / (norms[i] + 1e-12), like, results[i])


@contracted
def _orthogonalise(matrix: ndarray, scale: float, like: ndarray, result: ndarray) -> None:
    rows, columns = matrix.shape
    if rows >= columns:
        copy_rows(_steps(matrix[:, :columns], scale, like), result)
    else:
        copy_rows(transposed(_steps(transposed(matrix)[:, :rows], scale, like))[:rows], result)


@contracted
def _steps(tall: ndarray, scale: float, like: ndarray) -> ndarray:
    """x becomes x (a + b s + c s²), where s is xᵀx. Columns of zeros fill the last panel."""
    rows, width = len(tall), whole_panels(tall.shape[1])
    x, result = scratch(rows, width, like.dtype), scratch(rows, width)
    square, factor = scratch(width, width), scratch(width, width)
    room = right_room(max(rows, width), width, like)
    for i in range(rows):
        for c in range(0, width, PANEL):
            store(x, i, c, load_within(tall, i, c) * scale)
    for step in range(STEPS):
        _gram(as_right(x[:, :width], room), square)
        _gram(as_right(square[:, :width], room), factor)
        for i in range(width):
            for c in range(0, width, PANEL):
                store(factor, i, c, load(factor, i, c) * QUINTIC + load(square, i, c) * CUBIC)
            factor[i, i] += LINEAR
        right = as_right(factor[:, :width], room)
        multiply(x, right, result, False)
        if step < STEPS - 1:
            copy_rows(result, x[:, :width])
    return result[:, :width]


@borrowing
def _gram(right: ndarray, out: ndarray) -> None:
    """It is symmetric, so the panels above the diagonal are mirrored from those below it."""
    for c in range(0, len(out), PANEL):
        multiply(right.T[c:], right[:, c : c + PANEL], out[c:, c:], False)
        for row in range(c + PANEL, len(out), SQUARE):
            for column in range(c, c + PANEL, SQUARE):
                transpose_square(out, row, column, out)
