"""A forked child computes on one thread.

OpenMP's threads do not survive a fork. In the child, PyTorch would wait for them for ever, and
Numba would end the process. Children are usually started one for each core anyway.
"""

import os

import torch

_forked = False


def was_forked() -> bool:
    return _forked


def _enter_child() -> None:
    global _forked
    _forked = True
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_enter_child)
