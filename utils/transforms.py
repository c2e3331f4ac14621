"""Moving points between frames. It needs no PyTorch, so that file readers can use it."""

import numpy as np


def transformed(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(..., 3) points moved by a (4, 4) matrix."""
    return xyz @ matrix[:3, :3].T + matrix[:3, 3]
