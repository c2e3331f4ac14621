"""Reading and writing weights: our two files, and the authors' ones. None is unpickled freely."""

import io
import json
import pickle
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ...models import DetectionModel
from ...utils.errors import InputError, is_out_of_memory
from ...utils.files import atomic_write
from .card import Card
from .integrity import checksum, damage_in, fails_zip_check, not_finite
from .migrations import upgrade_card, upgrade_training
from .mmengine import load_without_logs

FORMAT_VERSION = 2
BUNDLED = Path(__file__).parents[1] / "bundled.safetensors"
TR3D_STEMS = "backbone.conv1.kernel", "module.backbone.conv1.kernel"


class DamagedFile(InputError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} is {fault}. Copy or download it again.")


class Checkpoint(NamedTuple):
    card: Card
    weights: dict[str, Tensor]
    training: dict[str, Any] | None = None  # what a run needs to resume


def write_weights(path: Path, card: Card, weights: dict[str, Tensor]) -> None:
    tensors = {name: x.to("cpu", copy=True).contiguous() for name, x in weights.items()}
    header = json.dumps(_header(card, tensors))  # one entry, as several are written in any order
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"votelab": header}))


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    contents = checkpoint._asdict() | _header(checkpoint.card, checkpoint.weights)
    buffer = io.BytesIO()  # PyTorch's own writer reports a full disk as an internal error
    torch.save(contents, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: Path | str | None) -> Checkpoint:
    """Any of the formats, told apart by content and verified. No path: the bundled one."""
    path = BUNDLED if path is None else Path(path)
    if not path.is_file():
        raise InputError(
            f"There is no checkpoint file {path}. Give a run's checkpoint.tar or model.safetensors."
        )
    stored = path.read_bytes()
    contents = _load(stored, path)
    if "model_state_dict" in contents or _holds_tr3d(contents):
        try:
            checkpoint = _import_published(contents)
        except InputError as error:
            raise InputError(f"{path} cannot be used: {error}.") from None
        damage = not_finite(checkpoint.weights)
    else:
        checkpoint, damage = _parse(contents, path), damage_in(contents, stored)
    if damage:
        raise DamagedFile(path, f"damaged: {damage}")
    return checkpoint


def restore(checkpoint: Checkpoint, imports: Collection[str] = ()) -> DetectionModel:
    """The network with its weights. Only modules named in `imports` may be imported for it."""
    with torch.random.fork_rng(devices=[]):
        network = checkpoint.card.build(imports)
    try:
        network.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        reason = " ".join(str(error).split()[6:])
        name = checkpoint.card.name(imports)
        raise InputError(f"The weights do not fit {name}: {reason:.300}") from None
    return network.eval()


def _holds_tr3d(contents: Any) -> bool:
    """Whether it is a network of sparse kernels, with or without a trainer's container."""
    names = contents.get("state_dict", contents) if isinstance(contents, dict) else None
    return isinstance(names, dict) and not names.keys().isdisjoint(TR3D_STEMS)


def _import_published(contents: dict[str, Any]) -> Checkpoint:
    # These import the recipes, which import this package.
    from .authors import import_checkpoint
    from .tr3d import import_tr3d

    if "model_state_dict" in contents:
        return Checkpoint(*import_checkpoint(contents["model_state_dict"]))
    return Checkpoint(*import_tr3d(contents))


def _unpickle(stored: bytes) -> Any:
    try:
        return torch.load(io.BytesIO(stored), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        if _holds_tr3d(contents := load_without_logs(stored)):
            return contents
        raise


def _header(card: Card, weights: dict[str, Tensor]) -> dict[str, Any]:
    text = card.to_json()
    return {"format_version": FORMAT_VERSION, "card": text, "checksum": checksum(text, weights)}


def _load(stored: bytes, path: Path) -> dict[str, Any]:
    try:
        if stored[8:9] == b"{":  # safetensors: the length of a JSON header, and then that header
            header = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
            ours = json.loads(header.get("__metadata__", {}).get("votelab", "{}"))
            return ours | {"weights": safetensors.torch.load(stored)}
        if not fails_zip_check(stored):
            with warnings.catch_warnings(action="ignore"):
                contents = _unpickle(stored)
            return contents if isinstance(contents, dict) else {}
    except Exception as error:  # each library has many ways to fail on a damaged file
        if is_out_of_memory(error):
            raise
        fault = f"cut short, or is not a checkpoint of plain tensors ({type(error).__name__})"
        raise DamagedFile(path, fault) from error
    raise DamagedFile(path, "damaged: its checksum does not match")


def _parse(contents: dict[str, Any], path: Path) -> Checkpoint:
    if contents.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer votelab. Upgrade to read it.")
    if not contents.keys() >= {"format_version", "card", "weights"}:
        raise InputError(
            f"{path} is neither a votelab checkpoint nor one in VoteNet's or TR3D's layout."
        )
    training = contents.get("training")
    try:
        values = json.loads(contents["card"])
        if contents["format_version"] == 1:
            values = upgrade_card(values, training["settings"] if training else {})
            training = training and upgrade_training(training)
        return Checkpoint(Card.from_values(values), contents["weights"], training)
    except InputError as error:
        raise InputError(f"{path} cannot be used. {error}") from None
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} has a malformed card ({error}). Copy it again.") from None
