"""Points as a file holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...utils.errors import InputError
from .options import Up

COLOR_NAMES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("rf", "gf", "bf"),
)


@dataclass(frozen=True)
class Cloud:
    """Points in their file's own frame and unit, before any cleaning."""

    xyz: np.ndarray  # (N, 3) float32 or float64
    colors: np.ndarray | None = None  # (N, 3) float32, 0 to 1
    faces: np.ndarray | None = None  # (F, 3) rows of xyz, if the file is a mesh
    up: Up | None = None  # where the format states it
    is_up_known: bool = False  # rather than a convention that exporters often break
    is_level: bool = False  # a pose has placed it in the world, so it must not be levelled again
    vertical: np.ndarray | None = None  # (3,) roughly up, if that is far from every axis
    metres: float | None = None  # the length of one unit, where the format states it
    pixels: np.ndarray | None = None  # (H, W) bool: those of a depth image that gave a point


def unit_colors(values: np.ndarray) -> np.ndarray | None:
    """(N, 3) colours of 0 to 1, 8 bits or 16 bits, as 0 to 1. None if they cannot be colours."""
    colors = values.astype(np.float32, order="F")  # long runs, rather than N runs of three
    full = 255
    if values.dtype != np.uint8:
        low, high = colors.min(initial=0), colors.max(initial=0)
        if not np.isfinite(low + high):
            return unit_colors(np.nan_to_num(colors, posinf=0, neginf=0))
        if low < -0.05 or high > 65535:  # normals, or some other feature
            return None
        # Interpolated colours overshoot a little, which does not make them those of the next depth.
        full = 1 if high < 2 else 255 if high <= 256 else 65535
        if low < 0 or high > full:
            colors.clip(0, full, out=colors)
    colors /= full
    return colors


def as_floats(xyz: np.ndarray) -> np.ndarray:
    """Coordinates in native float32 if they are float32, and otherwise in float64."""
    single = xyz.dtype.kind == "f" and xyz.dtype.itemsize == 4
    return np.asarray(xyz, np.float32 if single else np.float64)


def from_rows(rows: np.ndarray) -> Cloud:
    """(N, 3+) rows of x, y, z and perhaps r, g, b."""
    return Cloud(as_floats(rows[:, :3]), unit_colors(rows[:, 3:6]) if rows.shape[1] >= 6 else None)


def named_fields(records: np.ndarray) -> dict[str, np.ndarray]:
    """The (N,) columns of a record array, by their lower-case names."""
    records = np.asarray(records).reshape(-1)
    return {name.lower(): records[name] for name in records.dtype.names or ()}


def from_fields(fields: Mapping[str, np.ndarray]) -> Cloud:
    # A field that holds a list for each point is neither a coordinate nor a colour.
    fields = {name: v for name, v in fields.items() if v.ndim == 1 and v.dtype.kind in "fiu"}
    if not all(axis in fields for axis in "xyz"):
        raise InputError(
            f"its points have the fields {', '.join(fields)}, but not x, y and z. "
            "Export it again with plain coordinates."
        )
    names = next((names for names in COLOR_NAMES if set(names) <= fields.keys()), None)
    return Cloud(
        as_floats(side_by_side([fields[axis] for axis in "xyz"])),
        unit_colors(side_by_side([fields[name] for name in names])) if names else None,
    )


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """(N, K) from K columns, each kept contiguous: the quickest order to fill and to reduce."""
    return np.stack(columns).T


def join(clouds: Sequence[Cloud]) -> Cloud:
    """The parts of one file as one cloud. Parts without colours are grey if others have them."""
    if len(clouds) <= 1:
        return clouds[0] if clouds else Cloud(np.empty((0, 3)))
    colors = None
    if any(cloud.colors is not None for cloud in clouds):
        grey = np.float32(0.5)
        colors = np.concatenate(
            [np.broadcast_to(grey, c.xyz.shape) if c.colors is None else c.colors for c in clouds]
        )
    starts = np.cumsum([0] + [len(cloud.xyz) for cloud in clouds[:-1]])
    faces = [c.faces + at for c, at in zip(clouds, starts, strict=True) if c.faces is not None]
    xyz = np.concatenate([cloud.xyz for cloud in clouds])
    return Cloud(xyz, colors, np.concatenate(faces) if faces else None)
