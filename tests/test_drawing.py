from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import torch
from commands import ROOT, finish, spawn

from votelab.utils.boxes import BoxSet, contains
from votelab.utils.colors import Color, class_colors
from votelab.utils.drawing import Outline, draw_scene, draw_storeys, sheet
from votelab.utils.drawing.lettering import INK, lettered
from votelab.utils.drawing.views import LARGEST_SIDE, MARGIN, SIDE, scale_bar_metres

FLOOR = np.random.default_rng(0).uniform(0, (4, 4, 0.01), (20_000, 3))
RED = Color(200, 0, 0)


def boxes_at(*rows, score=0.9):
    """Each row is a label, x, y and z."""
    boxes = np.array([[*place, 1, 1, 1, 0.0] for _, *place in rows]).reshape(-1, 7)
    return BoxSet.named(boxes, [row[0] for row in rows], np.full(len(rows), score))


def pixels_of(picture, color):
    """(N, 2) columns and rows."""
    return np.argwhere(np.abs(np.array(picture, int) - color).max(axis=2) < 3)[:, ::-1]


@pytest.fixture
def words(monkeypatch):
    """All that is written around the views, in order."""
    written = []
    monkeypatch.setattr(
        sheet, "lettered", lambda text, size: written.append(text) or lettered(text, size)
    )
    return written


@pytest.mark.parametrize("origin", [(0, 0, 0), (500_000, 4_000_000, 300)])
def test_a_box_is_drawn_where_it_stands(origin):
    box = np.array([*np.add(origin, (1, 3, 0.5)), 1, 1, 1, 0])
    (storey,) = draw_storeys(FLOOR + origin, None, [Outline(box, np.nan, RED)])
    drawn = pixels_of(storey.plan, RED) - np.divide(storey.plan.size, 2)
    metres = drawn * (1, -1) * 4 / (SIDE - 2 * MARGIN) + 2
    np.testing.assert_allclose([metres.min(0), metres.max(0)], [[0.5, 2.5], [1.5, 3.5]], atol=0.02)


@pytest.mark.parametrize("facing", [0.3, 0.3 + np.pi / 2, 0.3 - np.pi])
def test_a_mark_shows_the_front(facing):
    box = np.array([2, 2, 0.5, 2, 1, 1, 0.3])
    plain, marked = (
        next(draw_storeys(FLOOR, None, [Outline(box, angle, RED)])) for angle in (np.nan, facing)
    )
    mark = np.argwhere((np.array(plain.plan) != np.array(marked.plan)).any(axis=2))[:, ::-1]
    right, down = mark.mean(axis=0) - plain.camera.pixels(box[:3])
    assert np.cos(np.arctan2(-down, right) - facing) > 0.999 and 30 < len(mark) < 120


