"""Each exported file, read back by the library of its format."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import laspy
import numpy as np
import plyfile
import pyproj
import pytest
import torch
import trimesh
from test_instances import BOXES, room

from votelab.engine.demo import export
from votelab.engine.demo.formats import FORMATS
from votelab.scenes.labels.reader import read_labels
from votelab.scenes.scans import ScanOptions, load_scan
from votelab.scenes.segmenter import with_points
from votelab.utils.boxes import BoxSet, corners
from votelab.utils.errors import InputError
from votelab.utils.metrics import pairwise_iou

LABELS = ["=1+1", 'chaise, "é"', "cupboard"]
YAW = 0.5
TURN = np.array([[np.cos(YAW), np.sin(YAW), 0], [-np.sin(YAW), np.cos(YAW), 0], [0, 0, 1]])
# From upright metres to the file: a matrix, a shift, and how to read it.
FRAMES = {
    "plain": (np.eye(3), 0, ScanOptions(up="z", unit="m", level=False)),
    "y up in mm": (
        np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * 1000.0,
        0,
        ScanOptions(up="y", unit="mm", level=False),
    ),
    "map": (np.eye(3), [512_345.678, 5_412_345.678, 321], ScanOptions(up="z", level=False)),
}


class Case:
    """A turned room as a file holds it, with its true boxes as the result."""

    def __init__(self, frame, save=lambda xyz: xyz):
        self.matrix, shift, options = FRAMES[frame]
        xyz, self.truth = room(500)
        self.xyz = (xyz @ TURN + shift) @ self.matrix
        self.millimetre = np.linalg.norm(self.matrix[0]) / 1000
        boxes = BOXES.copy()
        boxes[:, :3], boxes[:, 6] = BOXES[:, :3] @ TURN + shift, YAW
        self.corners = corners(torch.tensor(boxes)).numpy() @ self.matrix
        self.chair_front = TURN[1] @ self.matrix / np.linalg.norm(self.matrix[0])

        scan = load_scan(source := save(self.xyz), options)
        facing = [np.nan, YAW + np.pi / 2, YAW]
        found = BoxSet.named(boxes, LABELS, np.array([0.9, 0.8, 0.7]), scan.transform, facing)
        self.found = with_points(found, scan, path=None if source is self.xyz else source)

    def assert_on_the_boxes(self, vertices):
        """(M, V, 3) vertices include each box's corners, and nothing else."""
        distances = np.linalg.norm(self.corners[:, :, None] - np.array(vertices)[:, None], axis=-1)
        assert max(distances.min(axis=1).max(), distances.min(axis=2).max()) < self.millimetre


@pytest.fixture(params=FRAMES)
def case(request):
    return Case(request.param)


