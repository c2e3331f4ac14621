"""Opening what mmengine saved. Beside the weights it pickles its logs, which are not needed."""

import io
import threading
from typing import Any

import torch

# What its logs are made of. None of these is imported or called.
LOGGED = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",
    "builtins.bytes",
    "numpy.ndarray",
    "numpy.dtype",
    *(
        f"numpy.{core}.multiarray.{f}"
        for core in ("core", "_core")
        for f in ("_reconstruct", "scalar")
    ),
)

_one_at_a_time = threading.Lock()  # PyTorch has one list of allowed names for all threads


class Inert:
    """Stands in for any of them, and keeps nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load_without_logs(stored: bytes) -> Any:
    stand_ins: list[Any] = [(Inert, name) for name in LOGGED]
    with _one_at_a_time, torch.serialization.safe_globals(stand_ins):
        return torch.load(io.BytesIO(stored), map_location="cpu", weights_only=True)
