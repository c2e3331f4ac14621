import numpy as np
import pytest
from commands import ROOT, finish, spawn

from votelab.engine.evaluation.report import _stairs
from votelab.utils.boxes import BoxSet
from votelab.utils.drawing import MARGIN, PANEL, TITLE, class_colors, draw_scene
from votelab.utils.metrics import Curve

FLOOR = np.random.default_rng(0).uniform(0, (4, 4, 0.01), (20_000, 3))


def box_at(x, y, z, label):
    return BoxSet.named(np.array([[x, y, z, 1, 1, 1, 0.0]]), [label], np.array([0.9]))


def pixels_of(picture, boxes):
    """Rows and columns, in the views from above, that have the boxes' colour."""
    color = 255 * np.array(class_colors(boxes)[boxes.labels[0]])
    return (np.abs(np.array(picture)[:, :PANEL] - color).max(axis=2) < 2).nonzero()


@pytest.mark.parametrize("label", ["chair", "椅子 é\n$^$", "\udcff"])
def test_a_box_is_drawn_where_it_stands(label):
    found = box_at(1, 3, 0.5, label)
    rows, columns = pixels_of(draw_scene(FLOOR, None, found, title=label), found)
    metre = (PANEL - 2 * MARGIN) / 4
    spans = np.array([[rows.min() - TITLE, rows.max() - TITLE], [columns.min(), columns.max()]])
    np.testing.assert_allclose((spans - MARGIN) / metre, [[0.5, 1.5]] * 2, atol=0.02)


def test_the_highest_storey_comes_first():
    found, house = box_at(2, 2, 3.5, "bed"), np.r_[FLOOR, FLOOR + np.array([0, 0, 3])]
    picture = draw_scene(house, None, found, storey_cuts=[2.9])
    assert picture.height == TITLE + 2 * PANEL
    assert pixels_of(picture, found)[0].max() < TITLE + PANEL


def test_a_chart_follows_the_envelope_of_precision():
    right = np.array([1, 0, 1, 1, 0]).cumsum()
    curve = Curve(np.linspace(1, 0, 5), right / np.arange(1, 6), right / 4, objects=4)
    assert 'd="M0 100V0.0H25.0V25.0H50.0V25.0H75.0V100"' in _stairs(curve, "000000")


@pytest.mark.slow
def test_the_demo_draws_without_importing_matplotlib(tmp_path):
    words = "-X", "importtime", ROOT / "demo.py", "--dump_dir", tmp_path
    imports = finish(spawn(*words))
    assert "PIL.ImageDraw" in imports and "matplotlib" not in imports
