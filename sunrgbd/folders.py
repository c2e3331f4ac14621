"""Opening prepared SUN RGB-D, in our layout, VoteNet's or MMDetection3D's."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..scenes.layouts import compare_with_official, find_prepared, reading
from ..scenes.mmdetection3d import Info, InfoReader, read_infos, split_infos
from ..scenes.prepared import INDEX_NAME, open_prepared, read_index
from ..scenes.scene import Scene, SceneSet, Split
from ..utils.boxes import contains, wrap_angle
from ..utils.errors import InputError
from .benchmark import CLASSES, MEAN_SIZES, OFFICIAL_COUNTS, frame_name, split_of

logger = logging.getLogger(__name__)

_VOTENET_FOLDER = "sunrgbd_pc_bbox_votes_50k_{version}_{split}"
_VOTENET_POINTS = "[0-9]" * 6 + "_pc.npz"
_YAW_FILE = "sunrgbd_yaw.txt"

# Nothing in other programs' files states their conventions, but the first frame gives them away.
_FIRST_FRAME = frame_name(1)
_FIRST_BED_YAW = -1.695649
_FIRST_NIGHT_STAND_X = {"v1": 2.431818, "v2": 2.583086}


def open_split(data_dir: Path | None, split: Split, *, v2: bool = False) -> SceneSet:
    """Open a split with v1 labels, or with v2 where `v2` asks for them or there are no others."""
    if data_dir and (named := re.fullmatch(_votenet_name("(v.)", "(train|val)"), data_dir.name)):
        # One of VoteNet's folders names the version, and the other split is beside it.
        version = _choose_version([named[1]], v2, data_dir)
        scenes = _open_votenet(data_dir.with_name(_votenet_name(version, split)), version)
    else:
        patterns = (_votenet_name("v[12]", "*"), _VOTENET_POINTS, "sunrgbd_infos*.pkl")
        scenes = _open_folder(find_prepared("sunrgbd", data_dir, patterns), split, v2)
    compare_with_official(scenes, split, OFFICIAL_COUNTS[split])
    return scenes


def _open_folder(folder: Path, split: Split, v2: bool) -> SceneSet:
    if (folder / INDEX_NAME).exists():
        versions = filter(None, read_index(folder).label_versions)
        return open_prepared(folder, split, _choose_version(versions, v2, folder))
    if present := [v for v in ("v1", "v2") if any(folder.glob(_votenet_name(v, "*/")))]:
        version = _choose_version(present, v2, folder)
        return _open_votenet(folder / _votenet_name(version, split), version)
    if any(folder.glob(_VOTENET_POINTS)):  # one of VoteNet's folders under another name
        scenes = _open_votenet(folder, "v2" if v2 else "v1")
        first = scenes.read(_FIRST_FRAME).boxes if _FIRST_FRAME in scenes.names else None
        version = _choose_version([_version_of(first) or str(scenes.label_version)], v2, folder)
        names = [name for name in scenes.names if split_of(name) == split]
        return replace(scenes, names=names, label_version=version)
    return _open_mmdetection3d(folder, split, v2)


def _choose_version(present: Iterable[str], v2: bool, folder: Path) -> str:
    version = max(present) if v2 else min(present)
    if v2 and not version.startswith("v2"):
        raise InputError(f"{folder} has only v1 labels. Prepare v2, or drop --use_sunrgbd_v2.")
    if not v2 and version.startswith("v2"):
        logger.warning(f"{folder} has only v2 labels. VoteNet's published figures are on v1.")
    return version


def _version_of(first_frame: np.ndarray | None) -> str | None:
    for version, x in _FIRST_NIGHT_STAND_X.items():
        if first_frame is not None and np.isclose(first_frame[:, 0], x).any():
            return version
    return None


def _scene_set(names: Iterable[str], read: Callable[[str], Scene], version: str) -> SceneSet:
    return SceneSet(
        classes=CLASSES,
        mean_sizes=MEAN_SIZES,
        oriented=True,
        names=sorted(names),
        read=read,
        label_version=version,
    )


def _votenet_name(version: str, split: str) -> str:
    return _VOTENET_FOLDER.format(version=version, split=split)


def _open_votenet(folder: Path, version: str) -> SceneSet:
    names = (file.name.removesuffix("_pc.npz") for file in folder.glob(_VOTENET_POINTS))
    return _scene_set(names, partial(_read_votenet, folder), version)


def _read_votenet(folder: Path, name: str) -> Scene:
    with reading(f"Frame {name} of {folder}"), np.load(folder / f"{name}_pc.npz") as archive:
        points = archive["pc"].astype(np.float32, copy=False)
        stored = np.load(folder / f"{name}_bbox.npy").astype(np.float64)
        stored = stored.reshape(len(stored), 8)  # centre, half sizes, clockwise heading, class
        return Scene(
            name=name,
            xyz=points[:, :3],
            colors=points[:, 3:6],
            boxes=np.column_stack([stored[:, :3], 2 * stored[:, 3:6], wrap_angle(-stored[:, 6])]),
            labels=stored[:, 7].astype(np.int64),
        )


def _open_mmdetection3d(folder: Path, split: Split, v2: bool) -> SceneSet:
    infos = split_infos(folder, "sunrgbd", split, CLASSES)
    first = infos.get(_FIRST_FRAME)
    if first is None and split == "train" and (val := folder / "sunrgbd_infos_val.pkl").exists():
        first = read_infos(val, CLASSES).get(_FIRST_FRAME)
    version = _version_of(first.boxes if first else None) or "v2"  # its converter's choice

    reader = InfoReader(folder=folder, infos=infos, byte_colors=False)
    if _is_clockwise(reader, first):
        logger.info(f"{folder} has clockwise headings, as before MMDetection3D 1.0. Converting.")
        infos = {name: replace(info, boxes=_mirrored(info.boxes)) for name, info in infos.items()}
    return _scene_set(infos, replace(reader, infos=infos), _choose_version([version], v2, folder))


def _is_clockwise(reader: InfoReader, first: Info | None) -> bool:
    if (stated := reader.folder / _YAW_FILE).exists():
        word = stated.read_text(errors="replace").strip().lower()
        if word not in ("clockwise", "counterclockwise"):
            raise InputError(f"{stated} says {word!r:.40}. Write clockwise or counterclockwise.")
        return word == "clockwise"
    for sign in (1, -1):
        if first and np.isclose(first.boxes[:, 6], sign * _FIRST_BED_YAW).any():
            return sign < 0

    # A subset without the first frame: boxes that are turned the right way hold more points.
    def held(boxes: np.ndarray, xyz: np.ndarray) -> int:
        return int(contains(torch.tensor(boxes), torch.tensor(xyz[::10])).sum())

    scenes = map(reader, list(reader.infos)[:100])
    gains = (held(_mirrored(s.boxes), s.xyz) - held(s.boxes, s.xyz) for s in scenes)
    return sum(gains) > 0


def _mirrored(boxes: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes[:, :6], wrap_angle(-boxes[:, 6])])
