"""The simulated classes: ScanNet's 18, in its order and spelling, then two of SUN RGB-D's."""

import numpy as np

# Width, depth and height in metres: medians of the boxes in simulated scans.
_SIZES = {
    "cabinet": (0.9, 0.45, 0.8),
    "bed": (1.45, 2.1, 0.95),
    "chair": (0.52, 0.55, 0.8),
    "sofa": (1.9, 0.9, 0.8),
    "table": (1.1, 0.7, 0.7),
    "door": (0.9, 0.12, 2.0),
    "window": (1.3, 0.2, 1.2),
    "bookshelf": (1.0, 0.33, 1.6),
    "picture": (0.6, 0.05, 0.55),
    "counter": (2.0, 0.6, 0.15),
    "desk": (1.4, 0.7, 0.75),
    "curtain": (1.4, 0.2, 1.9),
    "refrigerator": (0.7, 0.65, 1.6),
    "showercurtrain": (0.9, 0.15, 1.7),
    "toilet": (0.45, 0.7, 0.75),
    "sink": (0.55, 0.45, 0.22),
    "bathtub": (1.5, 0.75, 0.5),
    "garbagebin": (0.35, 0.3, 0.45),
    "night_stand": (0.5, 0.42, 0.6),
    "dresser": (1.1, 0.5, 0.95),
}
CLASSES = tuple(_SIZES)
MEAN_SIZES = np.array(list(_SIZES.values()))  # (C, 3)
