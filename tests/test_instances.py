import numpy as np
import pytest

from votelab.scenes.instances import assign_points
from votelab.scenes.segments import find_segments
from votelab.scenes.voxels import touching, voxel_keys

TABLE, CHAIR, CUPBOARD = range(3)
# The chair's seat is under the table, and the cupboard stands against the wall.
BOXES = np.array(
    [
        [2, 2, 0.375, 1.6, 0.9, 0.75, 0],
        [2, 1.6, 0.45, 0.5, 0.6, 0.9, 0],
        [0.3, 3, 0.6, 0.6, 1, 1.2, 0],
    ]
)
PANELS = [  # an object, and two opposite corners
    (-1, (0, 0, 0), (4, 4, 0)),
    (-1, (0, 0, 0), (0, 2.5, 2.4)),
    (-1, (0, 2.5, 1.2), (0, 3.5, 2.4)),
    (TABLE, (1.2, 1.55, 0.75), (2.8, 2.45, 0.75)),
    (CHAIR, (1.75, 1.3, 0.45), (2.25, 1.9, 0.45)),
    (CHAIR, (1.75, 1.3, 0.45), (2.25, 1.3, 0.9)),
    (CUPBOARD, (0.6, 2.5, 0), (0.6, 3.5, 1.2)),
    (CUPBOARD, (0, 2.5, 1.2), (0.6, 3.5, 1.2)),
]


def room(density=2000):
    rng = np.random.default_rng(0)
    xyz, truth = [], []
    for number, low, high in PANELS:
        count = int(density * np.sort(np.subtract(high, low))[1:].prod())
        xyz.append(rng.uniform(low, high, (count, 3)) + rng.normal(0, 0.003, (count, 3)))
        truth += [number] * count
    return np.concatenate(xyz), np.array(truth)


def least_iou(instances, truth):
    masks = [(instances == number, truth == number) for number in range(len(BOXES))]
    return min((a & b).sum() / (a | b).sum() for a, b in masks)


@pytest.mark.parametrize("density", [300, 2000, 20_000])
def test_objects_get_their_own_points_without_floor_wall_or_neighbour(density):
    xyz, truth = room(density)
    assert least_iou(assign_points(xyz, BOXES), truth) > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_the_place_angle_scale_and_slope_of_a_room_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    (xyz, truth), boxes = room(), BOXES.copy()
    yaw, scale, shift = rng.uniform(-3, 3), 10 ** rng.uniform(-1, 1), rng.uniform(-5e6, 5e6, 3)
    cos, sin = np.cos(yaw), np.sin(yaw)
    matrix = scale * np.array([[cos, sin, 0.03], [-sin, cos, 0], [0, 0, 1]])
    boxes[:, :3], boxes[:, 3:6], boxes[:, 6] = (
        boxes[:, :3] @ matrix + shift,
        boxes[:, 3:6] * scale,
        yaw,
    )
    assert least_iou(assign_points(xyz @ matrix + shift, boxes, scale), truth) > 0.85


def test_the_order_of_the_boxes_and_of_the_points_does_not_matter():
    xyz, _ = room()
    forwards, backwards = assign_points(xyz, BOXES), assign_points(xyz, BOXES[::-1])
    np.testing.assert_array_equal(np.array([2, 1, 0, -1])[backwards], forwards)
    np.testing.assert_array_equal(assign_points(xyz[::-1], BOXES)[::-1], forwards)


def test_points_that_are_not_finite_belong_to_nothing_and_change_nothing():
    xyz, _ = room()
    holes = [[np.nan, 2, 0.75], [2, np.inf, 0.75], [2, 2, np.nan], [2, 2, -np.inf], [1e30, 2, 0.75]]
    instances = assign_points(np.vstack([holes, xyz]), BOXES)
    np.testing.assert_array_equal(instances, [*[-1] * len(holes), *assign_points(xyz, BOXES)])


def test_no_points_no_boxes_and_boxes_far_away_or_without_size():
    xyz, truth = room()
    assert assign_points(xyz[:0], BOXES).shape == (0,)
    assert (assign_points(xyz, BOXES[:0]) == -1).all()
    odd = np.array([[9e3, 9e3, 0, 1, 1, 1, 0], [3, 3, 2, 0, 0, 0, 0]])
    assert (assign_points(xyz, odd) == -1).all()
    assert least_iou(assign_points(xyz, np.vstack([BOXES, odd])), truth) > 0.85


def test_a_table_top_is_one_segment_that_faces_up():
    xyz, truth = room()
    segments = find_segments(xyz)
    top = segments.voxels[truth == TABLE]
    number = np.bincount(segments.numbers[top]).argmax()
    inside = segments.numbers[segments.voxels] == number
    assert (truth[inside] == TABLE).all() and inside.sum() > 0.9 * len(top)
    assert np.median(abs(segments.normals[top, 2])) > 0.99


def test_touching_voxels_are_paired_once():
    cells = np.unique(np.random.default_rng(0).integers(-3, 3, (80, 3)), axis=0)
    pairs = touching(voxel_keys(cells + 0.5, np.zeros(3), 1))
    expected = np.triu(abs(cells[:, None] - cells).max(axis=2) == 1)
    assert sorted(np.sort(pairs).tolist()) == np.argwhere(expected).tolist()
