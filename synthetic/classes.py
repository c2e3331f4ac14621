"""The simulated classes: ScanNet's 18 in its order and spelling, SUN RGB-D's other two, and six."""

import numpy as np

# Width, depth and height in metres: the medians that benchmarks/simulator.py prints.
_SIZES = {
    "cabinet": (1.10, 0.47, 0.84),
    "bed": (1.56, 2.12, 1.05),
    "chair": (0.57, 0.59, 0.87),
    "sofa": (2.03, 0.98, 0.87),
    "table": (1.01, 0.71, 0.72),
    "door": (0.92, 0.17, 2.04),
    "window": (1.35, 0.19, 1.17),
    "bookshelf": (0.99, 0.37, 1.44),
    "picture": (0.69, 0.07, 0.60),
    "counter": (1.48, 0.64, 0.17),
    "desk": (1.44, 0.72, 0.77),
    "curtain": (1.00, 0.17, 1.91),
    "refrigerator": (0.72, 0.73, 1.55),
    "showercurtrain": (0.75, 0.15, 1.56),
    "toilet": (0.44, 0.70, 0.77),
    "sink": (0.62, 0.48, 0.32),
    "bathtub": (1.59, 0.77, 0.47),
    "garbagebin": (0.35, 0.30, 0.47),
    "night_stand": (0.58, 0.48, 0.62),
    "dresser": (1.07, 0.55, 1.09),
    "board": (2.0, 0.16, 1.05),
    "screen": (0.60, 0.19, 0.45),
    "lamp": (0.33, 0.33, 0.60),
    "radiator": (1.10, 0.18, 0.50),
    "plant": (0.35, 0.35, 0.55),
    "stool": (0.37, 0.37, 0.60),
}
CLASSES = tuple(_SIZES)
MEAN_SIZES = np.array(list(_SIZES.values()))  # (C, 3)

# These look alike from two sides or more. Every other object faces along its own +y.
_FRONTLESS = (
    "table", "door", "counter", "curtain", "showercurtrain", "bathtub", "garbagebin", "lamp",
    "plant", "stool",
)  # fmt: skip
HAS_FRONT = np.array([name not in _FRONTLESS for name in CLASSES])  # (C,)
