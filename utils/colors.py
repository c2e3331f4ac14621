"""The colour of each class, which pictures, pages, meshes and exports all share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from .class_names import class_key


class Color(NamedTuple):
    """sRGB, from 0 to 255."""

    red: int
    green: int
    blue: int

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*bytes.fromhex(text.removeprefix("#")))

    @property
    def hex(self) -> str:
        return "#" + bytes(self).hex()


# Classes that often stand side by side are far apart in colour.
_COMMON = {
    "chair": "#1d6fd8", "table": "#f07c00", "cabinet": "#1a9c48", "sofa": "#d62839",
    "bed": "#8a3ffc", "door": "#8c5a2b", "window": "#00a9c0", "bookshelf": "#e0309a",
    "picture": "#c9a400", "desk": "#7a1745", "counter": "#1b2f8f", "curtain": "#76850a",
    "garbagebin": "#0b5d4b", "refrigerator": "#b57be8", "sink": "#f4776f", "toilet": "#5c17a8",
    "bathtub": "#2a7b8e", "showercurtain": "#74b816", "nightstand": "#14b88f", "dresser": "#b8470b",
    "board": "#52607a", "screen": "#a3129b", "lamp": "#dba05a", "radiator": "#b5647f",
    "plant": "#2f7010", "stool": "#74a3f5",
}  # fmt: skip


def class_colors(*class_lists: Sequence[str]) -> dict[str, Color]:
    """A colour of its own for each class, whichever of them a scan shows.

    Give all of a model's classes first, then any others, such as those of a scan's labels. A later
    list never changes an earlier one's colours. Common furniture has one colour in every model.
    """
    by_key = {key: Color.parse(text) for key, text in _COMMON.items()}
    spare = _far_from(list(by_key.values()))
    colors = {}
    for names in class_lists:
        for key, name in sorted((class_key(name), name) for name in names):
            if key not in by_key:
                by_key[key] = next(spare)
            colors[name] = by_key[key]
    return colors


def _far_from(taken: Sequence[Color]) -> Iterator[Color]:
    """Farthest-point sampling of the colours that stand out on white, on black and on a scan."""
    rgb = np.mgrid[:256:10, :256:10, :256:10].reshape(3, -1).T
    lab = oklab(rgb)
    lightness, chroma = lab[:, 0], np.hypot(lab[:, 1], lab[:, 2])
    clear = (lightness > 0.4) & (lightness < 0.78) & (chroma > 0.07) & (chroma < 0.24)
    rgb, lab = rgb[clear], lab[clear]
    # A model's own classes meet each other more often than they meet the common ones.
    distance = 2 * np.linalg.norm(lab[:, None] - oklab(np.array(taken)), axis=2).min(axis=1)
    while True:
        farthest = distance.argmax()
        yield Color(*rgb[farthest].tolist())
        distance = np.minimum(distance, np.linalg.norm(lab - lab[farthest], axis=1))


def oklab(rgb: np.ndarray) -> np.ndarray:
    """(N, 3) sRGB from 0 to 255 in Ottosson's space, where distance is how different they look."""
    srgb = rgb / 255
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    to_cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
    to_lab = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return np.cbrt(linear @ np.transpose(to_cones)) @ np.transpose(to_lab)
