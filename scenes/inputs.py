"""From a room's points to the fixed-size array that a network takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from ..utils.errors import InputError

FLOOR_QUANTILE = 0.0099  # the authors' 0.99th percentile
MOST_POINTS = 4_000_000


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """What the network sees of a scan."""

    num_point: int = 20_000
    """Points sampled from each scene."""
    voxel_size: float = 0.0
    """Keep one point in each cube of this side, in metres, before sampling. 0 keeps all."""
    use_color: bool = False
    """Give the network each point's colour."""
    no_height: bool = False
    """Do not give the network each point's height above the floor."""
    color_scale: float = 1.0
    """Colours, from 0 to 1, are multiplied by this."""
    color_mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    """This is then subtracted from them."""

    def __post_init__(self) -> None:
        if not 100 <= self.num_point <= MOST_POINTS:
            raise InputError(f"--num_point {self.num_point} must be from 100 to {MOST_POINTS:,}.")
        if len(self.color_mean) != 3:
            raise InputError("--color_mean takes three numbers, such as 0.5,0.5,0.5.")

    @property
    def features(self) -> int:
        return 3 * self.use_color + (not self.no_height)


class Frame(NamedTuple):
    """The network's coordinates: centred on the room at floor level, with furniture-sized objects."""

    origin: np.ndarray  # (3,) float64
    scale: float

    def boxes_in(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - [*self.origin, 0, 0, 0, 0]) / [*[self.scale] * 6, 1]

    def boxes_out(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * [*[self.scale] * 6, 1] + [*self.origin, 0, 0, 0, 0]


class Sample(NamedTuple):
    xyz: np.ndarray  # (num_point, 3) float32, in `frame`
    rows: np.ndarray  # (num_point,), into the room's points
    frame: Frame


def sample_points(
    xyz: np.ndarray, config: InputConfig, scale: float, rng: np.random.Generator
) -> Sample:
    """Draw points in random order, which is what makes a ball's first members a fair sample."""
    x, y, z = xyz.T
    floor = np.quantile(z.astype(np.float64), FLOOR_QUANTILE)
    origin = np.array([*((float(v.min()) + float(v.max())) / 2 for v in (x, y)), floor])
    if config.voxel_size > 0:
        size, shift = config.voxel_size * scale, rng.random(3)
        rows = _one_per_voxel(xyz, origin + size * shift, size, config.num_point, _order(xyz, rng))
    elif len(xyz) == config.num_point:
        rows = np.arange(len(xyz))
    else:
        rows = rng.choice(len(xyz), config.num_point, replace=len(xyz) < config.num_point)
    return Sample(_moved(xyz, rows, origin, scale), rows, Frame(origin, scale))


def with_features(xyz: np.ndarray, colors: np.ndarray | None, config: InputConfig) -> np.ndarray:
    """(N, 3 + F) float32: xyz in the network's frame, then colour, then height."""
    columns = [xyz]
    if config.use_color:
        if colors is None:
            raise InputError(
                "The model takes colours, and the scan has none. Export it with RGB, or use a "
                "model trained without --use_color."
            )
        columns.append(colors * config.color_scale - config.color_mean)
    if not config.no_height:
        columns.append(xyz[:, 2:])
    return np.concatenate(columns, axis=1, dtype=np.float32)


def _order(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the points; a million of them fill any room's voxels."""
    return rng.choice(len(xyz), min(len(xyz), 1_000_000), replace=False)


@numba.njit(cache=True, nogil=True)
def _moved(xyz: np.ndarray, rows: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    moved = np.empty((len(rows), 3), np.float32)
    for i, row in enumerate(rows):
        for axis in range(3):
            moved[i, axis] = (xyz[row, axis] - origin[axis]) / scale
    return moved


@numba.njit(cache=True, nogil=True)
def _one_per_voxel(
    xyz: np.ndarray, corner: np.ndarray, size: float, count: int, order: np.ndarray
) -> np.ndarray:
    """The first `count` points of `order` that open a new voxel. Spare places repeat the first."""
    bits = int(np.log2(count)) + 3
    seen = np.full(1 << bits, -1, np.int64)  # an open-addressed set of voxels
    rows, found = np.full(count, order[0]), 0
    for row in order:
        voxel = 0
        for axis in range(3):
            voxel = voxel << 20 | int(np.floor((xyz[row, axis] - corner[axis]) / size)) & 0xFFFFF
        slot = voxel * 0x2545F4914F6CDD1D >> (64 - bits) & (len(seen) - 1)
        while seen[slot] != -1 and seen[slot] != voxel:
            slot = (slot + 1) & (len(seen) - 1)
        if seen[slot] == -1:
            seen[slot], rows[found] = voxel, row
            found += 1
            if found == count:
                break
    return rows
