"""Stored weights: ours of every release, and the authors'."""

from .card import Card
from .files import (
    BUNDLED,
    Checkpoint,
    DamagedFile,
    read_checkpoint,
    restore,
    write_checkpoint,
    write_weights,
)

__all__ = [
    "BUNDLED",
    "Card",
    "Checkpoint",
    "DamagedFile",
    "read_checkpoint",
    "restore",
    "write_checkpoint",
    "write_weights",
]
