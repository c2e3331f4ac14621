"""From a file or an array to points that a detector can take."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from ..tiles import ROOM
from . import cleaning
from .cloud import Cloud
from .formats import read_array, read_points, reading
from .frame import Shape, as_transform, find_transform, stood
from .fusion import DepthFusion
from .options import DEFAULTS, ScanOptions
from .sampling import sample, spread
from .surface import fill_faces
from .units import check_precision
from .upright import rotation_to_z

logger = logging.getLogger(__name__)

MIN_POINTS = 100
JUDGED_POINTS = 200_000


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Finite points in metres, z up. Its arrays may be views of the source: never write to them."""

    xyz: np.ndarray  # (N, 3); float64 if the source is, or if a transform was applied
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    transform: np.ndarray | None = None  # (4, 4), from the source's frame to xyz's, if they differ
    rows: np.ndarray | None = None  # (N,) into the source's points, if any were dropped
    non_finite: int = 0  # how many points were dropped for a NaN or an infinity
    strays: int = 0  # for lying far from all the rest
    floating: int = 0  # for having few neighbours, on no surface
    thinned: int = 0  # to even out the density
    original: Cloud | None = None  # as the source holds it, before any sampling or cleaning


# How many objects a detector is sure of in a scan.
Judge = Callable[[Scan], float]


def load_scan(
    source: Path | str | np.ndarray | DepthFusion,
    options: ScanOptions = DEFAULTS,
    *,
    scale: float = 1.0,
    labelled: bool = False,
    judge: Judge | None = None,
) -> Scan:
    """Read a scan, clean it, even out its density and stand it upright.

    `scale` is how many times larger than furniture the objects are. A `labelled` scan must stay
    with its boxes: it is neither checked nor levelled, and only a stated axis or unit moves it.
    Where a scan's shape leaves doubt about which way is up, a `judge` is shown it each way.
    """
    if isinstance(source, np.ndarray):
        name, cloud = "The array", read_array(source, options)
    elif isinstance(source, DepthFusion):
        with reading(name := "The fusion"):
            cloud = source.cloud()
    else:
        name, cloud = str(source), read_points(source, options)
    original = None if labelled else cloud  # training has no use for a second copy
    cloud = fill_faces(cloud)
    xyz, colors = cloud.xyz, cloud.colors
    up = options.up or cloud.up or "z"
    vertical = cloud.vertical if options.up is None and options.level and not labelled else None
    if vertical is not None:
        up = "z"
    if cloud.is_up_known or cloud.is_level:
        options = replace(options, up=up)
    if cloud.is_level:
        options = replace(options, level=False)
    metres = options.metres or cloud.metres
    del cloud

    rows, dropped = None, []
    for rule in (cleaning.finite, cleaning.near, cleaning.attached, cleaning.even):
        before = len(xyz)
        if (keep := rule(xyz)) is not None:
            xyz, rows = xyz[keep], np.flatnonzero(keep) if rows is None else rows[keep]
        dropped.append(before - len(xyz))
        if rule is cleaning.finite:
            if len(xyz) < MIN_POINTS:
                raise InputError(
                    f"{name} has {len(xyz)} finite points. Give a scan of at least {MIN_POINTS}."
                )
            check_precision(xyz, metres, scale, name)
    if rows is not None and colors is not None:
        colors = colors[rows]
    reasons = ("that are not finite", "far from the rest", "floating alone", "from crowded parts")
    if notes := [f"{n:,} {reason}" for n, reason in zip(dropped, reasons, strict=True) if n]:
        logger.info(f"{name}: kept {len(xyz):,} points, and dropped {', '.join(notes)}.")

    non_finite, strays, floating, thinned = dropped
    scan = Scan(
        xyz=xyz,
        colors=colors,
        rows=rows,
        non_finite=non_finite,
        strays=strays,
        floating=floating,
        thinned=thinned,
        original=original,
    )
    if labelled:
        return _moved(scan, as_transform(stood(up), metres or 1.0))
    if vertical is not None:
        scan = _moved(scan, as_transform(rotation_to_z(vertical), 1.0))
    confidence = partial(_judge_middle, judge, scan, scale) if judge else None
    shape = Shape(scan.xyz, metres, scale, name)
    return _moved(scan, find_transform(shape, options, up, confidence))


def _moved(scan: Scan, transform: np.ndarray | None) -> Scan:
    if transform is None:
        return scan
    whole = transform if scan.transform is None else transform @ scan.transform
    return replace(scan, xyz=scan.xyz @ transform[:3, :3].T, transform=whole)


def _judge_middle(judge: Judge, scan: Scan, scale: float, matrix: np.ndarray) -> float:
    """The verdict on a room's worth of points, turned and scaled by the (3, 3) matrix."""
    xyz = _moved(Scan(xyz=spread(scan.xyz, JUDGED_POINTS)), as_transform(matrix, 1.0)).xyz
    if max(np.ptp(values) for values in xyz.T) > ROOM * scale:
        few = sample(xyz, 512)
        middle = few[:, np.abs(few - np.median(few, axis=1, keepdims=True)).sum(axis=0).argmin()]
        xyz = xyz[np.abs(xyz - middle).max(axis=1) < ROOM / 2 * scale]
    return judge(Scan(xyz=xyz))
