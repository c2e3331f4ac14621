"""Files that real scanners and programs wrote."""

from dataclasses import replace

import numpy as np
import pytest
from scan_rooms import WRITERS
from scipy.spatial.transform import Rotation

from votelab.scenes.scans import ScanOptions, load_scan, read_points
from votelab.utils.errors import InputError

# The number of points and whether they have colours.
FORMATS = {
    "e57_rs_tiny_spherical.e57": (360, False),
    "gaussian_splat_train-1000.ply": (1000, True),
    "laspy_1_4_w_evlr.laz": (1000, False),
    "laspy_simple.las": (1065, True),
    "libe57_ColouredCubeFloat.e57": (7680, True),
    "libe57_ZeroPoints.e57": (0, False),
    "pcl_bunny.pcd": (397, False),
    "pcl_colored_cloud.pcd": (1000, True),
    "pcl_milk_color.pcd": (13704, True),
    "pdal_A_moved_B.e57": (6, True),
    "pdal_autzen-utm.pcd": (1065, True),
    "pdal_autzen.pts": (10, True),
    "pdal_crlf_test.txt": (10, False),
    "pdal_quoted.txt": (9, False),
    "pdal_simple_binary.ply": (3, False),
    "pyntcloud_diamond_color.obj": (6, True),
    "pypcd4_ascii_multi_count.pcd": (8, False),
    "pypcd4_ascii_with_underscore.pcd": (213, False),
    "trimesh_BoxTextured.glb": (24, True),
    "trimesh_points_cloudcompare.xyz": (101, True),
    "trimesh_points_emptyface.ply": (1024, False),
}
ROOMS = ["scene0000_00", "scene0609_02", "sunrgbd_000001"]


@pytest.fixture(autouse=True)
def optional_readers():
    for module in ("laspy", "lazrs", "pye57", "pypcd4"):
        pytest.importorskip(module)


@pytest.mark.parametrize("name", FORMATS)
def test_each_file_loads_unless_it_has_too_few_points(samples, name):
    path = samples / "formats" / name
    cloud = read_points(path)
    assert (len(cloud.xyz), cloud.colors is not None) == FORMATS[name]
    if len(cloud.xyz) < 100 and cloud.faces is None:
        with pytest.raises(InputError, match=f"has {len(cloud.xyz)} finite points"):
            load_scan(path)
    else:
        assert np.isfinite(load_scan(path).xyz).all()


def test_values_are_those_in_the_files(samples):
    pts = read_points(samples / "formats/pdal_autzen.pts")
    assert pts.xyz[0].tolist() == [636110.300003, 849345.050003, 512.139999]
    np.testing.assert_allclose(pts.colors[0] * 255, (52, 70, 64), atol=1e-4)
    # The same survey in two formats.
    las, pcd = (samples / "formats" / name for name in ("laspy_simple.las", "pdal_autzen-utm.pcd"))
    assert np.array_equal(read_points(las).colors, read_points(pcd).colors)


@pytest.mark.parametrize(
    ("name", "up", "non_finite"),
    [
        ("input_pc_sunrgbd.ply", (0, 0, 1), 0),
        ("sunrgbd_000017.bin", (0, 0, 1), 0),
        ("office_chairs.ply", (0, 0, 1), 0),
        ("room_scan1.pcd", (0, 0, 1), 0),
        ("office1.pcd", (0, -1, 0), 52_744),
        ("indoor.laz", (0, 1, 0), 0),
        ("Gym_Ball_iPad_1.xyz", (0, 1, 0), 1),
    ],
)
def test_each_capture_is_stood_upright_with_no_flags(samples, name, up, non_finite):
    scan = load_scan(samples / "scans" / name)
    assert tuple((0, 0, 1) if scan.transform is None else scan.transform[2, :3]) == up
    assert scan.non_finite == non_finite
    assert (scan.thinned > 0) == (name == "room_scan1.pcd")


def test_a_depth_frame_gets_a_level_counter_at_counter_height(samples):
    folder = samples / "scans/depth_frame"
    options = ScanOptions(intrinsics=folder / "camera-intrinsics.txt")
    z = load_scan(folder / "frame-000150.depth.png", options).xyz[:, 2]
    counts, edges = np.histogram(z - np.quantile(z, 0.01), np.arange(0, 1.5, 0.03))
    # Tilted, neither the floor nor the counter would gather in one thin slice.
    assert sorted(edges[np.argsort(counts)[-2:]]) == pytest.approx([0, 0.9], abs=0.031)


@pytest.mark.parametrize("room", ROOMS)
@pytest.mark.parametrize("rows", [None, 40_000])
def test_published_rooms_are_not_changed(samples, room, rows, caplog):
    xyz = read_points(samples / f"labelled/val/{room}.ply").xyz[:rows]
    scan = load_scan(xyz)
    assert scan.transform is None and np.array_equal(scan.xyz, xyz) and not caplog.records


