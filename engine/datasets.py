"""Data sets by name."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from .. import scannet, sunrgbd, synthetic
from ..scenes import custom
from ..scenes.labels.check import check_labels
from ..scenes.layouts import find_prepared
from ..scenes.prepared import open_prepared
from ..scenes.scene import SceneSet, Split
from ..utils.errors import InputError

__all__ = ["DatasetName", "check_labels", "open_dataset"]

DatasetName = Literal["scannet", "sunrgbd", "synthetic", "custom"]


def open_dataset(
    name: DatasetName,
    data_dir: Path | None,
    split: Split,
    *,
    sunrgbd_v2: bool = False,
    count: int | None = None,
) -> SceneSet:
    """Open one split, or its first `count` scenes. It is never empty.

    Without `data_dir`, synthetic rooms are simulated on demand, and the public data sets are
    looked for in their usual folders under the working directory.
    """
    if data_dir is not None:
        data_dir = Path(data_dir).absolute()
        if not data_dir.is_dir():
            raise InputError(f"--data_dir {data_dir} is not a folder. Check the path.")
    match name, data_dir:
        case "scannet", _:
            scenes = scannet.open_split(data_dir, split)
        case "sunrgbd", _:
            scenes = sunrgbd.open_split(data_dir, split, v2=sunrgbd_v2)
        case "synthetic", None:
            scenes = synthetic.open_split(split, count)
        case "synthetic", _:
            scenes = open_prepared(find_prepared(name, data_dir), split)
        case "custom", Path() as folder:
            scenes = replace(custom.open_splits(folder)[split], any_size=True)
        case _:
            raise InputError(f"--dataset {name} needs --data_dir, the folder of labelled scans.")
    if len(scenes) == 0:
        raise InputError(
            f"The {name} data in {data_dir or 'its usual folder'} has no {split} scenes. "
            "Add some, or give another --data_dir."
        )
    return replace(scenes, names=scenes.names[:count])
