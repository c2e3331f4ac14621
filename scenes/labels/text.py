"""MMDetection3D's labels for custom data: a line of `x y z dx dy dz yaw class` for each object."""

import math
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from .box_file import class_name, numbers, read_bytes, sizes, yaw_of
from .cuboids import Cuboid

COLUMNS = "x y z dx dy dz yaw class"


class OtherColumns(InputError):
    """A line that belongs to some other format of labels."""


def read_text_labels(path: Path) -> list[Cuboid]:
    cuboids = []
    for number, line in enumerate(read_lines(path), start=1):
        words, where = line.split(), f"{path}, line {number}"
        if not words or words[0].startswith("#"):
            continue
        values, name = words[:7], words[7:]
        if not all(map(_is_number, values)) or not _is_class(name):
            raise OtherColumns(f"{where} is {line.strip()!r:.80}, not `{COLUMNS}`.")
        entry = {"class": " ".join(name), "x y z": values[:3], "dx dy dz": values[3:6]}
        yaw = yaw_of({"yaw": values[6]}, where)
        cos, sin = math.cos(yaw), math.sin(yaw)
        axes = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        edges = sizes(entry, "dx dy dz", where)[:, None] * axes
        center = numbers(entry, "x y z", (3,), where)
        cuboids.append(Cuboid(class_name(entry, "class", where), center, edges, where))
    return cuboids


def read_lines(path: Path) -> list[str]:
    try:
        return read_bytes(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _is_class(words: list[str]) -> bool:
    """A name may have spaces or be a whole number. Other numbers are columns, such as a score."""
    if len(words) == 1 and words[0].isdecimal():
        return True
    if not words or _is_number(words[0]):
        return False
    return all(word.isdecimal() or not _is_number(word) for word in words)


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
