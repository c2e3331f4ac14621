"""Arrays in each of their arrangements, and depth images with their cameras."""

import json

import numpy as np
import pytest
from PIL import Image
from scan_rooms import make_room
from scipy.spatial.transform import Rotation

from votelab.scenes.scans import ScanOptions, load_scan, read_points
from votelab.scenes.scans.formats import read_array
from votelab.utils.errors import InputError

XYZ, RGB = make_room(density=30)
CAMERA = np.array([[60.0, 0, 40], [0, 50, 30], [0, 0, 1]])
ROWS, COLUMNS = np.mgrid[:60, :80]
RAYS = np.stack([(COLUMNS - 40) / 60, (ROWS - 30) / 50, np.ones((60, 80))], axis=-1)
MILLIMETRES = (3000 - 20 * ROWS + COLUMNS).astype(np.uint16)
POINT_MAP = RAYS * MILLIMETRES[..., None] / 1000


@pytest.fixture(params=["array", "npy", "npz"])
def read(request, tmp_path):
    def read(array, **flags):
        if request.param == "array":
            return read_array(array, ScanOptions(**flags))
        path = tmp_path / f"scan.{request.param}"
        (np.save if request.param == "npy" else np.savez)(path, array)
        return read_points(path, ScanOptions(**flags))

    return read


def test_points_may_be_rows_columns_or_a_batch_of_one(read):
    table = np.c_[XYZ, RGB]
    for array in (table, table.T, table[None], np.pad(table, ((0, 0), (0, 128)))):
        cloud = read(array)
        assert np.array_equal(cloud.xyz, XYZ)
        np.testing.assert_allclose(cloud.colors, RGB / 255, atol=1e-6)
    assert np.array_equal(read(XYZ.T, intrinsics=CAMERA).xyz, XYZ)


def test_an_archive_arranges_its_colours_like_its_points(tmp_path):
    xyz, rgb = XYZ[:2000], RGB[:2000]
    for arrange in (np.transpose, lambda rows: rows.reshape(40, 50, 3)):
        np.savez(tmp_path / "a.npz", points=arrange(xyz), colors=arrange(rgb))
        np.testing.assert_allclose(read_points(tmp_path / "a.npz").colors, rgb / 255, atol=1e-6)


def test_a_point_map_keeps_its_pixels_order_and_its_cameras_up(read):
    holed = POINT_MAP.copy()
    holed[0, 0] = 0
    cloud = read(holed)
    assert np.isnan(cloud.xyz[0]).all() and cloud.up == "-y"
    assert np.array_equal(cloud.xyz[1:], POINT_MAP.reshape(-1, 3)[1:])


@pytest.mark.parametrize("shape", [(500,), (500, 2), (8, 500, 3), (64, 1024), (60, 80, 2)])
def test_other_shapes_are_refused(read, shape):
    with pytest.raises(InputError, match="are not points"):
        read(np.ones(shape))


@pytest.mark.parametrize(
    "depth", [MILLIMETRES, MILLIMETRES * 1.0, MILLIMETRES / 1000, MILLIMETRES[..., None]]
)
def test_a_depth_array_is_a_depth_image(read, depth, caplog):
    np.testing.assert_allclose(read(depth, intrinsics=CAMERA).xyz, POINT_MAP.reshape(-1, 3))
    assert not caplog.records
    with pytest.raises(InputError, match=r"depth image of 80 x 60 .* --intrinsics"):
        read(depth)


def test_depth_in_floats_has_no_reading_where_it_is_not_finite(read):
    depth = MILLIMETRES / 1000
    depth[0, :3] = np.nan, np.inf, 0
    np.testing.assert_allclose(read(depth, intrinsics=CAMERA).xyz, POINT_MAP.reshape(-1, 3)[3:])


def test_depth_in_quarter_millimetres_names_its_flag(tmp_path, caplog):
    Image.fromarray(MILLIMETRES * 4).save(tmp_path / "a.png")
    cloud = read_points(tmp_path / "a.png", ScanOptions(intrinsics=CAMERA, depth_scale=4000))
    np.testing.assert_allclose(cloud.xyz, POINT_MAP.reshape(-1, 3))
    assert not caplog.records
    read_points(tmp_path / "a.png", ScanOptions(intrinsics=CAMERA))
    assert "--depth_scale" in caplog.text


