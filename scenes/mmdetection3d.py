"""Folders prepared by MMDetection3D: an info pickle a split, in its old or its new layout."""

import logging
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ..utils.boxes import wrap_angle
from ..utils.errors import InputError
from ..utils.transforms import transformed
from .layouts import detected_instances, reading
from .prepared import colors_of_bytes
from .scene import Scene, Split

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Info:
    """One scene's entry. Its files are in `points/`, `instance_mask/` and `semantic_mask/`."""

    points: str
    masks: tuple[str, str] | None  # instance, semantic
    boxes: np.ndarray  # (M, 7)
    labels: np.ndarray  # (M,)
    alignment: np.ndarray | None  # (4, 4), for the points alone: the boxes are stored aligned


@dataclass(frozen=True, kw_only=True)
class InfoReader:
    """Reads the scenes of one folder by name."""

    folder: Path
    infos: dict[str, Info]
    byte_colors: bool  # 0 to 255, not 0 to 1
    class_ids: Sequence[int] = ()  # the detected classes' numbers in the semantic masks

    def __call__(self, name: str) -> Scene:
        info = self.infos[name]
        with reading(f"Scene {name} of {self.folder}"):
            points = np.fromfile(self.folder / "points" / info.points, "<f4").reshape(-1, 6)
            instances = None
            if info.masks and self.class_ids:
                instance, semantic = (
                    np.fromfile(self.folder / kind / file, "<i8")
                    for kind, file in zip(
                        ("instance_mask", "semantic_mask"), info.masks, strict=True
                    )
                )
                if not len(points) == len(instance) == len(semantic):
                    raise ValueError(f"its masks do not have one entry for {len(points)} points")
                instances = detected_instances(instance, semantic, self.class_ids)
        xyz, rgb = points[:, :3], points[:, 3:]
        if info.alignment is not None:
            xyz = transformed(xyz, info.alignment).astype(np.float32)
        return Scene(
            name=name,
            xyz=xyz,
            colors=colors_of_bytes(rgb) if self.byte_colors else rgb,
            boxes=info.boxes,
            labels=info.labels,
            instances=instances,
            transform=info.alignment,
        )


def split_infos(
    folder: Path, dataset: str, split: Split, classes: Sequence[str]
) -> dict[str, Info]:
    """The entries of a split, by scene name; none if the folder lacks that split."""
    path, unsplit = folder / f"{dataset}_infos_{split}.pkl", folder / f"{dataset}_infos.pkl"
    if path.exists():
        return read_infos(path, classes)
    if unsplit.exists():
        logger.warning(f"{unsplit} names no split, so its scenes serve as both train and val.")
        return read_infos(unsplit, classes)
    return {}


def read_infos(path: Path, classes: Sequence[str]) -> dict[str, Info]:
    try:
        with path.open("rb") as file:
            stored = _ArrayUnpickler(file).load()
        if isinstance(stored, list):
            infos = [_old_info(entry) for entry in stored]
        else:
            infos = [_new_info(entry) for entry in stored["data_list"]]
            categories = stored.get("metainfo", {}).get("categories", {})
            for name, label in categories.items():
                if name in classes and classes.index(name) != label:
                    raise ValueError(f"{name} is class {label} there, not {classes.index(name)}")
        if any((info.labels >= len(classes)).any() for info in infos):
            raise ValueError(f"it has labels beyond the {len(classes)} classes")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} is not a usable MMDetection3D info file ({error!r}). Create it again."
        ) from None
    return {Path(info.points).stem: info for info in infos}


class _ArrayUnpickler(pickle.Unpickler):
    """Builds plain values and NumPy arrays, and calls nothing else."""

    ALLOWED = frozenset({
        ("numpy", "ndarray"),
        ("numpy", "dtype"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.multiarray", "scalar"),
        ("_codecs", "encode"),
        ("__builtin__", "bytes"),
    })  # fmt: skip

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # NumPy 1's name for it
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def _old_info(entry: dict[str, Any]) -> Info:
    annos = entry.get("annos", {})
    boxes, labels = annos.get("gt_boxes_upright_depth", []), annos.get("class", [])
    return _info(entry, entry["pts_path"], boxes, labels, annos.get("axis_align_matrix"))


def _new_info(entry: dict[str, Any]) -> Info:
    objects = entry.get("instances", [])
    boxes, labels = ([item[key] for item in objects] for key in ("bbox_3d", "bbox_label_3d"))
    points = entry["lidar_points"]["lidar_path"]
    return _info(entry, points, boxes, labels, entry.get("axis_align_matrix"))


def _info(entry: dict[str, Any], points: str, stored: Any, classes: Any, alignment: Any) -> Info:
    def bare(path: str) -> str:
        return PureWindowsPath(path).name  # which splits at either slash

    labels = np.array(classes, dtype=np.int64)
    boxes = np.zeros((len(labels), 7))
    if len(labels):
        boxes[:, : len(stored[0])] = stored
    boxes[:, 6] = wrap_angle(boxes[:, 6])
    instance, semantic = entry.get("pts_instance_mask_path"), entry.get("pts_semantic_mask_path")
    return Info(
        points=bare(points),
        masks=(bare(instance), bare(semantic)) if instance and semantic else None,
        boxes=boxes[labels >= 0],
        labels=labels[labels >= 0],
        alignment=None if alignment is None else np.array(alignment, np.float64).reshape(4, 4),
    )