@pytest.mark.parametrize("seed", range(4))
def test_captions_cover_neither_each_other_nor_a_box(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform((0.5, 0.5, 0.5, 0.2, 0.2, 1, 0), (7.5, 7.5, 0.5, 1.2, 0.8, 1, 6), (40, 7))
    outlines = [Outline(box, box[6], RED, "bookshelf 0.99") for box in boxes]
    (storey,) = draw_storeys(2 * FLOOR, None, outlines)
    assert len(storey.captions) == len(boxes)
    for a, b in combinations(storey.captions.values(), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    camera = storey.camera
    for left, top, right, bottom in storey.captions.values():
        assert min(left, top) >= 0 and right <= camera.size[0] and bottom <= camera.size[1]
        pixels = np.mgrid[left:right, top:bottom].reshape(2, -1).T
        xy = ((pixels - np.divide(camera.size, 2)) / camera.zoom + camera.middle) * (1, -1)
        xyz = np.column_stack([xy, np.full(len(xy), 0.5)])
        assert not contains(torch.tensor(boxes), torch.tensor(xyz)).any()


def test_a_caption_avoids_furniture_that_has_no_box():
    block = np.random.default_rng(1).uniform((1.2, 1.2, 0.8), (4, 4, 0.8), (20_000, 3))
    outline = Outline(np.array([1.5, 2.5, 0.5, 0.5, 0.5, 1, 0]), np.nan, RED, "chair 0.99")
    (storey,) = draw_storeys(np.r_[FLOOR, block], None, [outline])
    assert storey.captions[0][2] <= storey.camera.pixels(np.array([1.2, 0, 0]))[0] + 3


def test_each_storey_has_its_name_and_counts_and_the_highest_comes_first(words):
    found = boxes_at(("bed", 2, 2, 3.5), ("chair", 1, 1, 0.5), ("chair", 3, 3, 0.5))
    house, names = np.r_[FLOOR, FLOOR + np.array([0, 0, 3])], ["Cellar", "Attic"]
    picture = draw_scene(house, None, found, None, "house", storey_cuts=[2.9], storey_names=names)
    assert words == ["house", "Attic: 1 object", "1 bed", "Cellar: 2 objects", "2 chair"]
    bed, chair = (pixels_of(picture, color) for color in class_colors(found.classes).values())
    assert bed[:, 1].max() < picture.height / 2 < chair[:, 1].min()


def test_true_boxes_are_counted_by_outcome(words):
    found = boxes_at(("chair", 1, 1, 0.5), ("chair", 3, 1, 0.5), ("sofa", 1, 3, 0.5))
    truth = boxes_at(("Chair", 1, 1, 0.5), ("stool", 3, 1, 0.5), ("bed", 3, 3, 0.5))
    draw_scene(FLOOR, None, found, truth)
    assert "True boxes (dashed): 1 found, 1 wrong class, 1 missed. Detections: 1 false." in words


def test_no_detection_is_false_if_its_class_is_not_labelled(words):
    found = boxes_at(("chair", 1, 1, 0.5), ("chair", 3, 1, 0.5), ("sofa", 1, 3, 0.5))
    draw_scene(FLOOR, None, found, boxes_at(("chair", 1, 1, 0.5)), labelled_classes=["Chair"])
    assert "True boxes (dashed): 1 found, 0 wrong class, 0 missed. Detections: 1 false." in words


def test_captions_that_find_no_room_are_owned_up_to(words):
    draw_scene(FLOOR, None, boxes_at(*[("chair", 2, 2, 0.5)] * 100))
    assert "100 chair" in words and any(text.startswith("No room for") for text in words)


@pytest.mark.parametrize("label", ["pallet", "椅子 é\n$^$", "\udcff", "long " * 500])
def test_a_class_keeps_its_colour_whatever_else_the_scan_shows(label):
    both = boxes_at(("crate", 1, 1, 0.5), (label, 3, 3, 0.5))
    for found in both, both.take(np.array([1])):
        picture = draw_scene(FLOOR, None, found, title=label)
        assert len(pixels_of(picture, class_colors(both.classes)[label])) > 1000
        assert picture.width < 2.5 * SIDE


@pytest.mark.parametrize("factor", [0.05, 1, 10])
def test_the_scale_bar_is_as_long_as_it_says(factor):
    (storey,) = draw_storeys(factor * FLOOR, None, [])
    row = pixels_of(storey.plan.crop((0, storey.plan.height - 14, *storey.plan.size)), INK)
    row = np.sort(row[row[:, 1] == 0, 0])
    length = np.split(row, np.flatnonzero(np.diff(row) > 1) + 1)[0].size
    metres = scale_bar_metres(storey.plan.width / 4 / storey.camera.zoom)
    assert length == pytest.approx(
        metres * (storey.plan.height - 2 * MARGIN) / 4 / factor, rel=0.03
    )
    assert f"{metres:.0e}"[0] in "125"


def test_a_large_or_crowded_floor_gets_a_larger_picture_up_to_a_limit():
    def width(factor, scale=1):
        return next(draw_storeys(FLOOR * (factor, 1, 1), None, [], scale=scale)).plan.width

    assert width(1) == width(10, scale=10) < width(10) / 2.5
    crowd = [Outline(np.array([2, 2, 0.5, 1, 1, 1, 0]), np.nan, RED, "1")] * 100
    assert next(draw_storeys(FLOOR, None, crowd)).plan.width > 1.5 * width(1)
    assert width(1000) == LARGEST_SIDE + 2 * MARGIN


@pytest.mark.parametrize(("size", "points"), list(product([0, 1e6], [1, 1000])))
def test_odd_boxes_and_scans_are_drawn(size, points):
    found = boxes_at(("chair", 1, 1, 0.5))
    found = replace(found, boxes=found.boxes * [1, 1, 1, size, size, size, 1], facing=np.zeros(1))
    picture = draw_scene(FLOOR[:points], None, found, boxes_at())
    assert max(picture.size) < 2.5 * SIDE


@pytest.mark.slow
def test_the_demo_draws_without_importing_matplotlib(tmp_path):
    words = "-X", "importtime", ROOT / "demo.py", "--dump_dir", tmp_path
    imports = finish(spawn(*words))
    assert "PIL.ImageDraw" in imports and "matplotlib" not in imports
