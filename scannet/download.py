"""Reading the official ScanNetV2 download."""

import csv
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..scenes.layouts import class_indices
from ..scenes.preparation import Job, Plan, PlanOptions, file_stamp
from ..scenes.prepared import Index, Versions
from ..scenes.scans import ScanOptions, read_points
from ..scenes.scene import Scene
from ..scenes.source import required_folder
from ..utils.errors import InputError
from ..utils.transforms import transformed
from .benchmark import CLASSES, MEAN_SIZES, NYU40_IDS, OFFICIAL_COUNTS, split_of

LABEL_TABLE = "scannetv2-labels.combined.tsv"
SCAN_FILES = ("_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json", ".txt")


def plan(options: PlanOptions) -> Plan:
    """Every labelled scan in --source, which is the download's folder or its `scans/`."""
    source = required_folder(options.source, "scannet", "source", "its download")
    scans = source / "scans" if (source / "scans").is_dir() else source
    folders = [(folder, split_of(folder.name)) for folder in sorted(scans.iterdir())]
    if not any(split for _, split in folders):
        raise InputError(f"{scans} has no scan folders such as scene0000_00. Check --source.")
    tables = [place / LABEL_TABLE for place in (scans, scans.absolute().parent, source / "tasks")]
    table = next(filter(Path.exists, tables), None)
    if table is None:
        raise InputError(f"{LABEL_TABLE} is a separate download. Put it in {source}.")

    nyu40 = read_label_table(table)
    jobs = [
        Job(split, folder.name, partial(_make, folder, nyu40), file_stamp(*_files(folder)))
        for folder, split in folders
        if split
    ]
    index = Index(
        dataset="scannet", classes=CLASSES, mean_sizes=MEAN_SIZES.tolist(), oriented=False
    )
    return Plan(index, jobs, OFFICIAL_COUNTS)


def read_label_table(path: Path) -> dict[str, int]:
    """The NYU40 id of every raw label."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
    rows = csv.DictReader(lines, delimiter="\t", restval="")
    try:
        table = {row["raw_category"]: int(row["nyu40id"]) for row in rows if row["raw_category"]}
    except (KeyError, ValueError, csv.Error):
        table = {}
    if not table:
        raise InputError(
            f"{path} is not the tab-separated table of raw_category and nyu40id "
            f"(line {rows.line_num}). Download it again."
        )
    return table


def read_scan(folder: Path, nyu40: Mapping[str, int]) -> Scene:
    """All of a scan's vertices, aligned with its walls, and the bounds of its objects."""
    files = mesh, segments_file, groups_file, settings = _files(folder)
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. Download what is missing.")
    alignment = _read_alignment(settings)
    cloud = read_points(mesh, ScanOptions())
    xyz = transformed(cloud.xyz, alignment).astype(np.float32)
    if not np.isfinite(xyz).all():
        raise InputError(f"{mesh} has vertices that are not finite. Download it again.")
    segments = np.array(_read_member(segments_file, "segIndices"))
    if len(segments) != len(xyz):
        raise InputError(
            f"{segments_file} covers {len(segments):,} vertices, and the mesh has {len(xyz):,}. "
            "Download both again."
        )

    # Later groups overwrite earlier ones, which can leave an object with no vertices.
    segment_ids, segment_of_vertex = np.unique(segments, return_inverse=True)
    owners = np.full(len(segment_ids), -1, dtype=np.int32)
    classes = {}
    for group in _read_member(groups_file, "segGroups"):
        if group["label"] not in nyu40:
            raise InputError(
                f"{groups_file} has the label {group['label']!r}, which {LABEL_TABLE} lacks. "
                "Download both from ScanNet's v2 release."
            )
        label = int(class_indices(np.array(nyu40[group["label"]]), NYU40_IDS))
        owners[np.isin(segment_ids, group["segments"])] = group["objectId"] if label >= 0 else -1
        classes[group["objectId"]] = label
    instances = owners[segment_of_vertex]

    objects = np.unique(owners[owners >= 0])
    boxes = np.zeros((len(objects), 7))
    for box, instance in zip(boxes, objects, strict=True):
        points = xyz[instances == instance].astype(np.float64)
        low, high = points.min(axis=0), points.max(axis=0)
        box[:3], box[3:6] = (low + high) / 2, high - low
    return Scene(
        name=folder.name,
        xyz=xyz,
        colors=cloud.colors,
        boxes=boxes,
        labels=np.array([classes[instance] for instance in objects], dtype=np.int64),
        instances=instances,
        transform=alignment,
    )


def _make(folder: Path, nyu40: Mapping[str, int]) -> Versions:
    return {None: read_scan(folder, nyu40)}


def _files(folder: Path) -> list[Path]:
    return [folder / (folder.name + suffix) for suffix in SCAN_FILES]


def _read_member(path: Path, key: str) -> list[Any]:
    try:
        return json.loads(path.read_bytes())[key]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None


def _read_alignment(path: Path) -> np.ndarray:
    line = re.search(r"axisAlignment\s*=(.*)", path.read_text(errors="replace"))
    if not line or len(line[1].split()) != 16:
        raise InputError(
            f"{path} has no axisAlignment of 16 numbers, which suggests ScanNet's v1 release. "
            "Download v2."
        )
    return np.array(line[1].split(), dtype=np.float64).reshape(4, 4)
