import csv
import json
import shutil

import numpy as np
import plyfile
import pytest
import torch
from commands import call, rooms_with, write_rooms
from depth_rooms import Camera, distance_to_surfaces, look_around, write_7_scenes
from scipy.spatial.transform import Rotation

from votelab import synthetic
from votelab.engine.demo.formats import FORMATS
from votelab.engine.demo.inputs import read_truth
from votelab.scenes.labels.box_file import read_box_file, write_box_file
from votelab.scenes.labels.folder import has_labelled_scans
from votelab.scenes.labels.reader import read_labels
from votelab.scenes.scans import Scan, ScanOptions
from votelab.utils.boxes import BoxSet, corners, reframed


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """With its labels beside it."""
    monkeypatch.chdir(tmp_path)
    for display in ("DISPLAY", "WAYLAND_DISPLAY"):  # pictures need none
        monkeypatch.delenv(display, raising=False)
    write_rooms(tmp_path, rooms_with("chair", 1, least=4), splits=["scans"])
    return next(tmp_path.glob("scans/*.npy"))


def names_in(folder):
    return sorted(file.name for file in folder.glob("[!.]*"))


def test_with_no_flags_a_simulated_room_gets_four_files(scan, tmp_path, capsys):
    call("demo")
    suffixes = [".boxes.ply", ".html", ".json", ".png"]
    assert names_in(tmp_path / "demo_results") == [f"simulated_room{suffix}" for suffix in suffixes]
    found = read_box_file(tmp_path / "demo_results/simulated_room.json")
    assert len(found) > 3 and found.labels[0] in capsys.readouterr().out


def test_results_never_replace_labels_or_another_scans_results(scan, tmp_path):
    labels = scan.with_suffix(".json").read_bytes()
    for _ in range(2):
        call("demo", scan, "--dump_dir", "scans")
    assert scan.with_suffix(".json").read_bytes() == labels
    assert [name for name in names_in(scan.parent) if "html" in name] == [f"{scan.stem}-2.html"]

    namesake = shutil.copy(scan, tmp_path)
    call("demo", scan, namesake)
    call("demo", namesake)
    assert len(names_in(tmp_path / "demo_results")) == 8


def test_every_format_is_written_of_the_chosen_classes_only(scan, tmp_path):
    call("demo", scan, "--formats", "json", "--dump_dir", "all")
    everything = read_box_file(tmp_path / f"all/{scan.stem}.json")
    call("demo", scan, "--formats", ",".join(FORMATS), "--classes", "Chair,garbage bin")
    out = tmp_path / "demo_results"
    suffixes = [".boxes.glb", ".boxes.ply", ".csv", ".html", ".json", ".png", ".points.ply"]
    assert set(names_in(out)) == {"labelcloud", *(scan.stem + suffix for suffix in suffixes)}
    assert set(names_in(out / "labelcloud")) == {"_classes.json", f"{scan.stem}.json"}

    found, classes = read_labels(out / f"{scan.stem}.json", np.eye(4))
    assert classes == ["chair", "garbagebin"] and 0 < len(found) < len(everything)
    np.testing.assert_array_equal(found.boxes, everything.only(classes).boxes)
    rows = csv.DictReader((out / f"{scan.stem}.csv").read_text().splitlines())
    assert [row["label"] for row in rows] == found.labels
    instances = plyfile.PlyData.read(out / f"{scan.stem}.points.ply")["vertex"]["instance"]
    assert len(instances) == len(np.load(scan)) and instances.max() == len(found) - 1


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--classes", "chair,unicorn", "no class 'unicorn'. Choose from .*chair"),
        ("--formats", "json,dwg", "no format 'dwg'. Choose from json"),
        ("--formats", "", "--formats is empty"),
    ],
)
def test_an_unknown_class_or_format_is_refused_before_any_work(scan, tmp_path, flag, value, cause):
    with pytest.raises(SystemExit, match=cause):
        call("demo", scan, flag, value)
    assert not (tmp_path / "demo_results").exists()


def test_one_label_file_is_not_applied_to_several_scans(scan, tmp_path):
    with pytest.raises(SystemExit, match="is one scan's, and there are 2 scans"):
        call("demo", scan, shutil.copy(scan, tmp_path), "--labels", scan.with_suffix(".json"))
    assert not (tmp_path / "demo_results").exists()


@pytest.mark.parametrize("tilt", [0, 8])
def test_labels_in_metres_lie_on_a_scan_whose_unit_and_axis_were_not_stated(tmp_path, tilt):
    room = synthetic.simulate_room(1)
    labels = BoxSet(room.boxes, room.labels, synthetic.CLASSES, facing=room.facing)
    write_box_file(tmp_path / "room.json", labels, classes=["chair"])
    levelling = np.eye(4)
    levelling[:3, :3] = Rotation.from_euler("x", tilt, degrees=True).as_matrix()
    from_y_up_mm = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1000]]) / 1000
    scan = Scan(xyz=room.xyz, transform=levelling @ from_y_up_mm)

    truth, classes = read_truth(tmp_path, tmp_path / "room.npy", scan, ScanOptions())
    np.testing.assert_allclose(truth.boxes, reframed(room.boxes, None, levelling), atol=1e-5)
    np.testing.assert_allclose(np.cos(truth.facing), np.cos(room.facing), atol=0.01)
    assert classes == ["chair"]


