"""Tensors as arrays. NumPy has no bfloat16, so its arrays hold uint16 bits."""

import math

import torch
from numpy import ndarray
from torch import Tensor


def as_array(tensor: Tensor) -> ndarray:
    if tensor.dtype is torch.bfloat16:
        tensor = tensor.view(torch.uint16)
    return tensor.numpy(force=True)


def as_rows(tensor: Tensor) -> ndarray:
    """A contiguous (..., C) tensor as a (rows, C) array."""
    array = as_array(tensor)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
