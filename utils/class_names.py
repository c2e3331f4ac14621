"""When two spellings name the same class."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from .errors import InputError

# Misspellings in the published files of ScanNet and NYU40, which other data sets have copied.
_MISSPELT = {"showercurtrain": "showercurtain", "refridgerator": "refrigerator"}
# A separator between two digits tells names apart: shelf 1-12 is not shelf 11-2.
_SEPARATORS = re.compile(r"(?<=\d)([\s_-]+)(?=\d)|[\s_-]+")


def class_key(name: str) -> str:
    """What all spellings of a class share, whatever their letter case and word separators.

    It is for comparing names, and is never shown or stored.
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    key = _SEPARATORS.sub(lambda match: " " if match[1] else "", folded) or folded
    return _MISSPELT.get(key, key)


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's place among `classes`, however it is spelt, or -1."""
    places = {class_key(name): place for place, name in enumerate(classes)}
    # Weights from before two spellings were one class may have both.
    exact = {name: place for place, name in enumerate(classes)}
    return np.array([exact.get(name, places.get(class_key(name), -1)) for name in names], np.int32)


def known_classes(names: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """The names as a model with these classes spells them. Any that it lacks is refused."""
    numbers = class_numbers(names, classes).tolist()
    if -1 in numbers:
        unknown = names[numbers.index(-1)]
        raise InputError(f"The model has no class {unknown!r}. Choose from {', '.join(classes)}.")
    return tuple(classes[number] for number in dict.fromkeys(numbers))


def extended(classes: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """`classes`, then those of `others` that are not among them in any spelling."""
    known = {class_key(name) for name in classes}
    new = {class_key(name): name for name in others if class_key(name) not in known}
    return (*classes, *new.values())
