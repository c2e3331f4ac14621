"""Which points to keep. Each rule returns a mask, or None to keep all, and holds in any unit."""

import numpy as np

from .sampling import cell_keys, sample, span

STRAY_COMPANY = 100  # far points this many together are part of the scan
CROWDED = 16  # times the usual density
NEVER_THINNED = 20_000  # points, which a detector would take whole


def finite(xyz: np.ndarray) -> np.ndarray | None:
    # By column, which is several times faster than along the short axis.
    x, y, z = (np.isfinite(values) for values in xyz.T)
    keep = x & y & z
    return None if keep.all() else keep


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
    found = crowding(xyz.T, np.zeros(3), reach / 2)[0] >= STRAY_COMPANY
    distances = KDTree(xyz).query(xyz[~found], [STRAY_COMPANY], distance_upper_bound=reach)[0]
    found[~found] = np.isfinite(distances[:, 0])
    return found


def even(xyz: np.ndarray) -> np.ndarray | None:
    """Thin the crowded parts of a very uneven scan, such as the ground around a tripod."""
    if len(xyz) <= NEVER_THINNED:
        return None
    axes = sample(xyz, 2048)
    low, high = span(axes)
    edge = np.sort(high - low)[1] / 12
    if edge == 0:
        return None
    counts = np.unique(cell_keys(axes, low, edge), return_counts=True)[1]
    if np.maximum(counts - CROWDED * np.median(counts), 0).sum() < 0.15 * counts.sum():
        return None

    company, counts = crowding(xyz.T, low, edge / 4)
    cap = 4 * np.median(counts)
    while np.minimum(counts, cap).sum() < NEVER_THINNED:
        cap *= 1.25
    return np.random.default_rng(0).random(len(xyz), np.float32) * company < cap


def crowding(axes: np.ndarray, origin: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """How many of (3, N) points share a grid cell: for each point, and for each cell."""
    keys = cell_keys(axes, origin, edge)
    cells, counts = np.unique(keys, return_counts=True)
    return counts.astype(np.float32)[np.searchsorted(cells, keys)], counts