def test_a_camera_is_a_file_its_name_or_its_numbers(tmp_path):
    text, open3d, plain, stored = (tmp_path / n for n in ("k.txt", "o.json", "p.json", "k.npy"))
    np.savetxt(text, CAMERA)
    np.save(stored, CAMERA)
    matrix = CAMERA.T.ravel().tolist()
    open3d.write_text(json.dumps({"width": 80, "height": 60, "intrinsic_matrix": matrix}))
    plain.write_text(json.dumps({"cx": 40, "cy": 30, "fx": 60, "fy": 50}))
    for camera in (text, str(text), open3d, plain, stored, CAMERA, [60, 50, 40, 30]):
        cloud = read_array(MILLIMETRES, ScanOptions(intrinsics=camera))
        np.testing.assert_allclose(cloud.xyz, POINT_MAP.reshape(-1, 3))


def test_options_with_arrays_can_be_compared():
    assert len({ScanOptions(intrinsics=CAMERA), ScanOptions(intrinsics=CAMERA.tolist())}) == 1
    assert ScanOptions(pose=np.eye(4)) != ScanOptions()
    with pytest.raises(InputError, match="--pose"):
        ScanOptions(pose={"x": 1})


@pytest.mark.parametrize("pitch", [20, 55])
def test_a_posed_frame_stays_in_the_worlds_frame(pitch):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xz", [-90 - pitch, 30], degrees=True).as_matrix()
    pose[:3, 3] = 4, -2, 1.5
    rays = RAYS @ pose[:3, :3].T
    # The world's floor slopes by 6 degrees, which levelling would take out.
    depth = 1.5 / np.maximum(-rays @ (0.1, 0, 1), 1e-9)
    depth[depth > 4] = 0
    scan = load_scan(depth, ScanOptions(intrinsics=CAMERA, pose=pose))
    assert scan.transform is None
    np.testing.assert_allclose((scan.xyz - (4, -2, 0)) @ (0.1, 0, 1), 0, atol=1e-9)


@pytest.fixture
def depth_image(tmp_path):
    depth = np.zeros((4, 6), np.uint16)
    depth[0, 0], depth[3, 5], depth[2, 2] = 2000, 500, 65535
    Image.fromarray(depth).save(tmp_path / "depth.png")
    (tmp_path / "camera.txt").write_text("10 0 3\n0 20 2\n0 0 1\n")
    (tmp_path / "pose.txt").write_text("1 0 0 5\n0 0 1 0\n0 -1 0 1\n0 0 0 1\n")
    return tmp_path / "depth.png"


def test_depth_is_projected_and_posed(depth_image, tmp_path):
    camera = tmp_path / "camera.txt"
    seen = read_points(depth_image, ScanOptions(intrinsics=camera))
    np.testing.assert_allclose(seen.xyz, [(-0.6, -0.2, 2), (0.1, 0.025, 0.5)])
    posed = read_points(depth_image, ScanOptions(intrinsics=camera, pose=tmp_path / "pose.txt"))
    np.testing.assert_allclose(posed.xyz, [(4.4, 2, 1.2), (5.1, 0.5, 0.975)])
    assert (seen.up, posed.up) == ("-y", "z")


def test_depth_without_its_own_camera_names_the_flag(depth_image, tmp_path):
    (tmp_path / "vga.txt").write_text("525 525 320 240")
    camera = tmp_path / "camera.txt"
    for options, flag in [
        (ScanOptions(), "--intrinsics"),
        (ScanOptions(intrinsics=tmp_path / "vga.txt"), "--intrinsics .* 6 x 4"),
        (ScanOptions(intrinsics=tmp_path / "pose.txt"), "--intrinsics"),
        (ScanOptions(intrinsics=camera, pose=camera), "--pose"),
        (ScanOptions(intrinsics="nowhere.txt"), "--intrinsics nowhere.txt cannot be read"),
    ]:
        with pytest.raises(InputError, match=flag):
            read_points(depth_image, options)
