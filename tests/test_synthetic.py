import math
import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from votelab.synthetic import CLASSES, MEAN_SIZES, open_split, simulate_room
from votelab.synthetic.annotation import annotate
from votelab.synthetic.architecture import empty_room
from votelab.synthetic.captures import CACHED_ROOMS, _furnish, prepare_capture
from votelab.synthetic.classes import HAS_FRONT
from votelab.synthetic.degradation import FEWEST_LEFT, thinned
from votelab.synthetic.depth_image import Processing
from votelab.synthetic.dice import Dice
from votelab.synthetic.floor_plan import FloorPlan
from votelab.synthetic.furnished import pack
from votelab.synthetic.item import BALL, BOX, CYLINDER, PITCH, YAW, Item, Pose, block
from votelab.synthetic.noise import noise, random_field
from votelab.synthetic.raycast import axes, render
from votelab.synthetic.scanner import Scan, _shuffle, scan
from votelab.synthetic.sensor import Sensor, measure
from votelab.utils.boxes import contains
from votelab.utils.errors import InputError

GRID = np.linspace(-0.8, 0.8, 41, dtype=np.float32)


@pytest.fixture(scope="module")
def rooms():
    return [simulate_room(seed) for seed in range(200)]


@pytest.fixture(scope="module")
def clean():
    """Scenes that have not been degraded, and whether each is a single view."""
    scans = [(room, scan(rng, room)) for rng, room in (prepare_capture(n, 0) for n in range(60))]
    return [(annotate("", room, made), made.single_view) for room, made in scans]


def at(item, *pose):
    item.pose = Pose(*map(float, pose))
    return item


def packed(items):
    return pack(FloorPlan(np.zeros((3, 2))), items)


@numba.njit
def compiled_render(*arguments):
    render(*arguments)


def look(items, eye, pitch=0.0):
    parts, eye = packed(items).parts, np.array(eye, float)
    depth, hit = np.empty((41, 41), np.float32), np.empty((41, 41), np.int32)
    frames, camera = axes(parts[:, YAW], parts[:, PITCH]), axes(0.0, pitch)
    compiled_render(parts, frames, eye, camera, GRID, GRID, 20.0, depth.ravel(), hit.ravel())
    return depth, hit


def capture(items, views, **faults):
    room, rng = packed(items), np.random.default_rng(0)
    sensor, draws = Sensor(200, 200, 0.8, **faults), (random_field(rng), rng.random(4096))
    xyz, source = measure(room.parts, np.array(views, float), sensor, *draws)
    return xyz, room.part_items[source]


def assert_same(scene, other):
    for field in ("name", "xyz", "boxes", "labels", "instances", "facing", "ignored"):
        np.testing.assert_array_equal(getattr(scene, field), getattr(other, field))


def test_a_seed_names_one_room(rooms):
    assert_same(pickle.loads(pickle.dumps(open_split("val")))[3], rooms[7])
    assert len({room.xyz[0].tobytes() for room in rooms}) == len(rooms)


def test_a_capture_depends_on_no_other_nor_on_the_cache_or_the_thread():
    keys = [(seed, capture) for seed in (3, 4, 11) for capture in (0, 1, 2, 10**12)]
    alone = []
    for key in keys:
        _furnish.cache_clear()
        alone.append(simulate_room(*key))
    assert len({scene.xyz[0].tobytes() for scene in alone}) == len(keys)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda key: simulate_room(*key), keys[::-1] * 2))
    for scene, other in zip(alone[::-1] * 2, together, strict=True):
        assert_same(scene, other)


def test_a_rooms_captures_see_the_same_furniture_from_anywhere():
    _furnish.cache_clear()
    scenes = [simulate_room(8, capture) for capture in range(24)]
    assert _furnish.cache_info().misses == 1
    furniture = Counter(_furnish(8)[0].labels.tolist())
    assert all(Counter(scene.labels.tolist()) <= furniture for scene in scenes)
    assert max(len(scene.labels) for scene in scenes) > 0.8 * furniture.total()
    # A single view has its camera at the origin, and so its floor far below.
    single_views = sum(np.quantile(scene.xyz[:, 2], 0.02) < -0.6 for scene in scenes)
    assert 6 <= single_views <= 19


def test_a_full_cache_takes_about_100_megabytes(rooms):
    _furnish.cache_clear()
    tracemalloc.start()
    for seed in range(40):
        _furnish(seed)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert _furnish.cache_info().maxsize == CACHED_ROOMS
    assert 50e6 < held / 40 * CACHED_ROOMS < 110e6


