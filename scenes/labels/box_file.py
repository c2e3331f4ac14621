"""The box file: one JSON format for labels and detections, so that either can become the other."""

import json
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...utils.boxes import BoxSet, corners
from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.transforms import transformed

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 * 2**20  # about a million boxes
# Decoded headings can pass a full turn by a little. Past this, the number is in degrees.
MAX_RADIANS = 3 * math.pi
_OTHER_NAMES_FOR_YAW = ("angle", "heading", "orientation", "quaternion", "rotation", "rotations")


def read_box_file(path: Path) -> BoxSet:
    """Read labels or detections. Beside scored boxes, one without a score gets 1."""
    return parse_box_file(read_json(Path(path)), Path(path))


def parse_box_file(document: dict[str, Any], path: Path) -> BoxSet:
    version = document.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version!r}, and this votelab reads {FORMAT_VERSION}. "
            "Upgrade votelab."
        )
    entries = objects_under(document, "boxes", path)
    boxes, labels, scores, facing = [], [], [], []
    for number, entry in enumerate(entries, start=1):
        where = f"{path}, box {number}"
        labels.append(class_name(entry, "label", where))
        center, size = numbers(entry, "center", (3,), where), sizes(entry, "size", where)
        boxes.append([*center, *size, yaw_of(entry, where)])
        scores.append(numbers(entry, "score", (), where) if "score" in entry else 1.0)
        facing.append(_angle(entry, "facing", where) if "facing" in entry else math.nan)
    return BoxSet.named(
        np.array(boxes, dtype=np.float64).reshape(-1, 7),
        labels,
        np.array(scores) if any("score" in entry for entry in entries) else None,
        _transform(document, path) if "transform" in document else None,
        facing,
    )


def write_box_file(
    path: Path, found: BoxSet, source: str | None = None, classes: Sequence[str] | None = None
) -> None:
    """Write one box a line. With a transform, each also gets its corners in the scan's frame.

    `classes` says that objects of any other class have been left out.
    """
    boxes = np.array(found.boxes, dtype=np.float64).reshape(-1, 7)
    header = f'"format_version": {FORMAT_VERSION}'
    if source is not None:
        header += f',\n"source": {json.dumps(source)}'
    if classes is not None:
        header += f',\n"classes": {json.dumps(list(classes), ensure_ascii=False)}'
    if found.transform is not None:
        header += f',\n"transform": {json.dumps(found.transform.tolist())}'
        back = np.linalg.inv(found.transform)
        in_scan = transformed(corners(torch.from_numpy(boxes)).numpy(), back)

    lines = []
    for index, box in enumerate(boxes.round(6).tolist()):
        entry: dict[str, object] = {"label": found.labels[index]}
        if found.scores is not None:
            entry["score"] = float(found.scores[index])  # whole, since rounding would make ties
        entry |= {"center": box[:3], "size": box[3:6], "yaw": box[6]}
        if not np.isnan(found.facing[index]):
            entry["facing"] = round(float(found.facing[index]), 6)
        if found.transform is not None:
            entry["corners"] = in_scan[index].round(6).tolist()
        lines.append("\n  " + json.dumps(entry, ensure_ascii=False, allow_nan=False))
    write_text(Path(path), f'{{{header},\n"boxes": [{",".join(lines)}\n]}}\n')


def labelled_classes(document: dict[str, Any], path: Path) -> list[str] | None:
    """The classes that a box file has complete labels for, if it lists them."""
    names = document.get("classes")
    if names is None:
        return None
    if not isinstance(names, list):
        raise InputError(f'{path}: "classes" must be a list of names, not {names!r:.80}.')
    return [class_name({"classes": name}, "classes", str(path)) for name in names]


def read_json(path: Path) -> dict[str, Any]:
    """A file that must hold a JSON object, as `load_json` reads it."""
    document = load_json(path)
    if not isinstance(document, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"boxes": [...]}}.')
    return document


def load_json(path: Path) -> Any:
    """A JSON file, with every key in lower case and null members left out."""

    def tidy(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = {key.strip().lower(): value for key, value in pairs}
        if len(members) < len(pairs):
            raise ValueError(f"an object repeats one of its keys, {[key for key, _ in pairs]}")
        return {key: value for key, value in members.items() if value is not None}

    content = read_bytes(path)
    try:
        return json.loads(content, object_pairs_hook=tidy)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it and save as UTF-8.") from None


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a file of boxes."
        )
    return path.read_bytes()


def objects_under(document: dict[str, Any], key: str, path: Path) -> list[dict[str, Any]]:
    entries = document.get(key)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f'{path} needs "{key}", a list of objects, which may be empty: [].')
    return entries


def class_name(entry: dict[str, Any], key: str, where: str) -> str:
    name = str(entry[key]).strip() if type(entry.get(key)) in (str, int) else ""
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f'{where}: "{key}" must be the name of a class, {_found(entry, key)}.')
    return unicodedata.normalize("NFC", name)  # an accent can be typed in two ways


def numbers(entry: dict[str, Any], key: str, shape: tuple[int, ...], where: str) -> np.ndarray:
    """The finite numbers under `key`, which must have `shape`."""
    try:
        values = np.array(entry.get(key), dtype=np.float64)
        if values.shape == shape and np.isfinite(values).all():
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    wanted = f"{' × '.join(map(str, shape))} finite numbers" if shape else "a finite number"
    raise InputError(f'{where}: "{key}" must be {wanted}, {_found(entry, key)}.')


def sizes(entry: dict[str, Any], key: str, where: str) -> np.ndarray:
    size = numbers(entry, key, (3,), where)
    if (size < 0).any():
        raise InputError(f'{where}: "{key}" is {size.tolist()}. Give full lengths, none negative.')
    return size


def _found(entry: dict[str, Any], key: str) -> str:
    return f"not {entry[key]!r:.80}" if key in entry else f"and is not among {list(entry)}"


def yaw_of(entry: dict[str, Any], where: str) -> float:
    for tilt in ("pitch", "roll"):
        if tilt in entry and numbers(entry, tilt, (), where) != 0:
            raise InputError(
                f"{where} is tilted ({tilt} {entry[tilt]}), and boxes must be upright. "
                f'Draw the upright box around the object and remove "{tilt}".'
            )
    if "yaw" not in entry and not any(key in entry for key in _OTHER_NAMES_FOR_YAW):
        return 0.0
    return _angle(entry, "yaw", where)


def _angle(entry: dict[str, Any], key: str, where: str) -> float:
    angle = float(numbers(entry, key, (), where))
    if abs(angle) > MAX_RADIANS:
        raise InputError(f'{where}: "{key}" is {angle:g}, which looks like degrees. Give radians.')
    return angle


def _transform(document: dict[str, Any], path: Path) -> np.ndarray:
    transform = numbers(document, "transform", (4, 4), str(path))
    if not np.allclose(transform[3], (0, 0, 0, 1)) or np.linalg.matrix_rank(transform[:3, :3]) < 3:
        raise InputError(
            f'{path}: "transform" must be invertible and end in the row [0, 0, 0, 1]. '
            "Write it row by row."
        )
    return transform
