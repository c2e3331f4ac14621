"""The prepare command: store a data set for training, or check and draw a user's own labels."""

import hashlib
import logging
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import tyro
from tqdm import tqdm

from .. import synthetic
from ..scannet import download as scannet_download
from ..scenes import custom
from ..scenes.labels.check import check_labels
from ..scenes.preparation import Plan, carry_out, plan_copy
from ..scenes.prepared import SPLITS
from ..scenes.scans import ScanOptions
from ..scenes.scene import SceneSet, Split
from ..sunrgbd import download as sunrgbd_download
from ..utils.boxes import BoxSet
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .datasets import DatasetName

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    """Store a data set for training, or check your own labels and draw them over their scans."""

    dataset: DatasetName
    """What to prepare. For custom, the labels in --data_dir are checked and drawn."""
    source: Path | None = None
    """The download, which is only read. For custom: labelled scans to store in --data_dir, which
    is needed only if they take --up, --unit or another flag to be read."""
    data_dir: Path | None = None
    """Where the prepared data goes, by default data/DATASET."""
    workers: int | None = None
    """How many processes work at once, by default one a core."""
    train_scenes: int | None = None
    """For synthetic: how many training rooms to simulate."""
    val_scenes: int | None = None
    """For synthetic: how many validation rooms to simulate."""
    dump_dir: Path = Path("label_check")
    """For custom: where the pictures go."""
    scan: tyro.conf.OmitArgPrefixes[ScanOptions] = ScanOptions()
    """For custom: how to read the scans in --source."""


def prepare(options: PrepareOptions) -> None:
    data_dir = options.data_dir or Path("data", options.dataset)
    _check(options, data_dir)
    if options.source or options.dataset != "custom":
        carry_out(_plan(options), data_dir, options.workers or _usable_cores())
    if options.dataset == "custom":
        _review_labels(custom.open_splits(data_dir), options.dump_dir)
    folder = shlex.quote(str(data_dir))
    logger.info(f"Done. Use it with --dataset {options.dataset} --data_dir {folder}")


def _check(options: PrepareOptions, data_dir: Path) -> None:
    dataset, source = options.dataset, options.source
    if dataset == "synthetic" and source:
        raise InputError("Synthetic rooms are simulated and have no --source. Leave it out.")
    if dataset != "synthetic" and (options.train_scenes, options.val_scenes) != (None, None):
        raise InputError("--train_scenes and --val_scenes are for --dataset synthetic alone.")
    if dataset in ("scannet", "sunrgbd") and not source:
        raise InputError(f"--dataset {dataset} needs --source, the folder of its download.")
    if options.scan != ScanOptions() and not (dataset == "custom" and source):
        raise InputError(
            "Flags such as --up and --unit make a converted copy of your own scans. Use them as "
            "--dataset custom --source SCANS --data_dir COPY, then train on COPY."
        )
    if options.workers is not None and options.workers < 1:
        raise InputError(f"--workers is {options.workers}. Give 1 or more.")
    if source and not source.is_dir():
        raise InputError(
            f"--source {source} is not a folder. Give the folder that holds the files."
        )
    if source and source.resolve() == data_dir.resolve():
        raise InputError(f"--source {source} is never written to. Give another --data_dir.")
    if dataset == "custom" and not source and not data_dir.is_dir():
        raise InputError(
            f"--data_dir {data_dir} is not a folder. Give that of your labelled scans."
        )


def _plan(options: PrepareOptions) -> Plan:
    match options.dataset, options.source:
        case "scannet", Path() as source:
            return scannet_download.plan(source)
        case "sunrgbd", Path() as source:
            return sunrgbd_download.plan(source)
        case "custom", Path() as source:
            return custom.plan(source, options.scan)
    counts = (options.train_scenes, options.val_scenes)
    rooms = {split: synthetic.open_split(split, n) for split, n in zip(SPLITS, counts, strict=True)}
    # A room depends on its name and on the simulator's code, and on nothing else.
    code = sorted(Path(synthetic.__file__).parent.rglob("*.py"))
    stamp = hashlib.sha256(b"".join(map(Path.read_bytes, code))).hexdigest()
    return plan_copy("synthetic", rooms, lambda split, name: stamp)


def _review_labels(splits: dict[Split, SceneSet], dump_dir: Path) -> None:
    """Check each split, and draw every scan: pictures help most when the check fails."""
    faults = []
    for split, scenes in splits.items():
        if len(scenes):
            logger.info(f"{split}:")
            try:
                check_labels(scenes)
            except InputError as fault:
                faults.append(f"In {split}: {fault}")
            _draw(scenes, dump_dir / split)
    logger.info(f"The labels are drawn over their scans in {dump_dir}")
    if faults:
        raise InputError(" ".join(faults))


def _draw(scenes: SceneSet, folder: Path) -> None:
    from ..utils.drawing import draw_scene

    folder.mkdir(parents=True, exist_ok=True)
    for name in tqdm(scenes.names, desc="drawing", unit="scan", disable=None):
        scene = scenes.read(name)
        truth = BoxSet(scene.boxes, [scenes.classes[label] for label in scene.labels])
        figure = draw_scene(scene.xyz, scene.colors, None, truth, title=name)
        # Not <name>.png, which could be the scan itself.
        with atomic_write(folder / f"{name}.labels.png") as file:
            figure.savefig(file, format="png")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
