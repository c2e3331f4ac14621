"""From a room's points to the fixed-size array that a network takes."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from ..utils.arrays import columns_of, take
from ..utils.errors import InputError, require_at_least
from ..utils.jit import compiled
from .floor import LEAST_STEP, Steps, find_floor
from .voxels import one_a_voxel, voxel_keys
from .walls import wall_angle

FLOOR_QUANTILE = 0.0099  # the authors' 0.99th percentile
MOST_POINTS = 4_000_000
WALL_POINTS = 3000  # enough to find the walls
BENCHMARK_SPACING = 0.02  # metres between the stored points of the public data sets, roughly
LARGEST_ROOM = 5  # times num_point; a room with more voxels is thinned out even so


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """What the network sees of a scan."""

    num_point: int = 20_000
    """Points sampled from each scene."""
    fixed_size: bool = True
    """Repeat the points of a scene that has fewer. Otherwise num_point is only a limit."""
    as_stored: bool = False
    """Take the data set's scenes whole and in their stored coordinates, as TR3D is published.
    Any other scan is still centred and cut into rooms."""
    point_pool: int = 0
    """Sample from the same so many points of a scene every epoch, as on VoteNet's prepared ScanNet.
    0 samples from all."""
    voxel_size: float = 0.0
    """Keep one point in each cube of this side, in metres, before sampling. 0 keeps all."""
    whole_rooms: bool = False
    """With a voxel_size, do not thin out a room of more than num_point voxels: train on a part of
    it, and detect in all of it."""
    pad_views: bool = True
    """In detection, pad a small view to num_point, as training does unless it makes a mosaic."""
    align_walls: bool = False
    """Turn each room so that its walls lie along x and y. Not for axis-aligned labels."""
    floor: Literal["auto", "surface", "percentile"] = "auto"
    """What heights are measured from: the floor as a surface, whatever lies under it, or the
    papers' percentile of z. auto takes the surface with a voxel_size, and else the percentile."""
    use_color: bool = False
    """Give the network each point's colour."""
    height: bool = True
    """Give the network each point's height above the floor."""
    color_scale: float = 1.0
    """Colours, from 0 to 1, are multiplied by this."""
    color_mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    """This is then subtracted from them."""

    def __post_init__(self) -> None:
        if not 100 <= self.num_point <= MOST_POINTS:
            raise InputError(f"--num_point {self.num_point} must be from 100 to {MOST_POINTS:,}.")
        require_at_least(0, self, "point_pool", "voxel_size")
        if len(self.color_mean) != 3:
            raise InputError("--color_mean takes three numbers, such as 0.5,0.5,0.5.")

    @property
    def channels(self) -> tuple[str, ...]:
        """A name for each column of the input after xyz."""
        return ("color",) * 3 * self.use_color + ("height",) * self.height

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if not self.use_color:
            needs |= dict.fromkeys(("color_scale", "color_mean"), "without --use_color")
        if not self.voxel_size:
            needs |= dict.fromkeys(("whole_rooms", "pad_views"), "without a --voxel_size")
        if not self.fixed_size:
            needs |= dict.fromkeys(("pad_views", "mosaic"), "with --no_fixed_size")
        if self.as_stored:
            flags = "voxel_size", "align_walls", "floor", "height", "mosaic"
            needs |= dict.fromkeys(flags, "without --no_as_stored")
        if 0 < self.point_pool <= self.num_point:
            needs["point_pool"] = "without a lower --num_point"
        return needs

    def for_any_scan(self) -> Self:
        """For scans of another origin and density than those that were taken as stored."""
        if not self.as_stored:
            return self
        return replace(self, as_stored=False, fixed_size=False, voxel_size=BENCHMARK_SPACING)

    def with_channels_of(self, other: "InputConfig") -> Self:
        """Initial weights go on getting the channels that they were trained on."""
        config = replace(self, use_color=other.use_color, height=other.height)
        if not other.use_color:
            return config
        return replace(config, color_scale=other.color_scale, color_mean=other.color_mean)

    @property
    def finds_floor(self) -> bool:
        return self.floor == "surface" or (self.floor == "auto" and self.voxel_size > 0)


