"""The simulated classes: ScanNet's 18, in its order and spelling, then two of SUN RGB-D's."""

import numpy as np

# Width, depth and height in metres: the medians that benchmarks/simulator.py prints.
_SIZES = {
    "cabinet": (1.15, 0.49, 0.84),
    "bed": (1.53, 2.13, 0.96),
    "chair": (0.57, 0.58, 0.87),
    "sofa": (2.00, 0.95, 0.83),
    "table": (1.02, 0.74, 0.73),
    "door": (0.95, 0.16, 2.06),
    "window": (1.44, 0.18, 1.24),
    "bookshelf": (0.99, 0.37, 1.48),
    "picture": (0.70, 0.05, 0.62),
    "counter": (1.42, 0.64, 0.15),
    "desk": (1.48, 0.73, 0.77),
    "curtain": (0.91, 0.13, 2.00),
    "refrigerator": (0.74, 0.76, 1.63),
    "showercurtrain": (0.67, 0.13, 1.58),
    "toilet": (0.43, 0.70, 0.77),
    "sink": (0.59, 0.48, 0.31),
    "bathtub": (1.62, 0.78, 0.46),
    "garbagebin": (0.35, 0.30, 0.48),
    "night_stand": (0.57, 0.48, 0.59),
    "dresser": (0.99, 0.54, 1.06),
}
CLASSES = tuple(_SIZES)
MEAN_SIZES = np.array(list(_SIZES.values()))  # (C, 3)
