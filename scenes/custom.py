"""A user's own labelled scans. All that training must know about them comes from the labels."""

import atexit
import hashlib
import json
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from filelock import FileLock

from ..utils.boxes import wrap_angle
from ..utils.errors import InputError
from ..utils.transforms import transformed
from . import s3dis
from .labels.folder import LabelledScan, read_label_folder, subfolder
from .layouts import find_prepared
from .preparation import Plan, file_stamp, plan_copy
from .prepared import INDEX_NAME, SPLITS, open_prepared, read_scene, scene_path, write_scene
from .scans import ScanOptions, load_scan
from .scans.options import AXES
from .scans.upright import rotation_to_z
from .scene import Scene, SceneSet, Split

logger = logging.getLogger(__name__)

VAL_SHARE = 0.2  # of a folder that has no val split
# Box diagonals in metres: from a small bin to a large bed, and that of a typical piece.
FURNITURE_RANGE = (0.4, 4.0)
FURNITURE_DIAGONAL = 1.3

_FOLDER_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation")}


def open_splits(folder: Path) -> dict[Split, SceneSet]:
    """Both splits, with one list of classes. Either may be empty."""
    if (folder / INDEX_NAME).exists():
        return {split: open_prepared(find_prepared("custom", folder), split) for split in SPLITS}
    if any(folder.glob(s3dis.INFO_FILES)):
        return {split: s3dis.open_split(folder, split) for split in SPLITS}
    return {
        split: replace(scenes, read=_Cached(scenes, split))
        for split, scenes in _open_scans(folder, ScanOptions()).items()
    }


def plan(source: Path, options: ScanOptions) -> Plan:
    """How to store a copy of labelled scans that take `options` to be read."""
    splits = _open_scans(source, options)
    return plan_copy(
        "custom", splits, lambda split, name: cast(_ScanReader, splits[split].read).stamp(name)
    )


def _open_scans(folder: Path, options: ScanOptions) -> dict[Split, SceneSet]:
    frame = np.eye(4)
    frame[:3, :3] = rotation_to_z(np.array(AXES[options.up or "z"])) * (options.metres or 1)
    splits, listed = _find_scans(folder, frame)
    everything = [scan for scans in splits.values() for scan in scans.values()]
    used = [label for scan in everything for label in scan.truth.labels]
    if not used:
        raise InputError(
            f"{folder} has no labelled objects. It needs scans, each with a .json label file of "
            "the same name, in train/ and val/ or in the folder itself."
        )
    spelling = _common_spellings(used + listed)
    classes = tuple(sorted(set(spelling.values())))
    indices = {name: classes.index(common) for name, common in spelling.items()}

    boxes = np.concatenate([scan.truth.boxes for scan in everything])
    labels = np.array([indices[label] for label in used])
    in_train = np.arange(len(used)) < sum(len(scan.truth) for scan in splits["train"].values())
    mean_sizes = np.array(
        [_mean_size(boxes, labels == index, in_train) for index in range(len(classes))]
    )
    scale = _scale(boxes[:, 3:6])
    return {
        split: SceneSet(
            classes=classes,
            mean_sizes=mean_sizes,
            oriented=bool((abs(wrap_angle(boxes[:, 6])) > 1e-4).any()),
            names=sorted(scans),
            read=_ScanReader(scans, indices, options),
            scale=scale,
        )
        for split, scans in splits.items()
    }


def _find_scans(
    folder: Path, frame: np.ndarray
) -> tuple[dict[Split, dict[str, LabelledScan]], list[str]]:
    """The scans of each split, train first, and the classes that labelCloud lists."""
    places = {split: subfolder(folder, *_FOLDER_NAMES[split]) for split in SPLITS}
    if not any(places.values()):
        places["train"] = folder
    splits, listed = {}, []
    for split, place in places.items():
        splits[split], names = read_label_folder(place, folder, frame) if place else ({}, [])
        listed += names

    scans = splits["train"]
    if len(scans) == 1 and not splits["val"]:
        logger.warning(f"{folder} has one scan, which serves as both train and val.")
        splits["val"] = scans
    elif scans and not splits["val"]:
        # Ordered by a hash of the name, so that adding scans moves few of the others.
        shuffled = sorted(scans, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())
        held_out = shuffled[: max(1, round(VAL_SHARE * len(scans)))]
        logger.info(f"{folder} has no val/: {len(held_out)} of {len(scans)} scans are held out.")
        splits["val"] = {name: scans.pop(name) for name in held_out}
    return splits, listed


def _common_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map names that differ only in letter case to the commonest of them."""
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (counts[name], name))
    commonest = {name.casefold(): name for name in by_frequency}
    return {name: commonest[name.casefold()] for name in counts}


def _mean_size(boxes: np.ndarray, in_class: np.ndarray, in_train: np.ndarray) -> np.ndarray:
    """From a class's training boxes; failing those, from its others; failing those, from all."""
    chosen = next((mask for mask in (in_class & in_train, in_class) if mask.any()), slice(None))
    return boxes[chosen, 3:6].mean(axis=0)


def _scale(sizes: np.ndarray) -> float:
    diagonal = float(np.median(np.linalg.norm(sizes, axis=1)))
    if diagonal == 0:
        raise InputError("Most boxes have a size of 0. Give each its full lengths in metres.")
    if FURNITURE_RANGE[0] <= diagonal <= FURNITURE_RANGE[1]:
        return 1.0
    return float(f"{diagonal / FURNITURE_DIAGONAL:.2g}")


@dataclass(frozen=True)
class _ScanReader:
    scans: dict[str, LabelledScan]
    class_indices: dict[str, int]
    options: ScanOptions

    def __call__(self, name: str) -> Scene:
        path, truth = self.scans[name].path, self.scans[name].truth
        if truth.transform is None:
            scan = load_scan(path, self.options, labelled=True)
            xyz = scan.xyz
        else:
            # The transform starts from the file's own numbers, whatever frame its format states.
            as_stored = replace(self.options, up="z", unit="m")
            scan = load_scan(path, as_stored, labelled=True)
            xyz = transformed(scan.xyz, truth.transform)
        labels = np.array([self.class_indices[label] for label in truth.labels], dtype=np.int64)
        return Scene(
            name=name,
            xyz=xyz,
            colors=scan.colors,
            boxes=truth.boxes,
            labels=labels,
            transform=scan.transform if truth.transform is None else truth.transform,
        )

    def stamp(self, name: str) -> str:
        """Text that changes with anything that the scene is made from."""
        scan = self.scans[name]
        files = file_stamp(scan.path, *filter(None, (self.options.intrinsics, self.options.pose)))
        inputs = json.dumps([asdict(scan.truth), self.class_indices], default=np.ndarray.tolist)
        return f"{files} {self.options} {hashlib.sha256(inputs.encode()).hexdigest()}"


class _Cached:
    """Parses each scan once, into a temporary folder that loader workers share."""

    def __init__(self, scenes: SceneSet, split: Split) -> None:
        self.parse = scenes.read
        self.split = split
        self.folder = Path(tempfile.mkdtemp(prefix="votelab-"))
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)

    def __call__(self, name: str) -> Scene:
        path = scene_path(self.folder, self.split, name)
        if not path.exists():
            with FileLock(self.folder / f"{name}.lock"):
                if not path.exists():
                    write_scene(path, {None: self.parse(name)})
        return read_scene(self.folder, self.split, None, name)
