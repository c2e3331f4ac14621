"""Numba kernels, one function for each of `..operators`."""

from .convolution import convolve, convolve_backward
from .maps import find_pairs
from .pooling import max_pool, max_pool_backward

__all__ = ["convolve", "convolve_backward", "find_pairs", "max_pool", "max_pool_backward"]
