"""Finding damage in stored weights that their libraries load without complaint."""

import hashlib
import io
import zipfile
from typing import Any

import torch
from torch import Tensor

DISK_BLOCK = 4096


def checksum(card: str, weights: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def fails_zip_check(stored: bytes) -> bool:
    """A file from `torch.save` is a zip archive, whose CRCs `torch.load` does not check."""
    if not stored.startswith(b"PK"):
        return False  # the format before PyTorch 1.6, which has none
    with zipfile.ZipFile(io.BytesIO(stored)) as archive:
        # PyTorch can be told to leave them all at zero.
        return any(entry.CRC for entry in archive.infolist()) and archive.testzip() is not None


def damage_in(contents: dict[str, Any], stored: bytes) -> str | None:
    """What is wrong with one of our files, given as loaded and as stored."""
    if "checksum" in contents:
        if contents["checksum"] != checksum(contents["card"], contents["weights"]):
            return "its checksum does not match"
    elif stored.endswith(bytes(DISK_BLOCK)):  # as a copy that broke off leaves it
        return "it ends in zeros"
    return not_finite(contents["weights"])


def not_finite(weights: dict[str, Tensor]) -> str | None:
    names = (name for name, tensor in weights.items() if not tensor.isfinite().all())
    return next((f"{name} is not finite" for name in names), None)
