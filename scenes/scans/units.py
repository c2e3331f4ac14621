"""Whether a scan's numbers are metres, and fine enough to show objects.

Lengths are for furniture, and are multiplied by `scale` for objects of another size.
"""

import logging

import numpy as np

from ...utils.errors import InputError
from .options import METRES, Unit
from .sampling import sample, span

logger = logging.getLogger(__name__)

COARSEST = 0.05  # metres between one coordinate and the next that can be stored


def likely_unit(height: float) -> Unit:
    """The unit in which a room would be this high."""
    return "m" if height < 200 else "cm" if height < 700 else "mm"


def check_precision(xyz: np.ndarray, metres: float | None, scale: float, name: str) -> None:
    """Refuse map coordinates that have been rounded to float32, whatever type holds them now."""
    axes = sample(xyz, 256)
    low, high = span(axes, 0.25)
    metres = metres or METRES[likely_unit(2 * (high - low).min() / scale)]
    # The quartile nearer the origin, so that strays do not count.
    for axis, values, offset in zip("xyz", axes, np.minimum(abs(low), abs(high)), strict=True):
        with np.errstate(over="ignore"):
            step = float(np.spacing(np.float32(offset))) * metres
            is_rounded = np.array_equal(values, values.astype(np.float32))
        if is_rounded and step > COARSEST * scale:
            raise InputError(
                f"{name}: its {axis} is near {offset:,.0f} and was stored as float32, so its "
                f"precision is only {step:.2g} m. Export it again from the original, shifted to "
                "the origin or in double precision."
            )


def check_unit(extent: np.ndarray, is_room: bool, scale: float, name: str) -> float:
    """The metres in one unit of an upright scan: 1, unless its height plainly says otherwise."""
    height, size = extent[2] / scale, measures(extent, name)
    if extent.max() / scale < 0.5:
        logger.warning(f"{size}, too small in metres for the detector's objects. Check --unit.")
    if height <= 5:
        return 1.0
    if height <= 20:
        logger.warning(f"{size}, taken as metres. If that is too tall, give --unit, such as ft.")
        return 1.0
    unit = likely_unit(height)
    if (unit == "mm" and height <= 20_000) or (unit == "cm" and is_room):
        logger.warning(
            f"{size}, too large for metres, so it is read as with --unit {unit}. "
            "If that is wrong, give the unit with --unit."
        )
        return METRES[unit]
    if is_room:
        raise InputError(f"{size}, too large for metres. Give --unit: cm, in, ft, mm, or m if so.")
    logger.warning(f"{size}, too large for a room in metres. Give its unit with --unit.")
    return 1.0


def measures(extent: np.ndarray, name: str) -> str:
    return f"{name}: it measures {' x '.join(f'{length:,.2f}' for length in extent)}"
