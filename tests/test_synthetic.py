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
    assert (len(train), len(open_split("val"))) == (2700, 100)
    assert not set(train.names) & set(val.names)
    huge = open_split("train", 10**9)
    assert len(pickle.dumps(huge)) < 2000
    assert list(huge.names[:2700]) == list(train.names)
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
        assert 3000 <= len(room.xyz) == len(room.instances) == len(room.ignored) <= 50_000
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