def read_rows(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def test_the_inventory_has_each_objects_place_and_size_and_runs_no_formula(case, tmp_path):
    export(case.found, tmp_path / "a.csv")
    rows = read_rows(tmp_path / "a.csv")
    assert [(row["id"], row["label"], row["storey"]) for row in rows] == [
        (str(number), label, "1") for number, label in enumerate(["'=1+1", *LABELS[1:]])
    ]

    def columns(*names):
        return np.array([[float(row[name] or "nan") for name in names] for row in rows])

    np.testing.assert_allclose(columns(*"xyz"), case.corners.mean(1), 0, case.millimetre)
    np.testing.assert_allclose(columns("length_m", "width_m", "height_m"), BOXES[:, 3:6])
    np.testing.assert_allclose(columns("above_floor_m"), 0, atol=0.005)
    expected = [[0.9, 28.6, np.nan], [0.8, 28.6, 118.6], [0.7, 28.6, 28.6]]
    np.testing.assert_allclose(columns("score", "yaw_deg", "facing_deg"), expected)


def test_the_inventory_counts_storeys_and_measures_from_each_floor(tmp_path):
    xyz, _ = room(500)
    boxes = np.vstack([BOXES, BOXES + np.eye(7)[2] * 3.5])
    scan = load_scan(np.vstack([xyz, xyz + np.eye(3)[2] * 3]), FRAMES["plain"][2])
    export(with_points(BoxSet.named(boxes, LABELS * 2), scan), tmp_path / "a.csv")
    rows = [
        (row["storey"], round(float(row["above_floor_m"]), 2))
        for row in read_rows(tmp_path / "a.csv")
    ]
    assert rows == [("1", 0)] * 3 + [("2", 0.5)] * 3


def test_the_points_are_the_scans_own_with_their_objects_and_classes(case, tmp_path):
    export(case.found[::-1], tmp_path / "a.points.ply")
    file = plyfile.PlyData.read(tmp_path / "a.points.ply")
    vertex = file["vertex"]
    np.testing.assert_array_equal(np.stack([vertex[axis] for axis in "xyz"], 1), case.xyz)
    assert (vertex["class"] == case.truth).mean() > 0.98
    np.testing.assert_array_equal(vertex["instance"], np.array([2, 1, 0, -1])[vertex["class"]])
    assert [json.loads(comment.split(" ", 2)[2]) for comment in file.comments] == LABELS


def test_a_mesh_of_few_vertices_keeps_its_faces_and_colours_and_has_an_object_for_each(tmp_path):
    shell, table = trimesh.creation.box((4, 4, 2.5)), trimesh.creation.box((1.6, 0.9, 0.05))
    mesh = shell.apply_translation((2, 2, 1.25)) + table.apply_translation((2, 2, 0.725))
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(256, size=(16, 3), dtype=np.uint8)
    mesh.export(tmp_path / "room.ply")
    scan = load_scan(tmp_path / "room.ply", FRAMES["plain"][2])
    found = with_points(BoxSet.named(BOXES[:1], ["table"]), scan)
    assert len(scan.xyz) > 1000 and found.instances.tolist() == [-1] * 8 + [0] * 8
    export(found, tmp_path / "a.points.ply")
    again = trimesh.load(tmp_path / "a.points.ply", process=False)
    np.testing.assert_array_equal(again.faces, mesh.faces)
    np.testing.assert_array_equal(again.visual.vertex_colors, mesh.visual.vertex_colors)


def test_a_las_scan_keeps_its_projection_and_its_other_fields(tmp_path):
    def save(xyz):
        header = laspy.LasHeader(point_format=6)
        header.offsets, header.scales = xyz.min(axis=0), np.full(3, 0.001)
        header.add_crs(pyproj.CRS.from_epsg(25832))
        las = laspy.LasData(header)
        las.xyz, las.intensity = xyz, np.arange(len(xyz))
        las.write(tmp_path / "room.laz")
        return tmp_path / "room.laz"

    case = Case("map", save)
    export(case.found, tmp_path / "a.points.laz")
    # Such a file is a scan too, and its objects are then replaced.
    export(Case("map", lambda xyz: tmp_path / "a.points.laz").found[:1], tmp_path / "b.points.laz")
    first, second = (laspy.read(tmp_path / f"{name}.points.laz") for name in "ab")
    np.testing.assert_allclose(first.xyz, case.xyz, 0, case.millimetre)
    assert first.header.parse_crs().to_epsg() == 25832 and first.header.are_points_compressed
    np.testing.assert_array_equal(first.intensity, np.arange(len(case.xyz)))
    assert (first["instance"] == case.truth).mean() > 0.98
    np.testing.assert_array_equal(second["class"], np.where(first["class"] == 0, 0, -1))
    assert [json.loads(names.record_data) for names in second.vlrs.get_by_id("votelab")] == [LABELS]

    with pytest.raises(InputError, match="the scan itself"):
        export(case.found, tmp_path / "room.laz")
    save(case.xyz[:500])
    with pytest.raises(InputError, match="has changed"):
        export(case.found, tmp_path / "c.points.laz")


def test_the_glb_has_a_named_node_on_each_object(case, tmp_path):
    export(case.found, tmp_path / "a.glb")
    scene = trimesh.load_scene(tmp_path / "a.glb")
    names = [f"{label} {number}" for number, label in enumerate(LABELS)]
    assert sorted(scene.graph.nodes_geometry) == sorted(names)
    nodes = [scene.graph[name] for name in names]
    case.assert_on_the_boxes(
        [trimesh.transform_points(scene.geometry[cube].vertices, matrix) for matrix, cube in nodes]
    )
    table, chair, _ = (
        scene.graph.transforms.edge_data[scene.graph.transforms.parents[name], name]["metadata"]
        for name in names
    )
    assert table == {"id": 0, "label": "=1+1", "score": 0.9}
    np.testing.assert_allclose(chair["facing"], case.chair_front, atol=1e-9)


def test_the_wireframes_lie_on_the_boxes(case, tmp_path):
    export(case.found, tmp_path / "a.boxes.ply")
    mesh = trimesh.load(tmp_path / "a.boxes.ply", process=False)
    bars = mesh.triangles.reshape(len(BOXES), -1, 3)
    for bound in (np.min, np.max):
        np.testing.assert_allclose(bound(bars, 1), bound(case.corners, 1), 0, 12 * case.millimetre)


def test_labelclouds_labels_come_back_as_the_same_boxes(case, tmp_path):
    export(case.found, tmp_path / "labels/room.json", "labelcloud")
    frame = np.eye(4) if case.found.transform is None else case.found.transform
    truth = read_labels(tmp_path / "labels/room.json", frame).truth
    assert truth.labels == LABELS
    assert pairwise_iou(truth.boxes, case.found.boxes).diagonal().min() > 0.999
    np.testing.assert_allclose(truth.boxes[1:, 6], case.found.facing[1:], atol=1e-6)


READ_WITH_LABELCLOUD = """
import json, pathlib, sys, unittest.mock
from importlib.resources import files
for name in "OpenGL OpenGL.GL PyQt5 PyQt5.QtGui PyQt5.QtWidgets open3d pkg_resources".split():
    sys.modules[name] = unittest.mock.MagicMock()  # reading labels needs none of these
sys.modules["pkg_resources"].resource_filename = lambda package, name: str(files(package) / name)
from labelCloud.control.label_manager import LabelManager
boxes = LabelManager().import_labels(pathlib.Path("room.ply"))
print(json.dumps([[box.get_classname(), box.get_vertices().tolist()] for box in boxes]))
"""


@pytest.mark.skipif(not find_spec("labelCloud"), reason="needs pip install --no-deps labelCloud")
def test_labelcloud_itself_reads_its_labels(case, tmp_path):
    export(case.found, tmp_path / "labels/room.json", "labelcloud")
    command = [sys.executable, "-c", READ_WITH_LABELCLOUD]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    labels, vertices = zip(*json.loads(printed.splitlines()[-1]), strict=True)
    assert list(labels) == LABELS
    case.assert_on_the_boxes(vertices)


def test_labelclouds_own_settings_stay_and_must_agree(tmp_path):
    found, settings = Case("plain").found, tmp_path / "_classes.json"
    settings.write_text(theirs := '{"format": "centroid_abs"}')
    export(found, tmp_path / "a.json", "labelcloud")
    assert settings.read_text() == theirs
    settings.write_text('{"format": "centroid_rel"}')
    with pytest.raises(InputError, match="centroid_rel"):
        export(found, tmp_path / "b.json", "labelcloud")
    assert not (tmp_path / "b.json").exists()


def test_every_format_can_hold_no_objects(tmp_path):
    nothing = Case("plain").found[:0]
    for format in FORMATS:
        export(nothing, tmp_path / format, format)
    assert read_rows(tmp_path / "csv") == []
    assert trimesh.load_scene(tmp_path / "glb", "glb").is_empty
    assert (plyfile.PlyData.read(tmp_path / "points")["vertex"]["instance"] == -1).all()
    assert json.loads((tmp_path / "labelcloud").read_text())["objects"] == []


def test_what_cannot_be_exported_is_refused(tmp_path):
    found = Case("plain").found
    for boxes, name, format, cause in [
        (found, "a.obj", None, "ends in none"),
        (found, "a.obj", "obj", "no format 'obj'"),
        (found, "a.laz", None, "needs a LAS"),
        (replace(found, segmenter=None), "a.csv", None, "no scan"),
    ]:
        with pytest.raises(InputError, match=cause):
            export(boxes, tmp_path / name, format)
    assert not list(tmp_path.iterdir())
