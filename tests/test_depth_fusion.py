"""Depth frames that are added one at a time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from depth_rooms import (
    ROOM,
    Camera,
    distance_to_surfaces,
    look_around,
    paint,
    pose_at,
    random_pose,
    spoil,
)
from manual import blocks
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from votelab.scenes.scans import DepthFusion, ScanOptions, load_scan
from votelab.scenes.scans import fusion as module
from votelab.utils.errors import InputError
from votelab.utils.transforms import transformed

CAMERA = Camera(160, 120, 140.0)
SHARP = Camera(320, 240, 290.0)
POSES = look_around(12)
AHEAD = pose_at((0, 0, 1.4), 0, pitch=0)  # 2.5 m from a bare wall
DEPTH = CAMERA.millimetres(AHEAD)


def fused(poses=POSES, world=np.eye(4), camera=CAMERA):
    fusion = DepthFusion(camera.intrinsics)
    for pose in poses:
        assert fusion.add(camera.millimetres(pose), world @ pose)
    return fusion


def test_every_surface_that_was_seen_is_kept_where_it_is():
    xyz = fused().cloud().xyz
    assert np.median(distance_to_surfaces(xyz)) < 0.001
    assert distance_to_surfaces(xyz).max() < 0.025
    seen = [(CAMERA.rays(p) * CAMERA.depth(p)).reshape(3, -1).T[::7] + p[:3, 3] for p in POSES]
    assert np.quantile(KDTree(xyz).query(np.concatenate(seen))[0], 0.98) < 0.04


def test_noise_is_averaged_and_flying_pixels_and_speckle_are_dropped():
    rng, fusion, raw = np.random.default_rng(0), DepthFusion(SHARP.intrinsics), []
    for pose in POSES:
        depth = spoil(SHARP.depth(pose), rng)
        fusion.add(depth, pose)
        raw.append((SHARP.rays(pose) * depth / 1000)[:, depth > 0].T[::20] + pose[:3, 3])
    before, after = (distance_to_surfaces(xyz) for xyz in (np.concatenate(raw), fusion.cloud().xyz))
    assert np.mean(before > 0.1) > 0.005
    assert after.max() < 0.1
    assert np.median(after) < np.median(before) / 2


def test_a_passer_by_is_carved_away_and_a_thin_leg_is_not():
    leg, person = [(0.3, 1.5, 0), (0.325, 1.525, 2)], [(-0.6, 1.3, 0), (-0.2, 1.6, 1.8)]
    fusion = DepthFusion(SHARP.intrinsics)

    def points_on(box):
        return np.sum(distance_to_surfaces(fusion.cloud().xyz, np.array([box])) < 0.04)

    fusion.add(SHARP.depth(AHEAD, np.array([*ROOM, leg, person])), AHEAD)
    assert points_on(person) > 500
    on_leg = points_on(leg)
    for shift in np.linspace(-0.1, 0.1, 8):
        pose = pose_at((shift, 0, 1.4), 0, pitch=0)
        fusion.add(SHARP.depth(pose, np.array([*ROOM, leg])), pose)
    assert points_on(person) == 0
    assert points_on(leg) >= on_leg > 30


def test_a_full_map_forgets_noise_and_grows_only_for_new_surfaces(monkeypatch):
    whole = fused().cloud().xyz
    monkeypatch.setattr(module, "FIRST_CAPACITY", 1 << 15)
    rng, fusion = np.random.default_rng(0), DepthFusion(CAMERA.intrinsics)
    first, used = fusion.nbytes, []
    for _ in range(30):
        depth = CAMERA.depth(pose := pose_at(rng.normal((0, 1, 1.4), 0.01), 0, pitch=0))
        fusion.add(depth + rng.normal(0, 0.02, depth.shape), pose)
        used.append(fusion._voxels.used)
    assert np.diff(used).min() < 0 and fusion.nbytes == first

    for pose in POSES:
        fusion.add(CAMERA.millimetres(pose), pose)
    assert fusion.nbytes > first
    assert np.quantile(KDTree(fusion.cloud().xyz).query(whole)[0], 0.99) < 0.025


@pytest.mark.slow
def test_memory_does_not_grow_with_frames_of_one_room():
    rng, fusion = np.random.default_rng(0), DepthFusion(CAMERA.intrinsics)
    first = fusion.nbytes
    for _ in range(600):
        fusion.add(spoil(CAMERA.depth(pose := random_pose(rng)), rng), pose)
    assert fusion.nbytes == first
    assert np.quantile(distance_to_surfaces(fusion.cloud().xyz), 0.99) < 0.05


def test_a_map_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(module, "FIRST_CAPACITY", 1 << 15)
    fusion = DepthFusion(CAMERA.intrinsics, max_points=5000)
    with pytest.raises(InputError, match=r"limit is 5,000.*--max_points"):
        for pose in POSES:
            fusion.add(CAMERA.depth(pose), pose)


@pytest.mark.parametrize("seed", range(5))
def test_any_world_is_stood_upright_and_leads_back(seed):
    world = np.eye(4)
    world[:3, :3] = Rotation.random(random_state=seed).as_matrix()
    world[:3, 3] = 500_000, 5_000_000, 300
    scan = load_scan(fused(world=world))
    from_room = scan.transform @ world
    assert from_room[2, 2] > np.cos(np.radians(1))
    in_room = transformed(scan.xyz, np.linalg.inv(from_room))
    assert np.median(distance_to_surfaces(in_room)) < 0.001


@pytest.mark.parametrize("angles", [{"pitch": -65}, {"pitch": 5}, {"roll": 90}], ids=str)
def test_a_level_world_is_kept_however_the_camera_is_held(angles):
    assert load_scan(fused(look_around(12, **angles))).transform is None


def test_a_stated_axis_is_believed():
    world = np.eye(4)
    world[:3, :3] = Rotation.from_euler("x", 30, degrees=True).as_matrix()
    scan = load_scan(fused(world=world), ScanOptions(up="z", level=False))
    assert scan.transform is None


@pytest.mark.parametrize(
    ("lens", "is_stated"),
    [(CAMERA, False), (Camera(400, 300, 350.0), False), (Camera(300, 200, 200.0), True)],
)
def test_colours_lie_on_their_points(lens, is_stated):
    fusion = DepthFusion(CAMERA.intrinsics, color_intrinsics=lens.matrix if is_stated else None)
    for pose in POSES[:3]:
        fusion.add(CAMERA.depth(pose), pose, lens.color(pose))
    cloud = fusion.cloud()
    assert np.abs(cloud.colors - paint(cloud.xyz)).mean() < 0.005


def test_what_no_colour_image_shows_is_grey():
    fusion = DepthFusion(CAMERA.intrinsics, color_intrinsics=(140, 140, 40, 30))
    fusion.add(DEPTH, AHEAD, np.full((60, 80, 3), 255, np.uint8))
    fusion.add(DEPTH, AHEAD)
    cloud = fusion.cloud()
    x, _, z = np.abs(cloud.xyz - (0, 2.5, 1.4)).T
    assert set(cloud.colors[(x < 0.6) & (z < 0.4)].ravel()) == {1.0}
    assert set(cloud.colors[x > 0.8].ravel()) == {0.5}
    assert fused([AHEAD]).cloud().colors is None


def test_depth_may_be_of_any_type_and_is_not_changed():
    expected = fused([AHEAD]).cloud().xyz
    for depth in (DEPTH / 1000, DEPTH.astype(np.float32), DEPTH[..., None], DEPTH.astype(">i4")):
        depth.flags.writeable = False
        fusion = DepthFusion(CAMERA.matrix)
        fusion.add(np.full_like(depth, 0), AHEAD)
        fusion.add(depth, AHEAD[:3].tolist())
        assert KDTree(expected).query(fusion.cloud().xyz)[0].max() < 0.025


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ((DEPTH, AHEAD.T), "not a rotation"),
        ((DEPTH, np.eye(3)), "not a rotation"),
        ((DEPTH, pose_at((0, 0, 1400), 0)), "1,399 m from the first.* in metres"),
        ((DEPTH[::2, ::2], AHEAD), "80 x 60 image"),
        ((DEPTH.astype(np.uint8), AHEAD), "16-bit"),
        ((np.zeros((120, 160, 3)), AHEAD), r"\(H, W\)"),
        ((DEPTH, AHEAD, np.zeros((3, 120, 160))), r"\(h, w, 3\)"),
        ((DEPTH, AHEAD, np.full((120, 160, 3), -1.0)), "from 0 to 1"),
    ],
    ids=range(8),
)
def test_a_bad_frame_is_refused_and_changes_nothing(frame, cause):
    fusion = fused([AHEAD])
    before = fusion.cloud().xyz
    with pytest.raises(InputError, match=cause):
        fusion.add(*frame)
    assert fusion.add(DEPTH, np.full((4, 4), -np.inf)) is False
    assert fusion.frames == 1
    np.testing.assert_array_equal(fusion.cloud().xyz, before)


def test_nothing_can_be_detected_before_a_surface_is_seen():
    with pytest.raises(InputError, match="None of the 0 frames"):
        load_scan(DepthFusion(CAMERA.intrinsics))


@pytest.mark.parametrize(
    "mistake", [np.linalg.inv, lambda pose: pose @ np.diag([1, -1, -1, 1])], ids=["inverse", "GL"]
)
def test_poses_of_another_convention_are_refused(mistake):
    rng, fusion = np.random.default_rng(0), DepthFusion(CAMERA.intrinsics)
    for _ in range(20):
        fusion.add(CAMERA.depth(pose := random_pose(rng)), mistake(pose))
    with pytest.raises(InputError, match=r"do not line up.*camera-to-world"):
        fusion.cloud()


def test_looking_meanwhile_from_another_thread_changes_nothing():
    fusion = fused(POSES[:1])
    with ThreadPoolExecutor(1) as pool:
        looks = [pool.submit(fusion.cloud) for _ in range(4)]
        for pose in POSES[1:]:
            fusion.add(CAMERA.millimetres(pose), pose)
    assert all(distance_to_surfaces(look.result().xyz).max() < 0.025 for look in looks)
    np.testing.assert_array_equal(fusion.cloud().xyz, fused().cloud().xyz)


@pytest.mark.slow
def test_the_manuals_example_runs():
    names = {"frames": []}
    for pose in look_around(4):
        names["frames"] += [(Camera(640, 480, 585.0).millimetres(pose), pose, None)] * 25
    exec(blocks("scans.md", "python")[-1], names)
    assert names["found"].transform is None
    assert np.median(distance_to_surfaces(names["points"])) < 0.005
