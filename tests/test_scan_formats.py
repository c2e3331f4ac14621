import json
import multiprocessing
import os
import random
import struct
import sys

import numpy as np
import pytest
import tyro
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scan_rooms import WRITERS, make_room, write_e57, write_las, write_ply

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
    (tmp_path / "room.ptx").write_text("x")
    for name, cause in [("room.ply", "does not exist"), ("room.ptx", "as PLY"), ("", "folder")]:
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


def test_a_colmap_model_and_a_compressed_splat_say_how_to_export_them(tmp_path):
    points = [struct.pack("<Q3d3BdQ2I", i, *p, 9, 9, 9, 0.7, 1, 3, 7) for i, p in enumerate(XYZ)]
    (tmp_path / "a.bin").write_bytes(struct.pack("<Q", len(points)) + b"".join(points))
    with pytest.raises(InputError, match=r"colmap model_converter .* PLY"):
        read_points(tmp_path / "a.bin")
    header = "ply\nformat ascii 1.0\nelement vertex 1\nproperty uint packed_position\nend_header\n"
    (tmp_path / "a.ply").write_text(header + "7\n")
    with pytest.raises(InputError, match="uncompressed PLY"):
        read_points(tmp_path / "a.ply")


@pytest.mark.parametrize("suffix", [".xyzrgb", ".xyzn"])
def test_open3d_text_is_read(tmp_path, suffix):
    np.savetxt(tmp_path / f"a{suffix}", np.c_[XYZ, RGB / 255 - (suffix == ".xyzn")])
    cloud = read_points(tmp_path / f"a{suffix}")
    assert np.array_equal(cloud.xyz, XYZ)
    assert cloud.colors is None if suffix == ".xyzn" else np.allclose(cloud.colors, RGB / 255)


@pytest.mark.parametrize("name", ["ascii.ply", "ascii.pcd"])
@pytest.mark.parametrize("line_end", [b" \n", b"\r\n", b"\n\n", b"\t\n \n"])
def test_blanks_in_a_text_body_do_not_matter(tmp_path, name, line_end):
    path = save(tmp_path, name)
    mark = b"end_header" if name == "ascii.ply" else b"DATA ascii"
    header, _, body = path.read_bytes().partition(mark)
    path.write_bytes(header + mark + body.replace(b"\n", line_end))
    np.testing.assert_allclose(read_points(path).xyz, XYZ, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["ascii.ply", "ascii.pcd"])
def test_a_last_row_that_was_cut_off_is_left_out(tmp_path, caplog, name):
    path = save(tmp_path, name)
    path.write_bytes(path.read_bytes().rpartition(b" ")[0])
    np.testing.assert_allclose(read_points(path).xyz, XYZ[:-1], rtol=0, atol=1e-6)
    assert f"{name}: its last row is cut off" in caplog.text


def test_a_pcd_field_may_have_no_values(tmp_path):
    pytest.importorskip("pypcd4")
    header = "VERSION 0.7\nFIELDS x y z _ _\nSIZE 4 4 4 1 1\nTYPE F F F U U\nCOUNT 1 1 1 4 0\n"
    header += f"WIDTH {len(XYZ)}\nHEIGHT 1\nPOINTS {len(XYZ)}\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(header.encode() + XYZ[:, [0, 1, 2, 2]].tobytes())
    assert np.array_equal(read_points(tmp_path / "a.pcd").xyz, XYZ)


FOOT = 1200 / 3937


def write_projected(path, xyz, system):
    """`system` is a name that PROJ knows and a version of well-known text, or GeoTIFF keys."""
    laspy, pyproj = pytest.importorskip("laspy"), pytest.importorskip("pyproj")
    if isinstance(system, tuple):
        return write_las(path, xyz, RGB, pyproj.CRS(system[0]).to_wkt(system[1]))
    write_las(path, xyz, RGB)
    keys = [(1, 1, 0, len(system)), *((key, 0, 1, value) for key, value in system.items())]
    las = laspy.read(path)
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, record_data=np.uint16(keys).tobytes()))
    las.write(path)


@pytest.mark.parametrize(
    ("system", "units"),
    [
        (("EPSG:26918+6360", "WKT1_GDAL"), (1, 1, FOOT)),
        (("EPSG:2263+5703", "WKT2_2019"), (FOOT, FOOT, 1)),
        (("EPSG:2263", "WKT2_2019"), FOOT),
        ({1024: 1, 3072: 2263}, FOOT),
        ({1024: 1, 3072: 26918, 4099: 9003}, (1, 1, FOOT)),
        ({1024: 1, 3072: 26918, 4096: 6360}, (1, 1, FOOT)),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}, FOOT),
    ],
)
def test_a_map_projection_gives_each_axis_its_unit(tmp_path, system, units):
    write_projected(tmp_path / "a.las", XYZ / units, system)
    np.testing.assert_allclose(load_scan(tmp_path / "a.las").xyz, XYZ, rtol=0, atol=1e-6)


