from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_rooms import make_room
from scipy.spatial.transform import Rotation

from votelab.scenes.scans import ScanOptions, load_scan
from votelab.scenes.scans.options import AXES, METRES
from votelab.utils.errors import InputError

ROOM = make_room()[0].astype(float)
Y_UP = ROOM[:, [0, 2, 1]] * (1, 1, -1)


def turned(xyz, axes, *degrees):
    return Rotation.from_euler(axes, degrees, degrees=True).apply(xyz)


def height_error(scan, xyz=ROOM):
    return np.ptp(scan.xyz[:, 2] - xyz[:, 2])


@pytest.mark.parametrize("up", AXES)
@pytest.mark.parametrize("unit", METRES)
def test_a_stated_frame_is_applied_without_mirroring(up, unit, caplog):
    saved = Rotation.align_vectors([AXES[up]], [(0, 0, 1)])[0].apply(ROOM) / METRES[unit]
    scan = load_scan(saved, ScanOptions(up=up, unit=unit))
    transform = np.eye(4) if scan.transform is None else scan.transform
    np.testing.assert_allclose(scan.xyz[:, 2], ROOM[:, 2], atol=1e-9)
    np.testing.assert_allclose(saved @ transform[:3, :3].T + transform[:3, 3], scan.xyz, atol=1e-9)
    assert np.linalg.det(transform) == pytest.approx(METRES[unit] ** 3)
    assert not caplog.records


def test_a_stated_frame_is_believed(caplog):
    assert load_scan(Y_UP * 1000, ScanOptions(up="z", unit="m")).transform is None
    assert not caplog.records


@pytest.mark.parametrize(
    ("saved", "flags"),
    [
        (Y_UP, ["--up=y"]),
        (Y_UP * (1, -1, -1), ["--up=-y"]),
        (ROOM * 1000, ["--unit mm"]),
        (ROOM * 100, ["--unit cm"]),
        (Y_UP * 1000, ["--up=y", "--unit mm"]),
    ],
    ids=["y", "-y", "mm", "cm", "y, mm"],
)
def test_a_plainly_other_frame_is_taken_and_its_flag_named(saved, flags, caplog):
    np.testing.assert_allclose(load_scan(saved).xyz, ROOM, atol=1e-9)
    assert all(flag in caplog.text for flag in flags)


def test_a_unit_that_cannot_be_told_is_asked_for(caplog):
    with pytest.raises(InputError, match="--unit"):
        load_scan(ROOM / METRES["in"])
    assert load_scan(ROOM / METRES["ft"]).transform is None
    assert "--unit" in caplog.text


def test_a_narrow_corner_is_not_laid_on_its_wall():
    assert load_scan(ROOM[(ROOM[:, 1] < -1.3) & (ROOM[:, 0] > -1)]).transform is None


@settings(max_examples=25)
@given(yaw=st.floats(0, 360), pitch=st.floats(5, 30), lean=st.floats(0, 360))
def test_a_tilted_room_is_levelled_to_a_centimetre(yaw, pitch, lean):
    assert height_error(load_scan(turned(ROOM, "zxz", yaw, pitch, lean))) < 0.01


def test_levelling_follows_the_axis_and_can_be_switched_off():
    pitched = turned(Y_UP, "xy", 25, 0)
    assert height_error(load_scan(pitched, ScanOptions(up="y"))) < 0.01
    assert load_scan(pitched, ScanOptions(up="z", level=False)).transform is None


def test_a_slight_tilt_is_levelled_only_where_it_adds_up():
    assert load_scan(turned(ROOM, "xy", 2, 0)).transform is None
    storey = np.concatenate([ROOM[::3] + np.array([6 * i, 0, 0]) for i in range(6)])
    assert height_error(load_scan(turned(storey, "xy", 0, 2)), storey) < 0.02


def test_a_depth_frame_with_a_pose_stays_in_the_worlds_frame():
    camera = [300, 300, 160, 120]
    # A floor 1.5 m under a camera that looks 30 degrees down, in a pose that claims 20.
    depth = np.broadcast_to(1.5 / (0.5 + 0.866 * (np.arange(240) - 120) / 300), (320, 240)).T
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("x", -110, degrees=True).as_matrix()
    options = ScanOptions(intrinsics=np.array(camera), pose=pose)
    assert load_scan(depth, options).transform is None
    assert load_scan(depth, replace(options, pose=None)).xyz[:, 2].std() < 0.001


def test_a_plain_room_is_not_shown_to_the_judge():
    assert load_scan(ROOM, judge=lambda scan: pytest.fail("It was judged.")).transform is None


def test_a_judge_decides_what_shape_cannot():
    closed = np.r_[ROOM, ROOM[ROOM[:, 2] < 0.02] + (0, 0, 2.6)]

    def judge(scan):
        return 9.0 * (np.median(scan.xyz[:, 2]) < scan.xyz[:, 2].min() + 1.2)

    assert load_scan(closed, judge=judge).transform is None
    upside_down = closed * (1, -1, -1)
    np.testing.assert_allclose(load_scan(upside_down, judge=judge).xyz, closed, atol=1e-9)
    assert load_scan(upside_down, judge=lambda scan: 0.5).transform is None


def test_a_miniature_room_is_named_without_a_judge(caplog):
    assert load_scan(ROOM * 0.28).transform is None
    assert "no room in metres" in caplog.text and "--unit 3.4" in caplog.text


def test_map_coordinates_lose_nothing():
    far = np.array([5e5, 5e6, 300])
    assert np.array_equal(load_scan(ROOM + far).xyz, ROOM + far)
    assert height_error(load_scan(turned(ROOM, "xy", 25, 0) + far)) < 0.01


def test_a_floor_of_nine_rooms_is_left_whole(caplog):
    rooms = np.concatenate([ROOM + np.array([6 * i, 5 * j, 0]) for i, j in np.ndindex(3, 3)])
    assert np.array_equal(load_scan(rooms).xyz, rooms)
    assert not caplog.records


@pytest.mark.parametrize("scale", [0.1, 10])
def test_the_checks_follow_the_size_of_the_objects(scale, caplog):
    assert np.array_equal(load_scan(ROOM * scale, scale=scale).xyz, ROOM * scale)
    assert not caplog.records
    np.testing.assert_allclose(load_scan(ROOM * scale * 1000, scale=scale).xyz, ROOM * scale)


@pytest.mark.parametrize("saved", [Y_UP, ROOM * 1000, ROOM / 10, turned(ROOM, "xy", 25, 0)])
def test_a_labelled_scan_stays_with_its_boxes(saved, caplog):
    assert np.array_equal(load_scan(saved, labelled=True).xyz, saved)
    assert not caplog.records


@pytest.mark.parametrize(
    "flags", [{"up": "Z"}, {"unit": "metres"}, {"depth_scale": 0}, {"columns": 2}]
)
def test_a_wrong_option_is_named(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
        ScanOptions(**flags)
