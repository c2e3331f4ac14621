"""SUN RGB-D: from the official download, or as VoteNet or MMDetection3D prepared it."""

from ..scenes.source import Source
from .benchmark import CLASSES, MEAN_SIZES
from .download import plan
from .folders import open_split

__all__ = ["CLASSES", "MEAN_SIZES", "SOURCE", "open_split"]

SOURCE = Source(
    name="sunrgbd",
    open=lambda options, split: open_split(options.data_dir, split, v2=options.use_sunrgbd_v2),
    plan=plan,
    options=("source", "use_sunrgbd_v2"),
    default_recipe="paper",
    published_protocol=True,
    single_views=True,
    epochs=180,
)