@pytest.mark.parametrize("system", [{1024: 2, 2048: 4326}, ("EPSG:4326+5703", "WKT1_GDAL")])
def test_degrees_are_refused_unless_a_unit_is_given(tmp_path, system):
    write_projected(tmp_path / "a.las", XYZ, system)
    with pytest.raises(InputError, match="degrees"):
        read_points(tmp_path / "a.las")
    scan = load_scan(tmp_path / "a.las", ScanOptions(unit="m"))
    np.testing.assert_allclose(scan.xyz, XYZ, rtol=0, atol=1e-6)


def test_las_is_whole_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("votelab.scenes.scans.formats.las.CHUNK_POINTS", 1000)
    cloud = read_points(save(tmp_path, "room.laz"))
    np.testing.assert_allclose(np.c_[cloud.xyz, cloud.colors], np.c_[XYZ, RGB / 255], atol=1e-6)


def test_an_e57_rotation_of_zeros_is_none(tmp_path):
    pye57 = pytest.importorskip("pye57")
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        points = {f"cartesian{a}": v.astype(float) for a, v in zip("XYZ", XYZ.T, strict=True)}
        file.write_scan_raw(points, rotation=np.zeros(4), translation=np.ones(3))
    np.testing.assert_allclose(read_points(tmp_path / "a.e57").xyz, XYZ + 1, rtol=0, atol=1e-6)


def test_an_e57_pose_is_read_by_name(tmp_path, monkeypatch):
    libe57 = pytest.importorskip("pye57").libe57
    add, held = libe57.StructureNode.set, []

    def add_w_last(node, name, child):
        if name == "w":
            held.append(child)
            return
        add(node, name, child)
        if name == "z" and held:
            add(node, "w", held.pop())

    monkeypatch.setattr(libe57.StructureNode, "set", add_w_last)
    write_e57(tmp_path / "a.e57", XYZ, RGB, shift=(1.0, -2.0, 0.5))
    written = (tmp_path / "a.e57").read_bytes()
    assert written.index(b"<x type") < written.index(b"<w type")
    np.testing.assert_allclose(read_points(tmp_path / "a.e57").xyz, XYZ, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("dtype", "code"), [("<u2", 5123), ("<i2", 5122), ("u1", 5121)])
@pytest.mark.parametrize("normalized", [True, False])
def test_a_quantized_glb_has_its_true_size(tmp_path, dtype, code, normalized):
    full, low = np.iinfo(dtype).max, XYZ.min(axis=0)
    data = np.pad(((XYZ - low) / 8 * full).round(), ((0, 0), (0, 1))).astype(dtype)
    scale = [8 if normalized else 8 / full] * 3
    accessor = {"componentType": code, "count": len(XYZ), "type": "VEC3", "normalized": normalized}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "translation": low.tolist(), "scale": scale}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": 0}]}],
        "accessors": [{"bufferView": 0, **accessor}],
        "bufferViews": [{"buffer": 0, "byteLength": data.nbytes, "byteStride": data[0].nbytes}],
        "buffers": [{"byteLength": data.nbytes}],
    }
    text = json.dumps(document).encode().ljust(1000)
    body = struct.pack("<I4s", 1000, b"JSON") + text + struct.pack("<I4s", data.nbytes, b"BIN")
    header = struct.pack("<4sII", b"glTF", 2, 12 + len(body) + data.nbytes)
    (tmp_path / "a.glb").write_bytes(header + body + data.tobytes())
    np.testing.assert_allclose(read_points(tmp_path / "a.glb").xyz, XYZ, rtol=0, atol=4.1 / full)


def test_an_obj_file_may_name_its_parts_in_any_encoding(tmp_path):
    path = save(tmp_path, "room.obj")
    path.write_bytes("# Büro\n".encode("cp1252") + path.read_bytes())
    np.testing.assert_allclose(read_points(path).xyz, XYZ, rtol=0, atol=1e-6)


def test_an_obj_file_finds_its_texture(tmp_path):
    Image.new("RGB", (2, 2), (255, 0, 0)).save(tmp_path / "red.png")
    (tmp_path / "a.mtl").write_text("newmtl red\nmap_Kd red.png\n")
    lines = "mtllib a.mtl", "usemtl red", "v 1 0 0", "v 0 1 0", "v 0 0 1", "vt 0 0", "f 1/1 2/1 3/1"
    (tmp_path / "a.obj").write_text("\n".join(lines))
    assert read_points(tmp_path / "a.obj").colors.tolist() == [[1, 0, 0]] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", ["binary.ply", "room.e57", "room.laz", "room.obj", "room.npz"])
def test_a_file_name_need_not_be_utf_8(tmp_path, name):
    path = save(tmp_path, name).rename(tmp_path / (os.fsdecode(b"B\xfcro") + name))
    np.testing.assert_allclose(read_points(path).xyz, XYZ, rtol=0, atol=1e-6)


def test_a_unit_may_be_a_number(tmp_path):
    scan = load_scan(XYZ / 3.57, ScanOptions(unit=3.57))
    np.testing.assert_allclose(scan.xyz, XYZ, rtol=0, atol=1e-6)
    assert [tyro.cli(ScanOptions, args=["--unit", u]).metres for u in ("2", "cm")] == [2, 0.01]
    for unit in (0, -1.0, np.nan, np.inf):
        with pytest.raises(InputError, match="--unit"):
            ScanOptions(unit=unit)
