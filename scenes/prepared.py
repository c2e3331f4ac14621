"""Our prepared data: `votelab.json`, which lists the splits, and a file a scene in `scenes/`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ..utils.errors import InputError
from ..utils.files import atomic_write, write_text
from .scene import Scene, SceneSet, Split

FORMAT_VERSION = 1
INDEX_NAME = "votelab.json"
# Raised when scenes gain an array. Older ones still open, and prepare.py makes them again.
_SCENE_REVISION = 3
SPLITS: tuple[Split, ...] = ("train", "val")

# A room under each version of its labels. The points are the same in all.
Versions = Mapping[str | None, Scene]


@dataclass(frozen=True, kw_only=True)
class Index:
    """What a prepared folder says of itself."""

    dataset: str
    classes: Sequence[str]
    mean_sizes: list[list[float]]
    oriented: bool
    scale: float = 1.0
    label_versions: list[str | None] = field(default_factory=lambda: [None])
    splits: dict[Split, list[str]] = field(default_factory=dict)


def index_of(dataset: str, scenes: SceneSet) -> Index:
    return Index(
        dataset=dataset,
        classes=scenes.classes,
        mean_sizes=scenes.mean_sizes.tolist(),
        oriented=scenes.oriented,
        scale=scenes.scale,
    )


def write_index(folder: Path, index: Index) -> None:
    document = {"format_version": FORMAT_VERSION, **asdict(index)}
    write_text(folder / INDEX_NAME, json.dumps(document, indent=1) + "\n")


def read_index(folder: Path) -> Index:
    path = folder / INDEX_NAME
    try:
        document = json.loads(path.read_bytes())
        version = document.pop("format_version")
        if version == FORMAT_VERSION:
            return Index(**document)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it and run prepare.py again.") from None
    raise InputError(
        f"{path} has format version {version}, and this votelab reads {FORMAT_VERSION}. "
        "Upgrade votelab, or prepare the data again in another folder."
    )


def scene_path(folder: Path, split: Split, name: str) -> Path:
    return folder / "scenes" / split / f"{name}.safetensors"


def write_scene(path: Path, versions: Versions, stamp: str = "") -> None:
    """Store a room. `stamp` says what it was made from, so that a rerun can tell if it is stale."""
    room = next(iter(versions.values()))
    arrays = {"xyz": room.xyz}
    if room.colors is not None:
        arrays["colors"] = (room.colors * 255).round().astype(np.uint8)
    if room.instances is not None:
        arrays["instances"] = room.instances.astype(np.int32)
    if room.transform is not None:
        arrays["transform"] = room.transform
    if room.labelled_classes is not None:
        arrays["labelled_classes"] = room.labelled_classes
    if room.ignored is not None:
        arrays["ignored"] = room.ignored
    for version, scene in versions.items():
        arrays |= {_key("boxes", version): scene.boxes, _key("labels", version): scene.labels}
        if scene.facing is not None:
            arrays[_key("facing", version)] = scene.facing
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, _metadata(stamp)))


def is_current(path: Path, stamp: str) -> bool:
    """Whether `path` is a whole scene, stored with this stamp."""
    try:
        with safe_open(path, framework="numpy") as file:
            return file.metadata() == _metadata(stamp)
    except (FileNotFoundError, SafetensorError):
        return False


def read_scene(folder: Path, split: Split, version: str | None, name: str) -> Scene:
    path = scene_path(folder, split, name)
    try:
        arrays = safetensors.numpy.load_file(path)
        boxes, labels = arrays[_key("boxes", version)], arrays[_key("labels", version)]
    except (FileNotFoundError, SafetensorError, KeyError):
        raise InputError(f"{path} is missing or damaged. Run prepare.py again.") from None
    return Scene(
        name=name,
        xyz=arrays["xyz"],
        colors=colors_of_bytes(arrays["colors"]) if "colors" in arrays else None,
        boxes=boxes,
        labels=labels,
        facing=arrays.get(_key("facing", version)),
        instances=arrays.get("instances"),
        ignored=arrays.get("ignored"),
        transform=arrays.get("transform"),
        labelled_classes=arrays.get("labelled_classes"),
    )


def open_prepared(folder: Path, split: Split, version: str | None = None) -> SceneSet:
    index = read_index(folder)
    return SceneSet(
        classes=tuple(index.classes),
        mean_sizes=np.array(index.mean_sizes),
        oriented=index.oriented,
        names=index.splits.get(split, []),
        read=partial(read_scene, folder, split, version),
        label_version=version,
        scale=index.scale,
        split=split,
    )


def colors_of_bytes(rgb: np.ndarray) -> np.ndarray:
    """Colours of 0 to 255, as float32 from 0 to 1."""
    return np.divide(rgb, 255, dtype=np.float32)


def _key(name: str, version: str | None) -> str:
    return name if version is None else f"{name}/{version}"


def _metadata(stamp: str) -> dict[str, str]:
    return {"format_version": str(FORMAT_VERSION), "revision": str(_SCENE_REVISION), "stamp": stamp}