class Frame(NamedTuple):
    """The network's coordinates: from the middle of the floor, with furniture-sized objects."""

    origin: np.ndarray  # (3,) float64
    scale: float
    yaw: float = 0.0  # of its x axis
    steps: Steps | None = None  # of a split-level room, which the network sees on one level

    def points_out(self, xyz: np.ndarray) -> np.ndarray:
        xyz = _turned(xyz.astype(np.float64), self.yaw)
        if self.steps is not None:
            xyz[:, 2] += self.steps.rise_at(xyz)
        return xyz * self.scale + self.origin

    def boxes_out(self, boxes: np.ndarray) -> np.ndarray:
        centres, sizes = self.points_out(boxes[:, :3]), boxes[:, 3:6] * self.scale
        return np.column_stack([centres, sizes, boxes[:, 6] + self.yaw])

    def boxes_in(self, boxes: np.ndarray) -> np.ndarray:
        centres = (boxes[:, :3] - self.origin) / self.scale
        if self.steps is not None:
            centres[:, 2] -= self.steps.rise_at(centres)
        centres = _turned(centres, -self.yaw)
        return np.column_stack([centres, boxes[:, 3:6] / self.scale, boxes[:, 6] - self.yaw])


class Sample(NamedTuple):
    xyz: np.ndarray  # (N, 3) float32, in `frame`; N is num_point, or follows a whole room's size
    rows: np.ndarray  # (N,), into the room's points
    frame: Frame


def sample_points(
    xyz: np.ndarray,
    config: InputConfig,
    scale: float,
    rng: np.random.Generator,
    training: bool = False,
) -> Sample:
    """Draw points in random order, which is what makes a ball's first neighbours a fair sample."""
    if config.num_point < config.point_pool < len(xyz):
        pool = np.random.default_rng(0).choice(len(xyz), config.point_pool, replace=False)
        sample = sample_points(xyz[pool], config, scale, rng, training)
        return sample._replace(rows=pool[sample.rows])
    xyz = columns_of(xyz).T
    if config.as_stored:
        rows, origin = _draw_rows(len(xyz), config, rng, training), np.zeros(3)
        return Sample(_moved(xyz, rows, origin, scale), rows, Frame(origin, scale))
    x, y, z = xyz.T
    origin = np.array([*((float(v.min()) + float(v.max())) / 2 for v in (x, y)), _percentile(z)])
    if config.voxel_size > 0:
        size, shift = config.voxel_size * scale, rng.random(3)
        most = min(len(xyz), config.num_point * (LARGEST_ROOM if config.whole_rooms else 1))
        rows = one_a_voxel(voxel_keys(xyz, origin + size * shift, size), _order(xyz, rng), most)
    else:
        rows = _draw_rows(len(xyz), config, rng, training)

    seen, steps = _moved(xyz, rows, origin, scale), None
    if config.finds_floor and (floor := find_floor(seen)):
        steps = floor.steps
        heights = seen[:, 2] if steps is None else seen[:, 2] - steps.rise_at(seen)
        # The lowest edge of a warped floor may dip a little under it, and is best left whole.
        if is_cut := heights.min() < floor.bottom - LEAST_STEP:
            rows = rows[heights >= floor.bottom]
        # The same percentile, without what is under the floor: a clean room's origin stays put.
        if floor.bottom > 0:
            origin[2] = _percentile(z[z >= origin[2] + floor.bottom * scale])
        if is_cut or floor.bottom > 0:
            seen = _moved(xyz, rows, origin, scale)
    if training and len(rows) > config.num_point:
        part = _around_the_first(seen, config.num_point)
        rows, seen = rows[part], take(seen, part)
    if steps is not None:
        seen[:, 2] -= steps.rise_at(seen)
    yaw = wall_angle(seen[:WALL_POINTS]) if config.align_walls else 0.0

    size = config.num_point if training else _padded_size(len(rows), len(xyz), config)
    size *= config.fixed_size
    rows, seen = (padded(values, size) for values in (rows, _turned(seen, -yaw)))
    return Sample(seen, rows, Frame(origin, scale, yaw, steps))


