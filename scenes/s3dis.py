"""S3DIS as MMDetection3D prepares it, with Area 5 as its val split."""

import numpy as np

from .layouts import find_prepared
from .mmdetection3d import Info, InfoReader, read_infos
from .scene import SceneSet, Split
from .source import DataOptions, Source

INFO_FILES = "s3dis_infos*.pkl"
CLASSES = ("table", "chair", "sofa", "bookcase", "board")
_SEMANTIC_IDS = (7, 8, 9, 10, 11)


def open_split(options: DataOptions, split: Split) -> SceneSet:
    remedy = "prepare it with MMDetection3D"
    folder = find_prepared("s3dis", options.data_dir, [INFO_FILES], remedy)
    infos: dict[str, Info] = {}
    for path in sorted(folder.glob(INFO_FILES)):
        infos |= read_infos(path, CLASSES)
    sizes = np.concatenate([info.boxes[:, 3:6] for info in infos.values()])
    labels = np.concatenate([info.labels for info in infos.values()])
    by_class = [sizes[labels == label] for label in range(len(CLASSES))]
    return SceneSet(
        classes=CLASSES,
        mean_sizes=np.array([(own if len(own) else sizes).mean(axis=0) for own in by_class]),
        oriented=False,
        names=[name for name in sorted(infos) if name.startswith("Area_5_") == (split == "val")],
        read=InfoReader(folder=folder, infos=infos, byte_colors=True, class_ids=_SEMANTIC_IDS),
        any_size=True,
    )


SOURCE = Source(name="s3dis", open=open_split)
