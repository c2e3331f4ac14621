import multiprocessing
import random
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scan_rooms import WRITERS, make_room, write_las, write_ply

from votelab.scenes.scans import SCAN_SUFFIXES, ScanOptions, load_scan, read_points
from votelab.scenes.scans.formats.arrays import row_width
from votelab.utils.errors import InputError

XYZ, RGB = make_room(density=30)
OF_ANY_LENGTH = (".obj", ".xyz", ".asc", ".txt", ".csv", ".pts", ".bin")


def save(folder, name):
    library, write = WRITERS[name]
    pytest.importorskip(library)
    write(folder / name, XYZ, RGB)
    return folder / name


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_points_and_colours(tmp_path, name):
    scan = load_scan(save(tmp_path, name))
    np.testing.assert_allclose(scan.xyz, XYZ, rtol=0, atol=1e-6)
    np.testing.assert_allclose(scan.colors, RGB / 255, rtol=0, atol=1e-6)
    assert scan.colors.dtype == np.float32
    assert (scan.transform is None) == (name != "room.glb")


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(OF_ANY_LENGTH)])
def test_a_file_cut_short_is_refused_in_one_line(tmp_path, name):
    path = save(tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{name} is cut short[^\n]*$"):
        read_points(path)


@pytest.mark.parametrize("suffix", SCAN_SUFFIXES)
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n"])
def test_a_failed_download_is_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"scan{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=rf"scan{suffix}[^\n]*$"):
        load_scan(tmp_path / f"scan{suffix}")


def test_a_wrong_path_is_named(tmp_path):
    (tmp_path / "room.dwg").write_text("x")
    for name, cause in [("room.ply", "does not exist"), ("room.dwg", r"\.ply"), ("", "folder")]:
        with pytest.raises(InputError, match=cause):
            load_scan(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module"),
    [("room.las", "laspy"), ("room.laz", "lazrs"), ("room.e57", "pye57"), ("ascii.pcd", "pypcd4")],
)
def test_a_missing_reader_gives_its_install_command(tmp_path, monkeypatch, name, module):
    path = save(tmp_path, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install .?{module}"):
        read_points(path)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("faces", "triangles"),
    [
        ([(0, 1, 2), (2, 3, 4)], [(0, 1, 2), (2, 3, 4)]),
        ([(0, 1, 2, 3), (4, 5, 6)], [(0, 1, 2), (0, 2, 3), (4, 5, 6)]),
    ],
)
def test_normals_and_faces_leave_a_ply_clouds_points_alone(tmp_path, text, faces, triangles):
    normals = {name: np.float32(-XYZ[:, 0]) for name in ("nx", "ny", "nz")}
    write_ply(tmp_path / "a.ply", XYZ, faces=faces, extra=normals, text=text)
    assert np.array_equal(read_points(tmp_path / "a.ply").faces, triangles)
    scan = load_scan(tmp_path / "a.ply")
    assert np.array_equal(scan.xyz, XYZ) and scan.colors is None


def test_a_ply_header_may_have_comments_in_any_language(tmp_path):
    for name in ("binary.ply", "ascii.ply"):
        path = save(tmp_path, name)
        path.write_bytes(path.read_bytes().replace(b"element", "comment Büro\nelement".encode(), 1))
        assert np.array_equal(read_points(path).xyz, XYZ)


def test_a_splat_gives_its_centre_and_base_colour(tmp_path):
    weights = {f"f_dc_{i}": np.full(len(XYZ), w, "f4") for i, w in enumerate((0, 1, -9))}
    write_ply(tmp_path / "splat.ply", XYZ, extra=weights)
    np.testing.assert_allclose(read_points(tmp_path / "splat.ply").colors[0], (0.5, 0.7820948, 0))


def test_a_sparse_mesh_is_sampled_evenly_where_its_scene_puts_it(tmp_path):
    import trimesh

    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box((6, 2.5, 4)), transform=np.eye(4) + np.eye(4, k=3))
    scene.export(tmp_path / "room.glb")
    xyz = load_scan(tmp_path / "room.glb").xyz
    on_face = np.isclose(np.abs(xyz - (1, 0, 0)), (3, 2, 1.25))
    assert len(xyz) >= 100_000 and on_face.any(axis=1).all()
    np.testing.assert_allclose(on_face.mean(axis=0), np.array([20, 30, 48]) / 98, atol=0.001)
    assert np.array_equal(xyz, load_scan(tmp_path / "room.glb").xyz)


