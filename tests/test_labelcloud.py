import math
from pathlib import Path

import numpy as np
import pytest
import torch
from building import open_dataset
from hypothesis import given
from hypothesis import strategies as st

from votelab.engine.datasets import check_labels
from votelab.scenes.labels.labelcloud import parse_labelcloud
from votelab.utils.boxes import corners
from votelab.utils.errors import InputError

CART = (-0.190820, -0.236028, 0.080462, 0.75, 0.55, 0.15, -2.181662)


def cart(x=0, y=0, z=0):
    return {
        "centroid": dict(zip("xyz", CART, strict=False)),
        "dimensions": {"length": 0.75, "width": 0.55, "height": 0.15},
        "rotations": {"x": x, "y": y, "z": z},
    }


def parse(entry, label_format=None):
    document = {"objects": [{"name": "cart", **entry}]}
    return parse_labelcloud(document, Path("a.json"), {"format": label_format}, np.eye(4)).boxes[0]


@pytest.mark.parametrize(("label_format", "z"), [("centroid_abs", 235), ("centroid_rel", CART[6])])
def test_both_centroid_formats_give_the_worked_box(label_format, z):
    np.testing.assert_allclose(parse(cart(z=z), label_format), CART, atol=1e-6)


def test_vertices_give_the_worked_box():
    base = [(-0.2010, 0.2289), (0.2495, -0.0866), (-0.1807, -0.7010), (-0.6312, -0.3855)]
    vertices = [(*corner, z) for z in (0.0055, 0.1555) for corner in base]
    np.testing.assert_allclose(parse({"vertices": vertices}), CART, atol=2e-4)
    with pytest.raises(InputError, match="order"):
        parse({"vertices": sorted(vertices)})


@given(st.tuples(*[st.floats(-9, 9)] * 3, *[st.floats(0.1, 5)] * 3, st.floats(-3.1, 3.1)))
def test_any_box_is_recovered_from_its_vertices(box):
    vertices = corners(torch.tensor(box, dtype=torch.float64))[[0, 3, 2, 1, 4, 7, 6, 5]]
    np.testing.assert_allclose(parse({"vertices": vertices.tolist()}), box, atol=1e-9)


def test_degrees_and_radians_are_never_guessed():
    np.testing.assert_allclose(parse(cart()), (*CART[:6], 0))
    with pytest.raises(InputError, match=r"degrees or radians.*_classes\.json"):
        parse(cart(z=2))
    with pytest.raises(InputError, match="too large for centroid_rel"):
        parse(cart(z=235), "centroid_rel")


def test_a_pitched_label_is_reported_and_enclosed(caplog):
    box = parse(cart(y=20, z=235), "centroid_abs")
    cos, sin = math.cos(math.radians(20)), math.sin(math.radians(20))
    size = (0.75 * cos + 0.15 * sin, 0.55, 0.75 * sin + 0.15 * cos)
    np.testing.assert_allclose(box, (*CART[:3], *size, CART[6]), atol=1e-6)
    assert "a.json, object 1 is tilted by 20°" in caplog.text


def test_a_label_on_its_end_is_upright_too(caplog):
    np.testing.assert_allclose(parse(cart(y=90), "centroid_abs")[3:], (0.55, 0.15, 0.75, np.pi / 2))
    assert not caplog.text


def test_labelclouds_own_example_opens_as_it_is(samples, caplog):
    scenes = open_dataset("custom", samples / "labelcloud", "train")
    np.testing.assert_allclose(scenes[0].boxes, [CART], atol=1e-6)
    check_labels(scenes)
    assert scenes.classes == ("box", "cart")
    assert "no objects of class box" in caplog.text
