"""The SUN RGB-D detection benchmark: its 10 classes and its official split."""

import numpy as np

from ..scenes.scene import Split

# VoteNet's size priors, which it calls means though they are medians.
_SIZES = {
    "bed": (2.114256, 1.620300, 0.927272),
    "table": (0.791118, 1.279516, 0.718182),
    "sofa": (0.923508, 1.867419, 0.845495),
    "chair": (0.591958, 0.552978, 0.827272),
    "toilet": (0.699104, 0.454178, 0.756250),
    "desk": (0.695190, 1.346299, 0.736364),
    "dresser": (0.528526, 1.002642, 1.172878),
    "night_stand": (0.500618, 0.632163, 0.683424),
    "bookshelf": (0.404671, 1.071108, 1.688889),
    "bathtub": (0.765840, 1.398258, 0.472728),
}
CLASSES = tuple(_SIZES)
MEAN_SIZES = np.array(list(_SIZES.values()))

OFFICIAL_COUNTS: dict[Split, int] = {"train": 5285, "val": 5050}


def frame_name(number: int) -> str:
    """The name of a frame, from its place in the label file, counted from 1."""
    return f"{number:06d}"


def split_of(name: str) -> Split:
    return "val" if int(name) <= OFFICIAL_COUNTS["val"] else "train"