def with_features(xyz: np.ndarray, colors: np.ndarray | None, config: InputConfig) -> np.ndarray:
    """(N, 3 + F) float32: xyz in the network's frame, then colour, then height."""
    columns = [xyz]
    if config.use_color:
        if colors is None:
            raise InputError(
                "The model takes colours, and the scan has none (simulated rooms never do). Export "
                "it with RGB, or train or fine-tune a model with --no_use_color."
            )
        columns.append(colors * config.color_scale - config.color_mean)
    if config.height:
        columns.append(xyz[:, 2:])
    features = np.empty((len(xyz), 3 + len(config.channels)), np.float32)
    for place, values in enumerate(values for part in columns for values in part.T):
        features[:, place] = values
    return features


def _draw_rows(
    count: int, config: InputConfig, rng: np.random.Generator, training: bool
) -> np.ndarray:
    wanted = config.num_point if config.fixed_size else min(count, config.num_point)
    if count == wanted and (config.fixed_size or not training):
        return np.arange(count)
    return rng.choice(count, wanted, replace=count < wanted)


def _padded_size(voxels: int, points: int, config: InputConfig) -> int:
    """A network that follows a room's size spends less on a view, whose surface is small.

    Few voxels show that only if the points fill them. Steps of an eighth let views share a batch.
    """
    if config.pad_views or not config.voxel_size or points < 2 * voxels:
        return config.num_point
    eighths = math.ceil(8 * voxels / config.num_point)
    return config.num_point * min(max(eighths, 2), 8) // 8


def padded(values: np.ndarray, size: int) -> np.ndarray:
    """With copies of the first, if there are fewer."""
    if len(values) >= size:
        return values
    return np.concatenate([values.T, values[:1].T.repeat(size - len(values), axis=-1)], axis=-1).T


def _percentile(z: np.ndarray) -> float:
    """NumPy's quantile, which takes several times as long to find two neighbours as one."""
    below, part = divmod(FLOOR_QUANTILE * (len(z) - 1), 1)
    rank = min(int(below) + 1, len(z) - 1)
    ordered = np.partition(z, rank)
    low, high = float(ordered[: int(below) + 1].max()), float(ordered[rank])
    return low + part * (high - low)


def _turned(xyz: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    turned = xyz.copy(order="K")
    turned[:, 0], turned[:, 1] = (
        xyz[:, 0] * cos - xyz[:, 1] * sin,
        xyz[:, 0] * sin + xyz[:, 1] * cos,
    )
    return turned


def _order(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the points; a million of them fill any room's voxels."""
    return rng.choice(len(xyz), min(len(xyz), 1_000_000), replace=False)


def _around_the_first(xyz: np.ndarray, count: int) -> np.ndarray:
    """The rows, in their order, of the points nearest the first as seen from above."""
    squared = (xyz[:, 0] - xyz[0, 0]) ** 2 + (xyz[:, 1] - xyz[0, 1]) ** 2
    reach = np.partition(squared, count - 1)[count - 1]
    is_near = squared < reach
    is_near[np.flatnonzero(squared == reach)[: count - np.count_nonzero(is_near)]] = True
    return np.flatnonzero(is_near)


def _moved(xyz: np.ndarray, rows: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    moved = np.empty((3, len(rows)), np.float32)
    _move(xyz.T, rows, origin, float(scale), moved)
    return moved.T


@compiled(error_model="numpy")
def _move(
    columns: np.ndarray, rows: np.ndarray, origin: np.ndarray, scale: float, moved: np.ndarray
) -> None:
    for axis in range(3):
        for i in range(len(rows)):
            moved[axis, i] = (columns[axis, rows[i]] - origin[axis]) / scale
