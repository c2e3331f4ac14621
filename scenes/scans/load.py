"""From a file or an array to points that a detector can take."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from . import cleaning
from .formats import read_array, read_points
from .frame import as_transform, find_transform
from .options import AXES, DEFAULTS, ScanOptions
from .surface import fill_faces
from .upright import rotation_to_z

logger = logging.getLogger(__name__)

MIN_POINTS = 100


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Finite points in metres, z up. Its arrays may be views of the source: never write to them."""

    xyz: np.ndarray  # (N, 3); float64 if the source is, or if a transform was applied
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    transform: np.ndarray | None = None  # (4, 4), from the source's frame to xyz's, if they differ
    non_finite: int = 0  # how many points were dropped for a NaN or an infinity
    strays: int = 0  # for lying far from all the rest
    thinned: int = 0  # to even out the density


def load_scan(
    source: Path | str | np.ndarray,
    options: ScanOptions = DEFAULTS,
    *,
    scale: float = 1.0,
    labelled: bool = False,
) -> Scan:
    """Read a scan, clean it, even out its density and stand it upright.

    `scale` is how many times larger than furniture the objects are. A `labelled` scan must stay
    with its boxes: it is neither checked nor levelled, and only a stated axis or unit moves it.
    """
    if isinstance(source, np.ndarray):
        name, cloud = "The array", read_array(source, options)
    else:
        name, cloud = str(source), fill_faces(read_points(source, options))
    xyz, colors = cloud.xyz, cloud.colors
    up = options.up or cloud.up or "z"
    if cloud.is_up_known:
        options = replace(options, up=up)
    if cloud.is_level:
        options = replace(options, level=False)
    metres = options.metres or cloud.metres
    del cloud

    dropped = []
    for rule in (cleaning.finite, cleaning.near, cleaning.even):
        before = len(xyz)
        if (keep := rule(xyz)) is not None:
            xyz, colors = xyz[keep], None if colors is None else colors[keep]
        dropped.append(before - len(xyz))
        if rule is cleaning.finite and len(xyz) < MIN_POINTS:
            raise InputError(
                f"{name} has {len(xyz)} finite points. Give a scan of at least {MIN_POINTS}."
            )
    reasons = ("that are not finite", "far from the rest", "from crowded parts")
    if notes := [f"{n:,} {reason}" for n, reason in zip(dropped, reasons, strict=True) if n]:
        logger.info(f"{name}: kept {len(xyz):,} points, and dropped {', '.join(notes)}.")

    if labelled:
        transform = as_transform(rotation_to_z(np.array(AXES[up])), metres or 1.0)
    else:
        transform = find_transform(xyz, options, up, metres, scale, name)
    if transform is not None:
        xyz = xyz @ transform[:3, :3].T
    non_finite, strays, thinned = dropped
    return Scan(
        xyz=xyz,
        colors=colors,
        transform=transform,
        non_finite=non_finite,
        strays=strays,
        thinned=thinned,
    )
