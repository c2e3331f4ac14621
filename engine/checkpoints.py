"""Reading and writing weights: our two files, and the authors' one. None is unpickled freely."""

import io
import json
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..models import Network
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .card import Card

FORMAT_VERSION = 1
BUNDLED = Path(__file__).with_name("bundled.safetensors")


class DamagedFile(InputError):
    pass


class Checkpoint(NamedTuple):
    card: Card
    weights: dict[str, Tensor]
    training: dict[str, Any] | None = None  # what a run needs to resume


def write_weights(path: Path, card: Card, weights: dict[str, Tensor]) -> None:
    # One entry, since the library writes several in any order.
    header = json.dumps({"format_version": FORMAT_VERSION, "card": card.to_json()})
    tensors = {name: x.to("cpu", copy=True).contiguous() for name, x in weights.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"votelab": header}))


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    contents = checkpoint._asdict() | {"card": checkpoint.card.to_json()}
    buffer = io.BytesIO()  # PyTorch's own writer reports a full disk as an internal error
    torch.save({"format_version": FORMAT_VERSION, **contents}, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: Path | str | None) -> Checkpoint:
    """Any of the three formats, told apart by content. No path: the bundled weights."""
    path = BUNDLED if path is None else Path(path)
    if not path.is_file():
        raise InputError(
            f"There is no checkpoint file {path}. Give a run's checkpoint.tar or model.safetensors."
        )
    contents = _read(path)
    if "model_state_dict" in contents:
        from .authors import import_checkpoint

        try:
            return Checkpoint(*import_checkpoint(contents["model_state_dict"]))
        except InputError as error:
            raise InputError(f"{path} cannot be used: {error}.") from None
    if "card" not in contents:
        raise InputError(f"{path} is neither a votelab checkpoint nor one in VoteNet's layout.")
    if contents["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer votelab. Upgrade to read it.")
    return Checkpoint(
        Card.from_json(contents["card"]), contents["weights"], contents.get("training")
    )


def restore(checkpoint: Checkpoint, imports: Collection[str] = ()) -> Network:
    """The network with its weights. Only modules named in `imports` may be imported for it."""
    refuse_unnamed_parts(checkpoint.card, imports)
    with torch.random.fork_rng(devices=[]):
        network = checkpoint.card.build()
    try:
        network.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        reason = " ".join(str(error).split()[6:])
        raise InputError(f"The weights do not fit {checkpoint.card.name}: {reason:.300}") from None
    return network.eval()


def refuse_unnamed_parts(card: Card, imports: Collection[str], way_out: str = "") -> None:
    for part in card.model.relation, card.model.attention:
        module, colon, _ = part.partition(":")
        if colon and module not in imports:
            raise InputError(
                f"The checkpoint uses {part!r}, which is outside votelab. If you trust that code, "
                f"{way_out or f'add --import {module}'}."
            )


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            with safetensors.safe_open(path, "pt") as stored:
                header = json.loads((stored.metadata() or {}).get("votelab", "{}"))
            return header | {"weights": safetensors.torch.load(path.read_bytes())}
        with warnings.catch_warnings(action="ignore"):
            contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # each library has many ways to fail on a damaged file
        raise DamagedFile(
            f"{path} is cut short, or is not a checkpoint of plain tensors "
            f"({type(error).__name__}). Copy or download it again."
        ) from error
    return contents if isinstance(contents, dict) else {}
