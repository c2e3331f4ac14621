"""The one reader of label files, whatever their format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from .box_file import labelled_classes, load_json, parse_box_file
from .cuboids import upright_boxes
from .labelcloud import is_labelcloud, parse_labelcloud, read_settings
from .text import COLUMNS, OtherColumns, read_text_labels

FORMATS = (
    'The label formats that are read are box files (NAME.json, with "boxes"), labelCloud\'s JSON '
    f"(centroid_abs, centroid_rel or vertices) and MMDetection3D's text (labels/NAME.txt, with "
    f"lines of `{COLUMNS}`). See docs/own-data.md."
)


class Labels(NamedTuple):
    """What a label file says of its scan."""

    truth: BoxSet
    # The classes whose objects are all labelled, if the file limits them.
    classes: list[str] | None = None


def read_labels(path: Path, frame: np.ndarray, roots: Sequence[Path] = ()) -> Labels:
    """Read a label file as upright boxes in metres.

    Other tools label a scan in its file's coordinates, which `frame` (4, 4) takes to metres with
    z up. labelCloud's settings are looked for beside the file, in its parent, and then in `roots`.
    """
    if path.suffix.lower() == ".txt":
        try:
            return Labels(upright_boxes(read_text_labels(path), frame))
        except OtherColumns as error:
            raise InputError(f"{error} {FORMATS}") from None
    document: Any = load_json(path) if path.suffix.lower() == ".json" else None
    if is_box_file(document):
        return Labels(parse_box_file(document, path), labelled_classes(document, path))
    if is_labelcloud(document):
        settings = read_settings([path.parent, path.absolute().parent.parent, *roots])
        return Labels(parse_labelcloud(document, path, settings, frame))
    raise InputError(f"{path} is in no known format of labels. {FORMATS}")


def is_box_file(document: Any) -> bool:
    return isinstance(document, dict) and "boxes" in document
