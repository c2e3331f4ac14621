"""Points on the faces of a mesh whose vertices are too few to show its shape."""

from dataclasses import replace

import numpy as np

from .cloud import Cloud

FEWEST, MOST = 100_000, 4_000_000
STEPS = 100  # sampled points over a room's height
SPARSE = 12  # a large face has room for this many of them


def fill_faces(cloud: Cloud) -> Cloud:
    """An even sample of a sparse mesh's surface. Any other cloud is returned as it is."""
    if cloud.faces is None or len(cloud.faces) == 0:
        return cloud
    is_used = np.zeros(len(cloud.xyz), bool)
    is_used[cloud.faces] = True
    if is_used.mean() < 0.5:  # a cloud with a few faces beside it
        return cloud
    step = len(cloud.faces) // 20_000 + 1
    corners = cloud.xyz[cloud.faces[::step]].astype(np.float64)  # (F, 3, 3)
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    if len(corners) == 0:
        return cloud
    short, middle, long = np.sort(np.ptp(corners, axis=(0, 1)))
    cell = (max(short, long / 30) / STEPS) ** 2  # the area for one point
    # Every face is measured, as a floor may be two among millions.
    blocks = np.array_split(cloud.faces, len(cloud.faces) // 100_000 + 1)
    areas = np.concatenate([face_areas(cloud.xyz, faces) for faces in blocks])
    total = areas.sum()
    # Faces that fill their bounds many times over are not a surface.
    if not 0 < total < 50 * middle * long or areas[areas > SPARSE * cell].sum() < 0.25 * total:
        return cloud

    count = int(np.clip(total / cell, FEWEST, MOST))
    rng = np.random.default_rng(0)
    chosen = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) * (total / count))
    faces = cloud.faces[rng.permutation(chosen)]
    weights = rng.dirichlet(np.ones(3), count)  # uniform over a triangle

    def blend(values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncd->nd", weights, values[faces])

    colors = None if cloud.colors is None else blend(cloud.colors).astype(np.float32)
    return replace(cloud, xyz=blend(cloud.xyz), colors=colors, faces=None)


def face_areas(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = (xyz[faces[:, corner]] for corner in range(3))
    with np.errstate(invalid="ignore", over="ignore"):
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1).astype(np.float64) / 2
    return np.nan_to_num(areas, posinf=0)
