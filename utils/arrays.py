"""Picking rows of a tall array."""

import numpy as np


def take(values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`values[rows]`, several times as fast."""
    # NumPy's `take` would first copy all of an array that is not contiguous.
    if isinstance(rows, slice) or not values.flags.c_contiguous:
        return values[rows]
    return values.take(rows, axis=0)