def test_exports_beside_the_scans_are_neither_scans_nor_labels(scan):
    scan.with_suffix(".json").unlink()
    listings = []
    for _ in range(2):
        call("demo", "scans", "--dump_dir", "scans", "--formats", "csv,points,glb,labelcloud")
        listings.append(names_in(scan.parent))
    assert len(listings[0]) == 5 and listings[0] == listings[1]
    assert not has_labelled_scans(scan.parent)


def test_exports_replace_neither_the_users_files_nor_another_scans(scan, tmp_path):
    out, flags = tmp_path / "demo_results", ("--formats", "csv,labelcloud")
    out.mkdir()
    (out / f"{scan.stem}.csv").write_text("mine")
    call("demo", scan, *flags)
    (corrected := out / f"labelcloud/{scan.stem}-2.json").write_text("corrected")
    call("demo", scan, *flags)
    call("demo", shutil.copy(scan, tmp_path), *flags)
    call("demo", scan, *flags)
    assert (out / f"{scan.stem}.csv").read_text() == "mine" and corrected.read_text() == "corrected"
    tables = {file.stem.removeprefix(scan.stem) for file in out.glob("*.csv")}
    assert tables == {"", "-2", "-3", "-4"}


def test_one_bad_file_does_not_stop_the_rest(scan, tmp_path, capsys):
    (scan.parent / "a broken.ply").write_text("ply\nnonsense")
    with pytest.raises(SystemExit, match="1 of 2 scans"):
        call("demo", "scans")
    assert "a broken.ply" in capsys.readouterr().out
    assert (tmp_path / f"demo_results/{scan.stem}.json").exists()


def test_the_camera_among_its_depth_images_is_no_scan(tmp_path):
    np.save(tmp_path / "wall.npy", np.full((60, 80), 2000, np.uint16))
    (tmp_path / "camera.txt").write_text("60 60 40 30")
    call("demo", tmp_path, "--intrinsics", tmp_path / "camera.txt", "--dump_dir", tmp_path / "out")
    assert [name for name in names_in(tmp_path / "out") if "json" in name] == ["wall.json"]


def test_a_folder_of_depth_frames_with_poses_is_one_scan(tmp_path):
    (frames := tmp_path / "kitchen.v2").mkdir()
    write_7_scenes(frames, Camera(80, 60, 70), look_around(6))
    flags = ("--intrinsics", frames / "camera-intrinsics.txt", "--formats", "json,points")
    call("demo", frames, *flags, "--dump_dir", tmp_path / "out")
    assert names_in(tmp_path / "out") == ["kitchen.v2.json", "kitchen.v2.points.ply"]
    vertex = plyfile.PlyData.read(tmp_path / "out/kitchen.v2.points.ply")["vertex"]
    assert np.median(distance_to_surfaces(np.stack([vertex[axis] for axis in "xyz"], 1))) < 0.01


def test_the_page_is_told_what_is_labelled_and_names_its_download_after_the_scan(tmp_path):
    (frames := tmp_path / "kitchen.v2").mkdir()
    write_7_scenes(frames, Camera(80, 60, 70), look_around(6))
    (labels := tmp_path / "labels.json").write_text('{"classes": ["Chair"], "boxes": []}')
    call("demo", frames, "--labels", labels, "--formats", "html", "--dump_dir", tmp_path / "out")
    page = (tmp_path / "out/kitchen.v2.html").read_text("utf-8")
    assert '"fileName":"kitchen.v2.json"' in page and '"labelledClasses":["chair"]' in page


def test_results_are_carried_back_to_a_scan_in_millimetres_with_y_up(scan, tmp_path):
    to_file = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * 1000.0
    np.save("other.npy", np.load(scan) @ to_file)
    call("demo", scan)
    call("demo", "other.npy", "--up", "y", "--unit", "mm")
    expected = (
        corners(torch.tensor(read_box_file(f"demo_results/{scan.stem}.json").boxes)).numpy()
        @ to_file
    )
    boxes = json.loads((tmp_path / "demo_results/other.json").read_text())["boxes"]
    np.testing.assert_allclose([box["corners"] for box in boxes], expected, atol=1)
    vertex = plyfile.PlyData.read("demo_results/other.boxes.ply")["vertex"]
    bars = np.stack([vertex[axis] for axis in "xyz"], axis=1).reshape(len(boxes), -1, 3)
    np.testing.assert_allclose(bars.max(axis=1), expected.max(axis=1), atol=12)
