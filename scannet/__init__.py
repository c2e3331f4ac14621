"""ScanNetV2: from the official download, or as VoteNet or MMDetection3D prepared it."""

from ..scenes.source import Source
from .benchmark import CLASSES, MEAN_SIZES
from .download import plan
from .folders import open_split

__all__ = ["CLASSES", "MEAN_SIZES", "SOURCE", "open_split"]

SOURCE = Source(
    name="scannet",
    open=lambda options, split: open_split(options.data_dir, split),
    plan=plan,
    options=("source",),
    default_recipe="paper",
    published_protocol=True,
    epochs=180,
)
