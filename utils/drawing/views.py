"""Each storey of a scan, from above and at an angle."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from ..boxes import EDGES, corners
from .captions import Captions
from .lettering import INK, WHITE, lettered
from .outlines import FRONT, TOP_EDGES, Outline, draw_outline, front_marks
from .points import ceiling_cut, draw_points, thinned

SIDE, LARGEST_SIDE = 700, 3600  # pixels: a room's view, and the most that a whole floor gets
PIXELS_A_METRE = 56  # enough to see a chair
PIXELS_A_CAPTION = 14_000  # the area of plan in which there is usually room for one
MARGIN = 44  # pixels around the plan, for captions and the scale bar
MOST_POINTS = 150_000  # in a room's view; a larger one gets more
MOST_STOREYS = 24
MOST_CAPTIONS = 500  # in one storey
WIDEST_GAP = 0.18  # metres between points that are drawn as one surface
KNEE = 0.3  # metres above the floor; what is higher is furniture or a wall


class Camera(NamedTuple):
    """An orthographic one."""

    axes: np.ndarray  # (3, 3); rows: right, down, and towards the viewer
    middle: np.ndarray  # (2,) along the first two axes
    zoom: float  # pixels a metre
    size: tuple[int, int]

    @classmethod
    def framing(
        cls, xyz: np.ndarray, boxes: np.ndarray, axes: np.ndarray, side: int, margin: int
    ) -> "Camera":
        """It sees all but stray points, and every corner of the (M, 8, 3) boxes."""
        seen = np.concatenate([_bounds(xyz @ axes[:2].T), boxes.reshape(-1, 3) @ axes[:2].T])
        low, high = seen.min(axis=0), seen.max(axis=0)
        zoom = (side - 2 * margin) / max((high - low).max(), 1e-6)
        width, height = ((high - low) * zoom + 2 * margin).round().astype(int).tolist()
        # Captions are wider than high, so they need more room at the sides.
        width, height = max(width + 2 * margin, SIDE // 2), max(height, SIDE // 4)
        return cls(axes, (low + high) / 2, zoom, (width, height))

    def pixels(self, xyz: np.ndarray) -> np.ndarray:
        """(..., 2) of (..., 3)."""
        offset = np.divide(self.size, 2) - self.zoom * self.middle
        # Coordinates first, since NumPy is slow along an axis of two.
        flat = self.zoom * self.axes[:2] @ xyz.reshape(-1, 3).T + offset[:, None]
        return flat.T.reshape(*xyz.shape[:-1], 2)


class StoreyViews(NamedTuple):
    storey: int  # from 0, the lowest
    rows: list[int]  # of the outlines that stand in it
    plan: Image.Image
    angled: Image.Image
    captions: dict[int, tuple[int, int, int, int]]  # by outline: left, top, right and bottom
    camera: Camera  # the plan's


def draw_storeys(
    xyz: np.ndarray,
    colors: np.ndarray | None,
    outlines: Sequence[Outline],
    storey_cuts: Sequence[float] = (),
    *,
    scale: float = 1.0,
    caption_size: int = 12,
    largest_side: int = LARGEST_SIDE,
) -> Iterator[StoreyViews]:
    """The highest first. Earlier outlines lie on top, and get the better places for captions.

    `scale` is how many times larger than furniture the objects are.
    """
    boxes = np.reshape([outline.box for outline in outlines], (-1, 7))
    of_points, of_boxes = (np.digitize(each[:, 2], storey_cuts) for each in (xyz, boxes))
    storeys = np.flatnonzero(np.bincount(of_points))[:MOST_STOREYS]
    largest_side = max(SIDE, int(largest_side / math.sqrt(len(storeys))))
    for storey in storeys[::-1].tolist():
        mine = np.flatnonzero(of_points == storey) if len(storeys) > 1 else slice(None)
        points, rows = xyz[mine], np.flatnonzero(of_boxes == storey).tolist()
        shown, box_corners = [outlines[row] for row in rows], corners(torch.tensor(boxes[rows]))
        side = min(_side_for(points, shown, scale), largest_side)
        most = MOST_POINTS * side // SIDE
        points, tints = thinned(points, None if colors is None else colors[mine], most)
        below = points[:, 2] <= ceiling_cut(points, boxes[rows], scale)
        points, tints = points.compress(below, axis=0), tints.compress(below, axis=0)

        scene = _Scene(points, tints, shown, box_corners.numpy(), scale)
        above = Camera.framing(points, scene.corners, _axes(0, 90), side, MARGIN)
        # The view at an angle has no captions, so it need not grow with them.
        side = min(side, _side_for(points, [], scale), LARGEST_SIDE // 2)
        aslant = Camera.framing(points, scene.corners, _axes(25, 52), side, MARGIN // 3)
        plan, angled = _draw(scene, above, TOP_EDGES), _draw(scene, aslant, EDGES)
        places = _annotate(plan, scene, above, caption_size)
        captions = {rows[row]: place for row, place in places.items()}
        yield StoreyViews(storey, rows, plan, angled, captions, above)


class _Scene(NamedTuple):
    xyz: np.ndarray  # (N, 3)
    colors: np.ndarray  # (N, 3)
    outlines: Sequence[Outline]
    corners: np.ndarray  # (M, 8, 3)
    scale: float

    def fronts(self, camera: Camera) -> np.ndarray:
        """(M, 3, 2) in pixels."""
        boxes = np.reshape([outline.box for outline in self.outlines], (-1, 7))
        facing = np.array([outline.facing for outline in self.outlines])
        return camera.pixels(front_marks(boxes, facing, FRONT / camera.zoom))


def _side_for(xyz: np.ndarray, outlines: Sequence[Outline], scale: float) -> int:
    """The plan's longer side in pixels, which grows with a floor's size and with its crowding."""
    short, long = np.sort(np.ptp(_bounds(xyz[:, :2]), axis=0)) / scale + 1e-6
    area = PIXELS_A_CAPTION * sum(bool(outline.caption) for outline in outlines)
    for_captions = math.sqrt(area * long / max(short, long / 4))
    return int(max(SIDE, PIXELS_A_METRE * long + 2 * MARGIN, for_captions))


def _bounds(places: np.ndarray) -> np.ndarray:
    """(2, D): the low and high ends of (N, D) places, less the strays."""
    return np.quantile(places[:: len(places) // 20_000 + 1], [0.002, 0.998], axis=0)


def _axes(azimuth: float, elevation: float) -> np.ndarray:
    a, e = np.radians([azimuth, elevation])
    right = np.array([np.cos(a), np.sin(a), 0])
    towards = np.array([np.sin(a) * np.cos(e), -np.cos(a) * np.cos(e), np.sin(e)])
    return np.stack([right, np.cross(right, towards), towards])


def _draw(scene: _Scene, camera: Camera, edges: Sequence[tuple[int, int]]) -> Image.Image:
    pixels, nearness = camera.pixels(scene.xyz), scene.xyz @ camera.axes[2]
    widest_gap = WIDEST_GAP * scene.scale * camera.zoom
    picture = draw_points(pixels, nearness, scene.colors, camera.size, widest_gap)
    drawn = zip(scene.outlines, camera.pixels(scene.corners), scene.fronts(camera), strict=True)
    for outline, box_corners, front in reversed(list(drawn)):
        draw_outline(picture, outline, box_corners, front, edges)
    return picture


def _annotate(
    plan: Image.Image, scene: _Scene, camera: Camera, caption_size: int
) -> dict[int, tuple[int, int, int, int]]:
    """Add the scale bar and the captions that there is room for, and return where those are."""
    footprints, z = camera.pixels(scene.corners[:, :4]), scene.xyz[:, 2]
    standing = scene.xyz.compress(z > _bounds(z[:, None])[0] + KNEE * scene.scale, axis=0)
    room = Captions(plan.size, footprints, camera.pixels(standing))
    room.reserve(*_draw_scale_bar(plan, camera.zoom))
    fronts = scene.fronts(camera).reshape(-1, 2)
    room.keep_clear(fronts[np.isfinite(fronts).all(axis=1)])

    pen, plates = ImageDraw.Draw(plan), {}
    captioned = [(row, outline) for row, outline in enumerate(scene.outlines) if outline.caption]
    for row, outline in captioned[:MOST_CAPTIONS]:
        plate = lettered(outline.caption, caption_size, outline.color, padding=caption_size // 4)
        if place := room.place(footprints[row], plate.size):
            pen.line(place.leader, outline.color, width=2)
            x, y = place.leader[2:]
            pen.ellipse((x - 3, y - 3, x + 3, y + 3), outline.color)
            left, top = place.left, place.top
            plates[row] = plate, (left, top, left + plate.width, top + plate.height)
    for plate, bounds in plates.values():  # after all lines, so that none crosses a caption
        plan.paste(plate, bounds)
    return {row: bounds for row, (_, bounds) in plates.items()}


def scale_bar_metres(most: float) -> float:
    """The longest round length that fits: 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most)


def _draw_scale_bar(plan: Image.Image, zoom: float) -> tuple[int, int, int, int]:
    """In the bottom left corner. Returns the room that it takes."""
    metres = scale_bar_metres(plan.width / 4 / zoom)
    label = lettered(f"{metres:g} m" if metres >= 1 else f"{100 * metres:g} cm", 14)
    left, right, y = 16, 16 + round(metres * zoom), plan.height - 14
    room = 0, y - 16, right + 12 + label.width, plan.height
    plan.paste(WHITE, room)
    ImageDraw.Draw(plan).line([left, y - 6, left, y, right, y, right, y - 6], INK, width=2)
    plan.paste(label, (right + 8, y - 13))
    return room