@pytest.mark.parametrize("color", [None, (255, 0, 0, 255)])
def test_a_material_needs_no_picture(tmp_path, color):
    import trimesh

    box = trimesh.creation.box()
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=color)
    box.visual = trimesh.visual.TextureVisuals(material=material)
    for name in ("box.obj", "box.glb"):
        box.export(tmp_path / name)
        cloud = read_points(tmp_path / name)
        assert cloud.xyz.shape == (8, 3)
    assert cloud.colors is None if color is None else (cloud.colors == (1, 0, 0)).all()


def test_a_dense_mesh_keeps_its_vertices(tmp_path):
    import trimesh

    ball = trimesh.creation.icosphere(6)
    ball.export(tmp_path / "ball.ply")
    xyz = load_scan(tmp_path / "ball.ply", labelled=True).xyz
    assert np.array_equal(xyz, np.float32(ball.vertices))


def test_las_keeps_map_coordinates_and_states_its_unit(tmp_path):
    pytest.importorskip("laspy")
    wkt = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.0174]],PROJECTION["c"],UNIT["foot",0.3048]]'
    moved = XYZ + np.array([5e5, 5e6, 0])
    write_las(tmp_path / "feet.las", moved / 0.3048, RGB * 0, wkt)
    scan = load_scan(tmp_path / "feet.las")
    np.testing.assert_allclose(scan.xyz, moved, rtol=0, atol=1e-6)
    assert scan.colors is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_reads_laz_after_its_parent_did(tmp_path):
    pytest.importorskip("lazrs")
    write_las(tmp_path / "a.laz", np.tile(XYZ, (40, 1)), np.tile(RGB, (40, 1)))
    expected = read_points(tmp_path / "a.laz").xyz
    with multiprocessing.get_context("fork").Pool(1) as pool:
        cloud = pool.apply_async(read_points, [tmp_path / "a.laz"]).get(timeout=20)
    assert np.array_equal(cloud.xyz, expected)


def test_an_old_pcd_with_padding_is_read_without_a_random_draw(tmp_path):
    pytest.importorskip("pypcd4")
    header = "VERSION .5\nFIELDS x _ y z _\nSIZE 4 4 4 4 4\nTYPE F F F F F\nCOUNT 1 1 1 1 1\n"
    (tmp_path / "a.pcd").write_text(header + "WIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii\n1 0 2 3 0\n")
    state = random.getstate()
    assert read_points(tmp_path / "a.pcd").xyz.tolist() == [[1, 2, 3]]
    assert random.getstate() == state


@given(width=st.integers(3, 10), rows=st.integers(300, 4000), seed=st.integers(0, 99))
def test_the_width_of_a_bin_file_is_found(width, rows, seed):
    rest = np.random.default_rng(seed).random((rows, width - 3))
    assert row_width(np.c_[XYZ[:rows], rest[: len(XYZ)]].astype("f4").ravel()) == width


def test_a_bin_file_that_hides_its_layout_asks_for_it(tmp_path):
    noise = np.random.default_rng(0).random((600, 4), np.float32)
    noise.tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="--columns"):
        read_points(tmp_path / "a.bin")
    assert np.array_equal(read_points(tmp_path / "a.bin", ScanOptions(columns=4)).xyz, noise[:, :3])
    (XYZ * np.pi ** np.ones(3)).tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="not float32"):
        read_points(tmp_path / "a.bin")


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"points": XYZ}]))
    with pytest.raises(InputError, match="allow_pickle"):
        read_points(tmp_path / "a.npy")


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
    ]:
        with pytest.raises(InputError, match=flag):
            read_points(depth_image, options)
