"""Which points to keep. Each rule returns a mask, or None to keep all, and holds in any unit."""

import statistics

import numpy as np

from ..voxels import group, voxel_keys
from .planes import nearest_rows, principal_axes
from .sampling import half_surface, sample, span, spread

STRAY_COMPANY = 100  # far points this many together are part of the scan
SPARSE = 0.1  # of the density that four points in five exceed
LEAST_FLOATING = 0.005  # a smaller share does no harm, and a clean scan is best left whole
ON_SURFACES = 0.25  # sparse points of which so many lie flat were scanned from something
SURVEYED = 16_000  # points, which are enough to show whether any float
MOST_CELLS = 100_000
CROWDED = 16  # times the usual density
NEVER_THINNED = 20_000  # points, which a detector would take whole


def finite(xyz: np.ndarray) -> np.ndarray | None:
    is_finite = np.isfinite(xyz)
    return None if is_finite.all() else np.logical_and.reduce(list(is_finite.T))


def near(xyz: np.ndarray) -> np.ndarray | None:
    """All but the strays: lone points that lie farther from the scan than it is long."""
    # Distinct values, as scanners write the same one for every missing return.
    low, high = np.array([span(np.unique(values), 0.05) for values in sample(xyz, 1024)]).T
    reach = (high - low).max()
    is_far = np.zeros(len(xyz), bool)
    for values, start, end in zip(xyz.T, low - reach, high + reach, strict=True):
        if values.min() < start or values.max() > end:
            is_far |= (values < start) | (values > end)
    if reach == 0 or not is_far.any():
        return None
    far, row = np.unique(xyz[is_far], axis=0, return_inverse=True)
    keep = ~is_far
    keep[is_far] = has_company(far.astype(np.float64), reach)[row]
    return None if keep.all() else keep


def has_company(xyz: np.ndarray, reach: float) -> np.ndarray:
    if len(xyz) < STRAY_COMPANY:
        return np.zeros(len(xyz), bool)
    from scipy.spatial import KDTree

    # A full grid cell settles it for most points, which spares them the search.
    found = crowding(xyz, np.zeros(3), reach / 2)[0] >= STRAY_COMPANY
    distances = KDTree(xyz).query(xyz[~found], [STRAY_COMPANY], distance_upper_bound=reach)[0]
    found[~found] = np.isfinite(distances[:, 0])
    return found


def attached(xyz: np.ndarray) -> np.ndarray | None:
    """All but the floating points: those with few neighbours that lie on no surface."""
    if len(xyz) > 2 * SURVEYED and attached(spread(xyz, SURVEYED)) is None:
        return None
    low, high = span(sample(xyz, 1024), 0.05)
    area = half_surface(high - low)
    if area == 0:
        return None
    # Cells of this edge hold about ten points of a surface.
    edge = np.sqrt(area / min(len(xyz) / 16, MOST_CELLS))
    cells = group(voxel_keys(xyz, low, edge), 10 * MOST_CELLS)
    counts = cells.counts()
    company = cells.with_neighbours(counts)
    usual = np.count_nonzero(np.bincount(company, counts).cumsum() < len(xyz) / 5)
    is_floating = company < SPARSE * usual
    if counts[is_floating].sum() < LEAST_FLOATING * len(xyz):
        return None
    # The far parts of a laser scan are as sparse, but they are flat or next to something flat.
    sparse = xyz[cells.firsts[is_floating]].astype(np.float64)
    nearest = nearest_rows(sparse, sparse)
    variances = principal_axes(sparse[nearest])[0]
    is_flat = variances[:, 0] < 0.03 * variances[:, 2]
    if is_flat.mean() > ON_SURFACES:
        return None
    is_floating[is_floating] = is_flat[nearest].mean(axis=1) < ON_SURFACES
    is_clean = counts[is_floating].sum() < LEAST_FLOATING * len(xyz)
    return None if is_clean else ~is_floating[cells.of_points]


def even(xyz: np.ndarray) -> np.ndarray | None:
    """Thin the crowded parts of a very uneven scan, such as the ground around a tripod."""
    if len(xyz) <= NEVER_THINNED:
        return None
    low, high = span(sample(xyz, 2048))
    edge = np.sort(high - low)[1] / 12
    if edge == 0:
        return None
    counts = crowding(spread(xyz, 2048), low, edge)[1]
    usual = statistics.median(counts.tolist())
    if np.maximum(counts - CROWDED * usual, 0).sum() < 0.15 * counts.sum():
        return None

    company, counts = crowding(xyz, low, edge / 4)
    cap = 4 * np.median(counts)
    while np.minimum(counts, cap).sum() < NEVER_THINNED:
        cap *= 1.25
    return np.random.default_rng(0).random(len(xyz), np.float32) * company < cap


def crowding(xyz: np.ndarray, origin: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """How many of (N, 3) points share a grid cell: for each point, and for each cell."""
    cells = group(voxel_keys(xyz, origin, edge), 10 * MOST_CELLS)
    counts = cells.counts()
    return counts.astype(np.float32)[cells.of_points], counts
