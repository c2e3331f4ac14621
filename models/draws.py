"""Random numbers that depend on a scene's key alone: not on its batch, process or device."""

import math

import torch
from torch import Tensor

WORD = 2**32 - 1


def default_keys(scenes: int, training: bool, device: torch.device) -> Tensor:
    """Fresh keys for training, and fixed ones otherwise."""
    return torch.randint(WORD if training else 1, (scenes,), device=device)


def draw_below(limits: Tensor | int, keys: Tensor, *shape: int) -> Tensor:
    """Uniform integers (B, *shape) below one limit, or below (B,) limits, from (B,) keys."""
    counter = torch.arange(math.prod(shape), device=keys.device)
    bits = _mix(_mix(keys & WORD) + _mix(counter)[:, None]).reshape(-1, keys.shape[0])
    return (bits * limits >> 32).T.reshape(keys.shape[0], *shape)


def _mix(bits: Tensor) -> Tensor:
    """A 32-bit multiply-xorshift hash. The factors have 31 bits, so int64 never overflows."""
    for factor in (0x21F0AAAD, 0x735A2D97):
        bits = (bits & WORD ^ bits >> 16) * factor & WORD
    return bits ^ bits >> 15
