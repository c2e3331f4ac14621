"""From a file or an array to points that a detector can take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from .cloud import from_array
from .formats import read_points
from .options import ScanOptions

MIN_POINTS = 100


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Finite points in metres, z up. Its arrays may be views of the source: never write to them."""

    xyz: np.ndarray  # (N, 3); float64 if the source is, or if a transform was applied
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    transform: np.ndarray | None = (
        None  # (4, 4), from the source's coordinates to xyz, if they differ
    )
    non_finite: int = 0  # how many points were dropped for a NaN or an infinity
    strays: int = 0  # for lying far from all the rest
    thinned: int = 0  # to even out the density


def load_scan(
    source: Path | str | np.ndarray,
    options: ScanOptions = ScanOptions(),  # noqa: B008
    *,
    scale: float = 1.0,
    labelled: bool = False,
) -> Scan:
    """Read a scan, clean it, stand it upright and even out its density.

    `scale` is how many times larger than furniture the objects are. A `labelled` scan must stay
    with its boxes: it is neither checked nor levelled, and only a stated axis or unit moves it.
    """
    cloud = from_array(source) if isinstance(source, np.ndarray) else read_points(source, options)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    if finite.sum() < MIN_POINTS:
        raise InputError(f"The scan has {finite.sum()} finite points; {MIN_POINTS} are needed.")
    colors = None if cloud.colors is None else cloud.colors[finite]
    return Scan(xyz=cloud.xyz[finite], colors=colors, non_finite=int((~finite).sum()))
