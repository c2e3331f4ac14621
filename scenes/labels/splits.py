"""Which of a user's labelled scans are for training, and which for validation."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from ..prepared import SPLITS
from ..scene import Split
from .folder import (
    LabelledScan,
    first_few,
    has_labelled_scans,
    name_key,
    read_label_folder,
    subfolder,
)
from .text import read_lines

logger = logging.getLogger(__name__)

VAL_SHARE = 0.2  # of a folder that has no val split
_FOLDER_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation")}

Splits = dict[Split, dict[str, LabelledScan]]


def read_splits(folder: Path, frame: np.ndarray) -> tuple[Splits, list[str]]:
    """The scans of each split by stem, train first, and the classes that labelCloud lists."""
    places = _split_folders(folder)
    splits: Splits = {split: {} for split in SPLITS}
    listed = []
    for split, place in (places or {"train": folder}).items():
        splits[split], names = read_label_folder(place, folder, frame)
        listed += names
    if not places and (lists := subfolder(folder, "imagesets")):
        splits = _as_listed(splits["train"], lists)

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


def holds_labelled_scans(folder: Path) -> bool:
    """Whether the folder or one of its splits has a scan with a label file."""
    return folder.is_dir() and any(
        map(has_labelled_scans, (folder, *_split_folders(folder).values()))
    )


def _split_folders(folder: Path) -> dict[Split, Path]:
    return {split: place for split in SPLITS if (place := subfolder(folder, *_FOLDER_NAMES[split]))}


def _as_listed(scans: dict[str, LabelledScan], lists: Path) -> Splits:
    """Split by MMDetection3D's `ImageSets/`. Without a train.txt, all but val is trained on."""
    stems = {name_key(stem): stem for stem in scans}
    chosen: dict[Split, list[str]] = {}
    for split in SPLITS:
        if (path := lists / f"{split}.txt").exists():
            names = [line.strip() for line in read_lines(path) if line.strip()]
            chosen[split] = [stems[name_key(name)] for name in names if name_key(name) in stems]
            if missing := [name for name in names if name_key(name) not in stems]:
                logger.warning(f"{path} lists names with no labelled scan: {first_few(missing)}")
    chosen.setdefault("train", sorted(scans.keys() - chosen.setdefault("val", [])))
    if unlisted := sorted(scans.keys() - chosen["train"] - set(chosen["val"])):
        logger.warning(
            f"{len(unlisted)} scans are in neither train.txt nor val.txt of {lists}, and are left "
            f"out: {first_few(unlisted)}"
        )
    return {split: {stem: scans[stem] for stem in chosen[split]} for split in SPLITS}
