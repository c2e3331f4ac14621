"""Which points to keep. Each rule returns a mask, or None to keep all, and holds in any unit."""

import numpy as np

from ...utils.jit import compiled
from .planes import nearest_rows, principal_axes
from .sampling import cell_keys, sample, span

STRAY_COMPANY = 100  # far points this many together are part of the scan
SPARSE = 0.1  # of the density that four points in five exceed
LEAST_FLOATING = 0.005  # a smaller share does no harm, and a clean scan is best left whole
ON_SURFACES = 0.25  # sparse points of which so many lie flat were scanned from something
SURVEYED = 16_000  # points, which are enough to show whether any float
MOST_CELLS = 100_000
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


def attached(xyz: np.ndarray) -> np.ndarray | None:
    """All but the floating points: those with few neighbours that lie on no surface."""
    if len(xyz) > 2 * SURVEYED and attached(sample(xyz, SURVEYED).T) is None:
        return None
    low, high = span(sample(xyz, 1024), 0.05)
    area = (high - low) @ np.roll(high - low, 1)
    if area == 0:
        return None
    # Cells of this edge hold about ten points of a surface.
    edge = np.sqrt(area / min(len(xyz) / 16, MOST_CELLS))
    cells, firsts, counts, company = _neighbourhoods(xyz, low, edge)
    order = np.argsort(company)
    usual = company[order[np.searchsorted(counts[order].cumsum(), len(xyz) / 5)]]
    is_floating = company < SPARSE * usual
    if counts[is_floating].sum() < LEAST_FLOATING * len(xyz):
        return None
    # The far parts of a laser scan are as sparse, but they are flat or next to something flat.
    sparse = xyz[firsts[is_floating]].astype(np.float64)
    nearest = nearest_rows(sparse, sparse)
    variances = principal_axes(sparse[nearest])[0]
    is_flat = variances[:, 0] < 0.03 * variances[:, 2]
    if is_flat.mean() > ON_SURFACES:
        return None
    is_floating[is_floating] = is_flat[nearest].mean(axis=1) < ON_SURFACES
    return None if counts[is_floating].sum() < LEAST_FLOATING * len(xyz) else ~is_floating[cells]


@compiled
def _neighbourhoods(
    xyz: np.ndarray, origin: np.ndarray, edge: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's grid cell; and each cell's first point, count, and count with its neighbours."""
    bits = int(np.log2(min(len(xyz), 8 * MOST_CELLS))) + 2
    table = np.zeros(1 << bits, np.int32)  # open-addressed; a cell's number, counted from 1
    most = len(table) // 2
    keys, firsts = np.empty(most, np.int64), np.empty(most, np.int64)
    counts, cells, found = np.zeros(most, np.int64), np.empty(len(xyz), np.int32), 0

    for row in range(len(xyz)):
        key = 0
        for axis in range(3):
            key = key << 20 | int((xyz[row, axis] - origin[axis]) / edge + 2**19) & 0xFFFFF
        slot = _slot(key, table, keys)
        if not table[slot] and found < most:
            keys[found], firsts[found] = key, row
            found += 1
            table[slot] = found
        cells[row] = table[slot] - 1  # once the table is full, new cells count as its last
        counts[cells[row]] += 1

    company = counts[:found].copy()
    for cell in range(found):
        for step in range(13):  # half of the neighbours, as each pair counts both ways
            offset = (step // 9 - 1 << 40) + (step // 3 % 3 - 1 << 20) + step % 3 - 1
            other = table[_slot(keys[cell] + offset, table, keys)] - 1
            if other >= 0:
                company[cell] += counts[other]
                company[other] += counts[cell]
    return cells, firsts[:found], counts[:found], company


@compiled
def _slot(key: int, table: np.ndarray, keys: np.ndarray) -> int:
    """Where the table holds the cell with this key, or the free place for it."""
    slot = key * 0x2545F4914F6CDD1D >> 40 & (len(table) - 1)
    while table[slot] and keys[table[slot] - 1] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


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
