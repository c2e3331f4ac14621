"""Boxes as a coloured PLY mesh of thin bars, to open in MeshLab over the scan."""

from pathlib import Path

import numpy as np
import torch

from ...utils.boxes import EDGES, corners
from ...utils.colors import class_colors
from ...utils.transforms import transformed
from .ply import write_ply
from .result import ScanResult

THICKNESS = 0.015
SIDES = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
TRIANGLES = np.array([triangle for a, b, c, d in SIDES for triangle in ((a, b, c), (a, c, d))])


def write_wireframes(path: Path, result: ScanResult) -> None:
    """In the scan's own coordinates."""
    found, scale = result.found, result.scale
    boxes, ends = torch.tensor(found.boxes), np.array(EDGES).T
    unit = corners(boxes.new_tensor([0, 0, 0, 1, 1, 1, 0]))
    bars = boxes[:, None].repeat(1, len(EDGES), 1)  # each edge is a box itself
    bars[..., :3] = (corners(boxes)[:, ends[0]] + corners(boxes)[:, ends[1]]) / 2
    bars[..., 3:6] = bars[..., 3:6] * (unit[ends[0]] - unit[ends[1]]).abs() + THICKNESS * scale
    xyz = corners(bars).reshape(-1, 3).numpy()
    if found.transform is not None:
        xyz = transformed(xyz, np.linalg.inv(found.transform))

    palette = class_colors(found.classes)
    colors = np.array([palette[label] for label in found.labels], np.uint8).reshape(-1, 3)
    faces = (np.arange(0, len(xyz), 8)[:, None, None] + TRIANGLES).reshape(-1, 3)
    write_ply(path, xyz, colors.repeat(8 * len(EDGES), axis=0), faces)
