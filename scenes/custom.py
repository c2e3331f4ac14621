"""A user's own labelled scans. All that training must know about them comes from the labels."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from ..utils.boxes import wrap_angle
from ..utils.class_names import class_key
from ..utils.errors import InputError
from ..utils.transforms import transformed
from . import s3dis
from .cache import CachedReader
from .labels.folder import LabelledScan, first_few
from .labels.reader import FORMATS
from .labels.splits import holds_labelled_scans, read_splits
from .layouts import find_prepared
from .preparation import Plan, PlanOptions, file_stamp, plan_copy
from .prepared import INDEX_NAME, open_prepared
from .scans import ScanOptions, load_scan
from .scans.formats.sequences import sequence_files
from .scans.options import AXES
from .scans.upright import rotation_to_z
from .scene import Scene, SceneSet, Split
from .source import DataOptions, Source, required_folder

logger = logging.getLogger(__name__)

MAX_CLASSES = 500  # Memory grows with them. ScanNet200 has 200.
# Box diagonals in metres: from a small bin to a large bed, and that of a typical piece.
FURNITURE_RANGE = (0.4, 4.0)
FURNITURE_DIAGONAL = 1.3


def open_split(options: DataOptions, split: Split) -> SceneSet:
    """One split, with the classes of both. It may be empty."""
    folder = required_folder(options.data_dir, "custom", "data_dir", "labelled scans")
    if not (folder / INDEX_NAME).exists():
        scenes = _open_scans(folder, ScanOptions())[split]
        return replace(scenes, read=CachedReader(scenes.read, split))
    if holds_labelled_scans(folder):
        logger.warning(
            f"{folder} is prepared data, so the labelled scans in it are left out. To use them, "
            "move them to a folder of their own."
        )
    return replace(open_prepared(find_prepared("custom", folder), split), any_size=True)


def plan(options: PlanOptions) -> Plan:
    """How to store a copy of labelled scans that take flags to be read."""
    source = required_folder(options.source, "custom", "source", "labelled scans")
    splits = _open_scans(source, options.scan)
    return plan_copy(
        "custom", splits, lambda split, name: cast(_ScanReader, splits[split].read).stamp(name)
    )


SOURCE = Source(
    name="custom", open=open_split, plan=plan, options=("source", "scan"), user_labels=True
)


def _open_scans(folder: Path, options: ScanOptions) -> dict[Split, SceneSet]:
    frame = np.eye(4)
    frame[:3, :3] = rotation_to_z(np.array(AXES[options.up or "z"])) * (options.metres or 1)
    splits, listed = read_splits(folder, frame)
    everything = [scan for scans in splits.values() for scan in scans.values()]
    options.check_pose_for(len({scan.path for scan in everything}))
    used = [label for scan in everything for label in scan.truth.labels]
    if not used:
        raise InputError(_why_unlabelled(folder))
    listed += [name for scan in everything for name in scan.classes or ()]
    spelling = _common_spellings(used + listed)
    classes = tuple(sorted(set(spelling.values())))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{folder} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. A label names "
            f"a kind of object, not one object: merge those of a kind ({first_few(classes)})."
        )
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
            any_size=True,
            split=split,
        )
        for split, scans in splits.items()
    }


def _why_unlabelled(folder: Path) -> str:
    if any(folder.glob(s3dis.INFO_FILES)):
        return f"{folder} holds S3DIS. Give --dataset s3dis."
    return (
        f"{folder} has no labelled objects. It needs scans, each with a label file of the same "
        f"name, in train/ and val/ or in the folder itself. {FORMATS}"
    )


def _common_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each spelling of a class to the commonest one."""
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (counts[name], name))
    commonest = {class_key(name): name for name in by_frequency}
    return {name: commonest[class_key(name)] for name in counts}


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
        path, truth, complete = self.scans[name]
        if truth.transform is None:
            scan = load_scan(path, self.options, labelled=True)
            xyz = scan.xyz
        else:
            # The transform starts from the file's own numbers, whatever frame its format states.
            as_stored = replace(self.options, up="z", unit="m")
            scan = load_scan(path, as_stored, labelled=True)
            xyz = transformed(scan.xyz, truth.transform)
        labels = np.array([self.class_indices[label] for label in truth.labels], dtype=np.int64)
        labelled_classes = None
        if complete is not None:
            labelled_classes = np.zeros(max(self.class_indices.values()) + 1, dtype=bool)
            labelled_classes[[self.class_indices[label] for label in complete]] = True
        return Scene(
            name=name,
            xyz=xyz,
            colors=scan.colors,
            boxes=truth.boxes,
            labels=labels,
            transform=scan.transform if truth.transform is None else truth.transform,
            labelled_classes=labelled_classes,
            facing=truth.facing,
        )

    def stamp(self, name: str) -> str:
        """Text that changes with anything that the scene is made from."""
        scan = self.scans[name]
        camera = (self.options.intrinsics, self.options.pose)
        parts = sequence_files(scan.path) if scan.path.is_dir() else [scan.path]
        files = file_stamp(*parts, *(Path(m) for m in camera if isinstance(m, str | Path)))
        labels = [asdict(scan.truth), scan.classes, self.class_indices]
        inputs = json.dumps(labels, default=np.ndarray.tolist)
        return f"{files} {self.options} {hashlib.sha256(inputs.encode()).hexdigest()}"
