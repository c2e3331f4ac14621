"""The simulated classes: ScanNet's 18 in its order and spelling, SUN RGB-D's other two, and six."""

import numpy as np

# Width, depth and height in metres: the medians that benchmarks/simulator.py prints.
_SIZES = {
    "cabinet": (1.09, 0.49, 0.85),
    "bed": (1.57, 2.11, 1.07),
    "chair": (0.54, 0.57, 0.88),
    "sofa": (2.00, 0.94, 0.88),
    "table": (1.05, 0.75, 0.72),
    "door": (0.91, 0.17, 2.06),
    "window": (1.44, 0.19, 1.19),
    "bookshelf": (1.05, 0.38, 1.59),
    "picture": (0.67, 0.07, 0.60),
    "counter": (1.48, 0.64, 0.17),
    "desk": (1.20, 0.64, 0.75),
    "curtain": (1.12, 0.18, 1.96),
    "refrigerator": (0.71, 0.71, 1.56),
    "showercurtrain": (0.64, 0.15, 1.58),
    "toilet": (0.45, 0.71, 0.75),
    "sink": (0.63, 0.48, 0.32),
    "bathtub": (1.63, 0.82, 0.51),
    "garbagebin": (0.35, 0.29, 0.51),
    "night_stand": (0.64, 0.51, 0.68),
    "dresser": (1.07, 0.55, 1.03),
    "board": (2.17, 0.17, 1.05),
    "screen": (0.58, 0.18, 0.47),
    "lamp": (0.32, 0.31, 0.61),
    "radiator": (1.12, 0.19, 0.56),
    "plant": (0.42, 0.41, 0.64),
    "stool": (0.36, 0.36, 0.60),
}
CLASSES = tuple(_SIZES)
MEAN_SIZES = np.array(list(_SIZES.values()))  # (C, 3)

# These look alike from two sides or more. Every other object faces along its own +y.
_FRONTLESS = (
    "table", "door", "counter", "curtain", "showercurtrain", "bathtub", "garbagebin", "lamp",
    "plant", "stool",
)  # fmt: skip
HAS_FRONT = np.array([name not in _FRONTLESS for name in CLASSES])  # (C,)