@pytest.mark.parametrize("count", [1, 2, 3, 255, 256, 257, 20_000])
def test_the_shuffle_is_numpys(count):
    rows = np.arange(count, dtype=np.int32)
    _shuffle(rows, np.random.default_rng(count).integers(2**32, size=40_000, dtype=np.uint32))
    np.testing.assert_array_equal(rows, np.random.default_rng(count).permutation(count))


def test_noise_blends_a_repeating_grid():
    field, rng = random_field(np.random.default_rng(0)), np.random.default_rng(0)
    grid, points = rng.standard_normal((16**3, 4), np.float32), rng.uniform(-9, 9, (300, 3))
    found = np.empty((300, 4), np.float32)
    numba.njit(lambda *arguments: noise(*arguments))(field, points, 1.9, found)
    nodes, channels = (points.T + 99) * 1.9, grid.T.reshape(4, 16, 16, 16)
    expected = [map_coordinates(values, nodes, order=1, mode="grid-wrap") for values in channels]
    np.testing.assert_allclose(found, np.transpose(expected), atol=1e-5)


def test_splits_are_disjoint_and_free_at_any_size():
    train, val = open_split("train"), open_split("val", 5000)
    assert (len(train), len(open_split("val"))) == (3200, 100)
    assert not set(train.names) & set(val.names)
    huge = open_split("train", 10**9)
    assert len(pickle.dumps(huge)) < 2000
    assert list(huge.names[:3200]) == list(train.names)
    assert huge[-1].name == "room_1999999998"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate_room(-1), "-1 is negative"),
        (lambda: simulate_room(1, -2), "capture -2 is negative"),
        (lambda: open_split("test"), "no simulated split 'test'"),
        (lambda: open_split("train", 0), "0 rooms"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_naming_the_classes_loads_no_heavy_library():
    code = "import sys, votelab.synthetic; print({'numba', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_scenes_are_well_formed_and_shuffled(rooms):
    for room in rooms:
        assert room.xyz.dtype == np.float32
        assert room.colors is None
        assert 1500 <= len(room.xyz) == len(room.instances) == len(room.ignored) <= 50_000
        assert (room.instances[room.ignored] == -1).all()
        assert np.abs(room.xyz).max() < 20
        assert (room.boxes[:, 3:6] > 0).all()
        assert (np.abs(room.boxes[:, 6]) <= math.pi).all()
        assert set(np.unique(room.instances)) == {-1, *range(len(room.labels))}
        np.testing.assert_allclose(room.xyz[:2000].mean(0), room.xyz.mean(0), atol=0.25)


def test_an_objects_points_lie_in_its_box(clean):
    """A single view's boxes are the true ones, which its sensor's errors may cross."""
    for room, single_view in clean:
        slack = 0.16 if single_view else 1e-4
        boxes = torch.tensor(room.boxes + slack * np.array([0, 0, 0, 1, 1, 1, 0]))
        inside, owned = contains(boxes, torch.tensor(room.xyz)).numpy(), room.instances >= 0
        strays = np.count_nonzero(~inside[room.instances[owned], owned])
        assert strays <= 0.05 * owned.sum() * single_view


def test_a_front_is_a_boxs_own_y_and_only_some_classes_have_one(rooms):
    for room in rooms:
        has_front = HAS_FRONT[room.labels]
        np.testing.assert_array_equal(np.isnan(room.facing), ~has_front)
        np.testing.assert_allclose(np.sin(room.facing - room.boxes[:, 6])[has_front], 1)


def ahead(room, row, xyz):
    """How far points lie in front of an object's centre."""
    return (xyz[:, :2] - room.boxes[row, :2]) @ (np.cos(room.facing[row]), np.sin(room.facing[row]))


def well_scanned(rooms, name):
    for room in rooms:
        for row in np.flatnonzero(room.labels == CLASSES.index(name)):
            if len(room.xyz) > 25_000 and (room.instances == row).sum() > 150:
                yield room, row


@pytest.mark.parametrize("name", ["chair", "sofa", "toilet"])
def test_a_seats_back_is_behind_its_centre(rooms, name):
    offsets = []
    for room, row in well_scanned(rooms, name):
        xyz, (z, height) = room.xyz[room.instances == row], room.boxes[row, [2, 5]]
        if height > 0.6:
            offsets.append(ahead(room, row, xyz[xyz[:, 2] > z + height / 2 - 0.08]).mean())
    assert len(offsets) >= 5
    assert np.mean(np.less(offsets, 0)) > 0.9


@pytest.mark.parametrize(
    "name", ["cabinet", "dresser", "night_stand", "bookshelf", "refrigerator", "radiator", "board"]
)
def test_what_stands_by_a_wall_faces_the_room(name):
    inside = []  # for each object, whether the room goes on behind it and in front of it
    for room in (_furnish(seed)[0] for seed in range(200)):
        plan, rows = FloorPlan(room.plan.outline), room.labels == CLASSES.index(name)
        for pose, back, front in zip(room.poses[rows], *room.extents[:, rows, 1], strict=True):
            spots = (Pose(*pose).moved(0, y) for y in (back - 0.4, front + 0.4))
            inside.append([plan.is_free(spot, 0, 0, 0) for spot in spots])
    behind, in_front = np.mean(inside, axis=0)
    assert behind < 0.5
    assert in_front > 0.97


def test_chairs_come_in_childrens_sizes_and_at_any_angle():
    furnished = [_furnish(seed)[0] for seed in range(200)]
    is_chair = np.concatenate([room.labels for room in furnished]) == CLASSES.index("chair")
    yaws = np.concatenate([room.poses[:, 3] for room in furnished])[is_chair]
    heights = np.concatenate([room.extents[1, :, 2] for room in furnished])[is_chair]
    assert 0.2 < np.mean(np.abs(np.sin(2 * yaws)) > 0.5) < 0.6  # over 15° from the walls
    assert 0.02 < np.mean(heights < 0.68) < 0.2


def test_thinning_keeps_the_boxes_and_ignores_what_no_longer_shows(clean):
    lost = 0
    for room, _ in clean:
        thin = thinned(room, 1000)
        before, boxed = room.instances[:1000], thin.instances >= 0
        np.testing.assert_array_equal(thin.boxes[thin.instances[boxed]], room.boxes[before[boxed]])
        np.testing.assert_array_equal(boxed | thin.ignored, (before >= 0) | room.ignored[:1000])
        assert (np.bincount(thin.instances[boxed]) >= FEWEST_LEFT).all()
        lost += len(room.boxes) - len(thin.boxes)
    assert lost > 0


def test_every_class_occurs_at_about_its_stated_size(rooms):
    labels = np.concatenate([room.labels for room in rooms])
    sizes = np.concatenate([room.boxes[:, 3:6] for room in rooms])
    counts = Counter(labels.tolist())
    for label, name in enumerate(CLASSES):
        assert counts[label] >= 5, name
        ratio = np.median(sizes[labels == label], axis=0) / MEAN_SIZES[label]
        assert (np.abs(np.log(ratio)) < math.log(1.6)).all(), name


@given(
    shape=st.sampled_from([BOX, BALL, CYLINDER]),
    size=st.tuples(*[st.floats(0.4, 3)] * 3),
    x=st.floats(-2, 2),
    y=st.floats(-1, 4),
    yaw=st.floats(-3, 3),
    pitch=st.floats(-1, 1),
)
def test_rays_stop_where_marching_first_enters_a_part(shape, size, x, y, yaw, pitch):
    w, d, h = size
    item = Item(None, *size).add(w, d, -h / 2, h / 2, shape, pitch=pitch)
    depth, hit = look([at(item, x, y, 0, yaw)], (0, 0, 0))

    steps = np.arange(0.05, 7, 0.02)
    rays = np.stack(np.broadcast_arrays(GRID[None], 1, GRID[:, None]), axis=-1)
    unit = (rays[:, :, None] * steps[:, None] - (x, y, 0)) @ axes(yaw, pitch).T * 2 / size
    inside = (np.abs(unit) <= 1).all(-1) & (unit**2 @ shape[:3] <= shape[4])
    entered = inside.any(-1) & ~inside[..., 0]
    assert (hit[entered] == 0).all()
    np.testing.assert_allclose(depth[entered], steps[inside.argmax(-1)][entered] - 0.01, atol=0.011)
    # Marching steps over the odd corner that a ray only clips.
    assert ((hit == 0) & ~entered).mean() < 0.03


def test_a_hollow_part_shows_its_rim_and_its_floor():
    tub = Item(None, 1, 1, 0.5).add(1, 1, 0, 0.5, hollow=0.8)
    depth, _ = look([tub], (0, 0, 2), pitch=-math.pi / 2)
    assert depth[20, 20] == pytest.approx(2.0)
    assert depth[20, 28] == pytest.approx(1.5)


def test_glass_returns_nothing_and_hides_what_is_behind_it():
    pane = Item(None, 1, 0.02, 1).add(1, 0.02, -0.5, 0.5, loss=1)
    items = [at(pane, 0, 1), at(block(None, 9, 0.1, 9), 0, 2, -4.5)]
    xyz, owners = capture(items, [(0, 0, 0, 0, 0)])
    assert set(owners) == {1}
    assert np.abs(xyz[:, ::2]).max(1).min() == pytest.approx(0.98, abs=0.02)


def test_an_edge_casts_a_shadow_as_wide_as_the_baseline_makes_it():
    items = [
        at(block(None, 9, 0.1, 9), -4.5, 1.05, -4.5),
        at(block(None, 9, 0.1, 9), 0, 3.05, -4.5),
    ]
    xyz, owners = capture(items, [(0, 0, 0, 0, 0)], processing=Processing(baseline=0.1))
    assert xyz[owners == 1, 0].min() == pytest.approx(0.2, abs=0.025)


def test_inpainting_fills_glass_at_the_depth_of_its_frame():
    pane = Item(None, 1, 0.02, 1).add(1, 0.02, -0.5, 0.5, loss=1)
    items = [at(pane, 0, 1.7), at(block(None, 9, 0.1, 9), 0, 2.05, -4.5)]
    xyz, _ = capture(items, [(0, 0, 0, 0, 0)], processing=Processing(leak=0.1))
    assert len(xyz) == 199 * 199
    np.testing.assert_allclose(xyz[:, 1], 2, atol=1e-4)


def test_smoothing_blends_small_steps_and_keeps_large_ones():
    def between(step):
        near, far = block(None, 9, 0.01, 9), block(None, 9, 0.01, 9)
        items = [at(near, -4.5, 2.005, -4.5), at(far, 0, 2.005 + step, -4.5)]
        xyz, _ = capture(items, [(0, 0, 0, 0, 0)], processing=Processing(blur=0.2))
        return np.count_nonzero(np.abs(xyz[:, 1] - 2 - step / 2) < 0.4 * step)

    assert between(0.1) > 700
    assert between(0.5) == 0


def test_bands_are_upright_and_grow_with_depth():
    spreads = []
    for y in (2, 4):
        wall = [at(block(None, 19, 0.1, 19), 0, y + 0.05, -9)]
        xyz, _ = capture(wall, [(0, 0, 0, 0, 0)], processing=Processing(bands=0.002))
        errors = xyz[:, 1].reshape(199, 199) - y
        assert np.ptp(errors, axis=0).max() < 1e-5
        spreads.append(errors.std())
    assert spreads[0] > 0.002
    assert spreads[1] == pytest.approx(4 * spreads[0], rel=0.01)


def test_fusion_evens_out_near_and_far_views():
    wall = [at(block(None, 9, 0.1, 9), 0, 2.07, -4.5)]
    xyz, _ = capture(wall, [(0, 0, 0, 0, 0), (0.6, 1.3, 0, 0, 0)], spacing=0.05)
    for left in (0.1, -1.1):
        patch = (xyz[:, 0] > left) & (xyz[:, 0] < left + 1) & (np.abs(xyz[:, 2]) < 0.5)
        assert patch.sum() == pytest.approx(1 / 0.05**2, rel=0.05)


@pytest.mark.parametrize(
    ("single_view", "box"),
    # Only the front is seen, as 62 pixels that are 16 mm apart.
    [
        (False, (0, 2, 0.5, 0.976, 0.02 + 0.07 * 0.976, 0.976, 0)),
        (True, (0, 2.3, 0.5, 1, 0.6, 1, 0)),
    ],
)
def test_rooms_box_what_was_seen_and_single_views_the_whole(single_view, box):
    seen = at(block("cabinet", 1, 0.6, 1), 0, 2.3)
    peeping = at(block("dresser", 1, 0.5, 1), 0.31, 3.25)
    xyz, owners = capture([seen, peeping], [(0, 0, 0.5, 0, 0)])
    scene = annotate("", packed([seen, peeping]), Scan(xyz, owners, Pose(), np.eye(3), single_view))
    assert (owners == 1).sum() > 30
    assert scene.labels.tolist() == [CLASSES.index("cabinet")]
    np.testing.assert_array_equal(scene.ignored, owners == 1)
    assert scene.facing == pytest.approx([math.pi / 2])
    np.testing.assert_allclose(scene.boxes[0], box, atol=1e-5)


def test_furniture_keeps_out_of_walls_walkways_and_other_furniture():
    room = empty_room(Dice(0), 4, 4, irregular=0)
    assert room.put(host := block(None, 1, 1, 1), Pose(), front=0.5)
    for x, y, yaw in ((0.7, 0, 0), (0.78, 0, 0.8), (0, 0.9, 0), (1.9, 0, 0), (3, 0, 0)):
        assert not room.put(block(None, 0.5, 0.5, 1), Pose(x, y, 0, yaw))
    assert room.put(block(None, 0.5, 0.5, 1), Pose(0.75, 0))
    assert room.put(block(None, 0.5, 0.5, 1), Pose(z=1))
    assert room.beside(host, block(None, 0.5, 0.5, 0.5), -0.5, 0)
