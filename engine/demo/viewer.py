"""One HTML file that shows a scan and its boxes, with no network."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...utils.boxes import EDGES, BoxSet, corners
from ...utils.drawing import ceiling_cut, class_colors, hex_color, thinned
from ...utils.files import write_text
from ..inference import TileEvidence
from .result import ScanResult

# With Plotly's 5 MB, these keep the page under 10 MB.
MOST_POINTS = 150_000
MOST_VOTES = 8_000
MOST_BOXES = 2_500


def write_page(path: Path, result: ScanResult) -> None:
    from plotly.offline import get_plotlyjs

    scan, found, truth, evidence = result.scan, result.found, result.truth, result.evidence
    xyz, colors = thinned(scan.xyz, scan.colors, MOST_POINTS)
    seeds, votes = (
        np.concatenate([np.empty((0, 3)), *(getattr(tile, key) for tile in evidence)])
        for key in ("seeds", "votes")
    )
    few = np.random.default_rng(0).permutation(len(votes))[:MOST_VOTES]
    # WebGL has only float32, so map coordinates are shown from a nearby origin.
    origin = np.median(xyz, axis=0).astype(np.float64).round(-2)
    palette = class_colors(found, truth)
    boxes = _boxes(found, origin, palette)
    for box, partners in zip(boxes, _partners(found, evidence, origin), strict=False):
        box["partners"] = partners
    data = {
        "title": result.title,
        "xyz": _packed(xyz - origin, "<f4"),
        "rgb": _packed(colors.clip(0, 1) * 255, "u1"),
        "seeds": _packed(seeds[few] - origin, "<f4"),
        "votes": _packed(votes[few] - origin, "<f4"),
        "cut": ceiling_cut(xyz, [found]) - origin[2],
        "edges": EDGES,
        "found": boxes,
        "hidden": len(found) - len(boxes),
        "truth": _boxes(truth, origin, palette) if truth else [],
    }
    # Only `<` could end the script element that holds the data.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    head, middle, tail = (
        Path(__file__).with_name("viewer.html").read_text("utf-8").split("/*INSERT*/")
    )
    write_text(path, head + payload + middle + get_plotlyjs() + tail)


def _boxes(
    boxes: BoxSet, origin: np.ndarray, palette: dict[str, tuple[float, ...]]
) -> list[dict[str, Any]]:
    outlines = corners(torch.tensor(boxes.boxes[:MOST_BOXES])).numpy() - origin
    return [
        {
            "label": label[:80],
            "score": 1 if boxes.scores is None else round(float(boxes.scores[row]), 3),
            "color": hex_color(palette[label]),
            "corners": outline.round(3).tolist(),
        }
        for row, (label, outline) in enumerate(zip(boxes.labels, outlines, strict=False))
    ]


def _partners(found: BoxSet, evidence: Sequence[TileEvidence], origin: np.ndarray) -> list[Any]:
    """For each box, the x, y, z and weight of each partner of the proposal nearest to it."""
    if not any(tile.partners.size for tile in evidence):
        return []
    centres = np.concatenate([tile.centres for tile in evidence])
    partners = np.concatenate([tile.partners for tile in evidence])
    nearest = [
        np.square(centres - box[:3]).sum(axis=1).argmin() for box in found.boxes[:MOST_BOXES]
    ]
    return (partners[nearest, :16] - [*origin, 0]).round(3).tolist()


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
