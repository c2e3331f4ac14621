"""Opening prepared ScanNet, in our layout, VoteNet's or MMDetection3D's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..scenes.layouts import (
    class_indices,
    compare_with_official,
    detected_instances,
    find_prepared,
    reading,
)
from ..scenes.mmdetection3d import InfoReader, split_infos
from ..scenes.prepared import INDEX_NAME, colors_of_bytes, open_prepared
from ..scenes.scene import Scene, SceneSet, Split
from .benchmark import CLASSES, MEAN_SIZES, NYU40_IDS, OFFICIAL_COUNTS, split_of

_VOTENET_POINTS = "scene*_vert.npy"


def open_split(data_dir: Path | None, split: Split) -> SceneSet:
    folder = find_prepared("scannet", data_dir, (_VOTENET_POINTS, "scannet_infos*.pkl"))
    if (folder / INDEX_NAME).exists():
        scenes = open_prepared(folder, split)
    elif files := sorted(folder.glob(_VOTENET_POINTS)):
        names = (file.name.removesuffix("_vert.npy") for file in files)
        in_split = [name for name in names if split_of(name) == split]
        scenes = _scene_set(in_split, partial(_read_votenet, folder))
    else:
        infos = split_infos(folder, "scannet", split, CLASSES)
        reader = InfoReader(folder=folder, infos=infos, byte_colors=True, class_ids=NYU40_IDS)
        scenes = _scene_set(sorted(infos), reader)
    compare_with_official(scenes, split, OFFICIAL_COUNTS[split])
    return scenes


def _scene_set(names: list[str], read: Callable[[str], Scene]) -> SceneSet:
    return SceneSet(classes=CLASSES, mean_sizes=MEAN_SIZES, oriented=False, names=names, read=read)


def _read_votenet(folder: Path, name: str) -> Scene:
    with reading(f"Scene {name} of {folder}"):
        points, semantic, instances, stored = (
            np.load(folder / f"{name}_{part}.npy")
            for part in ("vert", "sem_label", "ins_label", "bbox")
        )
        if not len(points) == len(instances) == len(semantic):
            raise ValueError(f"its labels do not have one entry for {len(points)} points")
        stored = stored.reshape(len(stored), 7)  # centre, size, NYU40 id
        labels = class_indices(stored[:, 6], NYU40_IDS)
        return Scene(
            name=name,
            xyz=points[:, :3],
            colors=colors_of_bytes(points[:, 3:6]),
            boxes=np.pad(stored[labels >= 0, :6].astype(np.float64), ((0, 0), (0, 1))),
            labels=labels[labels >= 0],
            instances=detected_instances(instances, semantic, NYU40_IDS),
        )
