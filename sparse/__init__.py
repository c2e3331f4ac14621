"""Sparse voxel tensors and the layers that TR3D needs, with nothing to compile.

They compute what MinkowskiEngine's do.
"""

from .layers import Convolution, GenerativeConvolution, NormedConvolution, max_pool
from .maps import KernelMap
from .sites import Sites
from .tensor import SparseTensor, voxelise

__all__ = [
    "Convolution",
    "GenerativeConvolution",
    "KernelMap",
    "NormedConvolution",
    "Sites",
    "SparseTensor",
    "max_pool",
    "voxelise",
]