@pytest.mark.parametrize("room", ROOMS)
def test_published_rooms_come_back_from_other_frames(samples, room):
    xyz = read_points(samples / f"labelled/val/{room}.ply").xyz.astype(float)
    for saved in (xyz * 1000, xyz[:, [0, 2, 1]] * (1, 1, -1)):
        np.testing.assert_allclose(load_scan(saved).xyz, xyz, atol=1e-9)
    pitch = Rotation.from_euler("x", 25, degrees=True)
    up = load_scan(pitch.apply(xyz)).transform[2, :3]
    # Their own floors are up to 4 degrees off level.
    assert up @ pitch.apply((0, 0, 1)) > np.cos(np.radians(4.5))


@pytest.fixture(scope="module")
def detect(samples):
    from votelab.engine import Detector

    return Detector.load(samples / "trained/votenet_scannet.tar", device="cpu")


@pytest.fixture(scope="module")
def lounge(samples, detect):
    """The points and colours of a real room, and what is found in it."""
    cloud = read_points(samples / "labelled/val/scene0609_02.ply")
    found = detect(cloud.xyz)
    assert (found.scores > 0.9).sum() >= 10
    return cloud.xyz, (cloud.colors * 255).round().astype(np.uint8), found


def assert_same_confident_boxes(found, expected, tolerance):
    for one, other in ((found, expected), (expected, found)):
        for index in np.flatnonzero(one.scores > 0.9):
            rivals = other.boxes[np.array(other.labels) == one.labels[index]]
            assert np.abs(rivals - one.boxes[index]).max(axis=1).min() < tolerance


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_one_room_in_every_format_gives_the_same_boxes(detect, lounge, tmp_path, name):
    xyz, rgb, expected = lounge
    WRITERS[name][1](tmp_path / name, xyz, rgb)
    assert_same_confident_boxes(detect(tmp_path / name), expected, 0.001)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["mm", "y up", "map", "bad rows", "spreadsheet"])
def test_one_room_in_any_frame_gives_the_same_boxes(detect, lounge, tmp_path, case):
    xyz, _, expected = lounge
    xyz, shift = xyz.astype(float), np.array([5e5, 5e6, 0]) * (case == "map")
    table = "".join(f"{x:.9g};{y:.9g};{z:.9g}\r\n" for x, y, z in xyz).replace(".", ",")
    (tmp_path / "a.csv").write_text(f"\ufeffLounge\r\n\r\nX;Y;Z\r\n{table}", encoding="utf-8")
    found = detect(
        {
            "mm": xyz * 1000,
            "y up": xyz[:, [0, 2, 1]] * (1, 1, -1),
            "map": xyz + shift,
            "bad rows": np.insert(xyz, [7, 700], [[np.nan] * 3, [1e9] * 3], axis=0),
            "spreadsheet": tmp_path / "a.csv",
        }[case]
    )
    moved_back = replace(found, boxes=found.boxes - np.r_[shift, np.zeros(4)])
    assert_same_confident_boxes(moved_back, expected, 0.001)


@pytest.mark.parametrize("room", ROOMS[:2])
@pytest.mark.parametrize("degrees", [(0, 90), (180, 0)], ids=["x up", "upside down"])
def test_a_real_room_is_stood_upright_whatever_the_weights(samples, detect, room, degrees):
    rotation = Rotation.from_euler("xy", degrees, degrees=True)
    xyz = rotation.apply(read_points(samples / f"labelled/val/{room}.ply").xyz)
    up = detect.read(xyz, ScanOptions()).transform[2, :3]
    np.testing.assert_allclose(up, rotation.apply((0, 0, 1)), atol=1e-9)


@pytest.mark.slow
def test_a_pitched_room_gives_its_objects_in_the_files_frame(detect, lounge):
    xyz, _, expected = lounge
    pitch = Rotation.from_euler("x", 25, degrees=True)
    found = detect(pitch.apply(xyz))
    centers = pitch.inv().apply(found.boxes[:, :3] @ found.transform[:3, :3])
    sure = expected.boxes[expected.scores > 0.9, :3]
    assert np.mean(np.linalg.norm(sure[:, None] - centers, axis=2).min(axis=1) < 0.15) >= 0.8


@pytest.mark.slow
def test_the_chairs_of_an_office_are_found_on_its_floor(detect, samples):
    found = detect(samples / "scans/office_chairs.ply")
    chairs = found.boxes[(np.array(found.labels) == "chair") & (found.scores > 0.5)]
    assert len(chairs) >= 4
    assert np.abs(np.median(chairs[:, 2]) + 1.4 - 0.55) < 0.25


def test_a_kitchens_twenty_frames_stand_as_its_reconstruction_does(samples):
    fused = load_scan(samples / "scans/depth_sequence").xyz
    whole = load_scan(samples / "scans/red_kitchen.laz").xyz

    def table_height(xyz):
        heights = xyz[:, 2] - np.quantile(xyz[:, 2], 0.02)
        counts, edges = np.histogram(heights, np.arange(0.5, 1, 0.01))
        return edges[counts.argmax()]

    assert table_height(fused) == pytest.approx(table_height(whole), abs=0.03)
