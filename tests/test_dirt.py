"""Scans as they really come: with reflections, stairs and gardens, turned over, or unscaled."""

from dataclasses import replace

import numpy as np
import pytest
from commands import rooms_with
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_rooms import box_faces, make_room
from scipy.spatial.transform import Rotation

from votelab import synthetic
from votelab.engine import Detector, ScanOptions
from votelab.scenes.inputs import InputConfig, sample_points
from votelab.scenes.tiles import split_into_tiles, within
from votelab.utils.errors import InputError
from votelab.utils.metrics import pairwise_iou

ROOM = make_room(density=300)[0].astype(float)
VOXELS = InputConfig(num_point=16_384, voxel_size=0.05, whole_rooms=True, align_walls=True)


def spoilt(xyz, kind):
    rng, count = np.random.default_rng(0), len(xyz) // 20
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    foot = np.array([high[0], np.median(xyz[:, 1]), np.quantile(xyz[:, 2], 0.01)])
    treads = rng.integers(1, 9, (count, 1)) * (0, 0.25, -0.18)
    dirt = {
        "reflection": rng.choice(xyz, count) * (1, 1, -1) + (0, 0, 2 * foot[2]),
        "stairs": foot + treads + rng.uniform(0, (1, 0.25, 0.01), (count, 3)),
        "landing": foot + rng.uniform((0, -1, -0.41), (1.5, 1, -0.4), (count, 3)),
        "garden": foot + rng.uniform((1, -2, -3.02), (3, 2, -3), (count, 3)),
        "floating": rng.uniform(low - 1, high + 1, (count, 3)),
    }
    return np.r_[xyz, dirt[kind]]


def sampled(xyz, config=VOXELS):
    return sample_points(xyz, config, 1, np.random.default_rng(0))


@pytest.mark.parametrize("kind", ["reflection", "stairs", "landing", "garden", "floating"])
@settings(max_examples=5, deadline=None)
@given(yaw=st.floats(0, 360), lift=st.floats(-50, 50))
def test_the_floor_is_found_whatever_lies_under_it(kind, yaw, lift):
    xyz = Rotation.from_euler("z", yaw, degrees=True).apply(spoilt(ROOM, kind))
    sample = sampled(xyz + np.array([0, 0, lift]))
    assert sample.frame.origin[2] == pytest.approx(lift, abs=0.015)
    assert sample.xyz[:, 2].min() > -0.15 and sample.frame.steps is None


def test_the_papers_inputs_keep_their_percentile():
    xyz = spoilt(ROOM, "garden")
    for config in InputConfig(), replace(VOXELS, floor="percentile"):
        assert sampled(xyz, config).frame.origin[2] == pytest.approx(np.quantile(xyz[:, 2], 0.0099))
    assert sampled(xyz, InputConfig(floor="surface")).frame.origin[2] == pytest.approx(0, abs=0.015)


def test_the_bundled_weights_take_the_floor_as_a_surface(detector):
    assert detector.card.inputs.finds_floor


def test_a_bed_that_fills_the_view_is_not_the_floor():
    rng = np.random.default_rng(0)
    top = rng.uniform((0, 0, 0.55), (2, 2, 0.56), (5000, 3))
    wall = rng.uniform((0, 2, 0.55), (2, 2.01, 2), (4000, 3))
    side = rng.uniform((0, 0, 0), (0.01, 1, 0.55), (700, 3))
    assert sampled(np.r_[top, wall, side]).frame.origin[2] < 0.1


def test_a_conference_table_and_a_ceiling_are_not_levels():
    rng = np.random.default_rng(0)
    table = box_faces(np.array([0, 0, 0.73]), np.array([4.5, 2, 0.04]), rng, 300)
    ceiling = rng.uniform((-3, -2.5, 2.6), (3, 2.5, 2.61), (9000, 3))
    assert sampled(np.r_[ROOM, table, ceiling]).frame.steps is None


def test_the_ceiling_of_the_room_below_is_not_a_level():
    below = np.random.default_rng(0).uniform((-3, -2.5, -0.41), (1, 2.5, -0.4), (2500, 3))
    sample = sampled(np.r_[ROOM, below])
    assert sample.frame.steps is None and sample.frame.origin[2] == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("rise", [0.4, 1.0, -0.7])
def test_a_split_level_room_is_seen_on_one_level_and_its_boxes_go_back(rise):
    xyz = ROOM + np.outer(ROOM[:, 0] > -0.5, (0, 0, rise))
    sample = sampled(xyz)
    assert np.mean(np.abs(sample.xyz[:, 2] - ROOM[sample.rows, 2]) < 0.03) > 0.97
    boxes = np.array([[-2, 0, 0.4, 1, 1, 0.8, 0], [2, 0, rise + 0.4, 1, 1, 0.8, 0]])
    seen = sample.frame.boxes_in(boxes)
    np.testing.assert_allclose(seen[:, 2], 0.4, atol=0.03)
    np.testing.assert_allclose(sample.frame.boxes_out(seen), boxes, atol=1e-9)


def test_tiles_too_sparse_to_show_an_object_are_left_out():
    field = np.random.default_rng(0).uniform(0, (80, 80, 0.1), (50_000, 3))
    assert len(split_into_tiles(field, 1)) == 1
    room = ROOM + np.array([40, 40, 0])
    tiles = split_into_tiles(np.r_[field, room], 1)
    assert (
        len(tiles) <= 9
        and np.any([within(room, tile.low, tile.high) for tile in tiles], axis=0).all()
    )


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.fixture(scope="module")
def room():
    return synthetic.simulate_room(rooms_with("chair", 1, least=6)[0]).xyz.astype(float)


@pytest.mark.parametrize("kind", ["reflection", "stairs", "landing", "garden", "floating"])
def test_a_spoilt_scan_keeps_its_frame_and_the_clean_rooms_boxes(detector, room, kind):
    clean, found = detector(room, conf_thresh=0.7), detector(spoilt(room, kind))
    same = pairwise_iou(clean.boxes, found.boxes) * np.equal.outer(clean.labels, found.labels)
    assert found.transform is None and len(clean) >= 6
    assert np.mean(same.max(axis=1) > 0.25) >= 0.85


@pytest.mark.parametrize("degrees", [(0, 90, 0), (0, -90, 0), (180, 0, 0), (130, 50, 20)])
def test_a_room_is_stood_upright_from_any_rotation(detector, room, degrees):
    rotation = Rotation.from_euler("xyz", degrees, degrees=True)
    up = detector(rotation.apply(room)).transform[2, :3]
    assert up @ rotation.apply((0, 0, 1)) > np.cos(np.radians(2))


@pytest.mark.parametrize("height", [0.3, 0.7, 1.2])
def test_a_room_with_no_scale_is_refused_until_its_unit_is_given(detector, room, height):
    metres = float(np.ptp(room[:, 2])) / height
    with pytest.raises(InputError, match=r"no room in metres.*--unit \d"):
        detector(room / metres)
    assert detector(room / metres, ScanOptions(unit=metres)).labels == detector(room).labels
