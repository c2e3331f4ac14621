"""The nearest orthogonal matrices, roughly, as the Muon optimiser needs them."""

import torch
from torch import Tensor

from . import operators
from .backends import kernel_backend, multiplies_bfloat16

STEPS = 5
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315  # Jordan et al., 2024


def orthogonalise(matrices: Tensor, bfloat16: bool) -> Tensor:
    """Newton-Schulz steps take the singular values of (G, m, n) float32 matrices close to 1."""
    backend = kernel_backend("dense", matrices)
    if backend and (not bfloat16 or multiplies_bfloat16(backend)):
        return operators.orthogonalise(backend, matrices, bfloat16)
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, bfloat16).mT
    x = matrices.bfloat16() if bfloat16 else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(STEPS):
        square = x @ x.mT
        factor = torch.baddbmm(square, square, square, beta=CUBIC, alpha=QUINTIC)
        x = torch.baddbmm(x, factor, x, beta=LINEAR)
    return x.to(matrices.dtype)
