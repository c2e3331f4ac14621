"""Working quickly on tall arrays."""

import numpy as np


def take(values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`values[rows]`, several times as fast."""
    if isinstance(rows, slice) or not values.flags.forc:
        return values[rows]  # NumPy's `take` would first copy all of it
    return values.take(rows, axis=0) if values.flags.c_contiguous else values.T.take(rows, -1).T


def columns_of(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) points as (3, N), the order in which loops over them vectorise."""
    columns = np.ascontiguousarray(xyz.T).view()
    columns.flags.writeable = False  # Numba would compile again for each other kind of array
    return columns


def keep_freed_memory() -> None:
    """Spare arrays of a few megabytes the page faults that can be a fifth of a detection.

    glibc gives freed memory back to the system, but keeps twice the largest block, of up to 32 MB,
    that a program has freed. Unlike `mallopt`, freeing one overrides none of the user's settings.
    """
    np.empty(31 * 2**20, np.uint8)
