"""Folders of depth frames, in each layout and as users really keep them."""

import json
import logging
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import call
from depth_rooms import (
    LAYOUTS,
    START,
    Camera,
    distance_to_surfaces,
    look_around,
    paint,
    pose_at,
    save_image,
    save_matrix,
    write_7_scenes,
)
from PIL import Image
from scan_rooms import make_room, write_ply

from votelab.engine.demo.inputs import find_scans, scans_in
from votelab.scenes import custom
from votelab.scenes.preparation import PlanOptions
from votelab.scenes.scans import ScanOptions, load_scan, read_points
from votelab.scenes.scans.formats.sequences import reader
from votelab.scenes.source import DataOptions
from votelab.utils.errors import InputError
from votelab.utils.outputs import OutputFolder

CAMERA = Camera(80, 60, 70.0)
POSES = look_around(8)
POSE_FILES = {"7-Scenes": "*.pose.txt", "ScanNet": "pose/*", "TUM": "groundtruth.txt"}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("sequences")
    return {name: write(root / name, CAMERA, POSES) for name, write in LAYOUTS.items()}


@pytest.fixture
def copy(originals, tmp_path):
    return lambda layout: Path(shutil.copytree(originals[layout], tmp_path / layout))


def edit(file, change):
    file.write_bytes(change(file.read_text()).encode())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_is_one_coloured_scan(originals, layout):
    scan = load_scan(originals[layout])
    assert scan.transform is None
    assert np.ptp(scan.xyz, axis=0)[:2] == pytest.approx((6, 5), abs=0.02)
    assert np.quantile(distance_to_surfaces(scan.xyz), 0.9) < 0.002
    assert np.abs(scan.colors - paint(scan.xyz)).mean() < 0.015


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_world_that_the_first_camera_defines_is_stood_upright(tmp_path, layout, caplog):
    poses = look_around(8, pitch=-45)
    world = np.linalg.inv(poses[0])
    scan = load_scan(LAYOUTS[layout](tmp_path, CAMERA, poses, world))
    assert (scan.transform @ world)[2, 2] > np.cos(np.radians(1))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def in_cells(separator, decimal="."):
    return lambda text: text.replace(".", decimal).replace(" ", separator)


RESAVED = {
    "commas": in_cells(","),
    "tabs": in_cells("\t"),
    "semicolons and decimal commas": in_cells(";", ","),
    "decimal commas": in_cells(" ", ","),
    "quotes": lambda text: re.sub(r"(-?[\d.]+)", r'"\1"', text).replace(" ", ","),
    "windows and blank rows": lambda text: "\ufeff\r\n" + text.replace("\n", " \r\n\r\n"),
}


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("layout", ["ScanNet", "TUM"])
def test_poses_may_be_saved_in_other_ways(originals, copy, layout, form):
    folder = copy(layout)
    for file in folder.glob(POSE_FILES[layout]):
        edit(file, RESAVED[form])
    np.testing.assert_array_equal(read_points(folder).xyz, read_points(originals[layout]).xyz)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_letter_case_and_hidden_files_do_not_matter(originals, copy, layout):
    folder = copy(layout)
    for path in sorted(folder.rglob("*"), reverse=True):
        path.with_name(f"._{path.name}").write_bytes(b"\0")
        path.rename(path.with_name(path.name.upper()))
    found, expected = read_points(folder), read_points(originals[layout])
    np.testing.assert_array_equal(
        np.c_[found.xyz, found.colors], np.c_[expected.xyz, expected.colors]
    )


def test_frames_pair_by_number_however_it_is_padded(originals, copy):
    folder = copy("ScanNet")
    for file in list(folder.glob("pose/*")):
        file.rename(file.with_stem(file.stem.zfill(6)))
    save_matrix(folder / "pose/000001.txt", np.eye(4))  # of a frame that was not exported
    np.testing.assert_array_equal(read_points(folder).xyz, read_points(originals["ScanNet"]).xyz)


@pytest.mark.parametrize("lost", ["-inf", "nan", "-1.#INF"])
def test_frames_where_tracking_was_lost_are_left_out(copy, lost, caplog):
    folder = copy("ScanNet")
    (folder / "pose/0.txt").write_text(f"{lost} {lost} {lost} {lost}\n" * 4)
    xyz = read_points(folder).xyz
    assert "not tracked in 1 of 8 frames, such as 0.png" in caplog.text
    (folder / "depth/0.png").unlink()
    np.testing.assert_array_equal(xyz, read_points(folder).xyz)


def test_colour_may_be_resized_or_missing(copy):
    folder = copy("ScanNet")
    for pose, file in zip(
        POSES, sorted(folder.glob("color/*"), key=lambda f: int(f.stem)), strict=True
    ):
        save_image(file, CAMERA.color(pose))
    cloud = read_points(folder)
    assert np.abs(cloud.colors - paint(cloud.xyz)).mean() < 0.02
    (folder / "color/0.jpg").unlink()
    assert 0 < np.mean(read_points(folder).colors == 0.5) < 0.2
    shutil.rmtree(folder / "color")
    assert read_points(folder).colors is None


def test_tum_needs_no_listings_and_follows_a_header(originals, copy):
    folder = copy("TUM")
    for name in ("depth.txt", "rgb.txt"):
        (folder / name).unlink()
    rows = np.loadtxt(folder / "groundtruth.txt")[::-1, [0, 1, 2, 3, 7, 4, 5, 6]]
    np.savetxt(
        folder / "groundtruth.txt",
        rows,
        "%.6f",
        header="Columns: T X Y Z QW QX QY QZ (SI)",
        comments="",
    )
    found, expected = read_points(folder), read_points(originals["TUM"])
    np.testing.assert_array_equal(
        np.c_[found.xyz, found.colors], np.c_[expected.xyz, expected.colors]
    )


def test_tum_takes_times_from_its_listing(originals, copy):
    folder = copy("TUM")
    files = sorted(folder.glob("depth/*"))
    lines = [f"{float(file.stem):.18e} depth\\{index}.png\n" for index, file in enumerate(files)]
    (folder / "depth.txt").write_text("".join(lines))
    for index, file in enumerate(files):
        file.rename(file.with_stem(str(index)))
    np.testing.assert_array_equal(read_points(folder).xyz, read_points(originals["TUM"]).xyz)


def test_tum_does_not_interpolate_across_a_gap(copy, caplog):
    folder = copy("TUM")
    rows = np.loadtxt(folder / "groundtruth.txt")
    np.savetxt(folder / "groundtruth.txt", np.delete(rows, [4, 5], axis=0), "%.6f")
    xyz, name = read_points(folder).xyz, f"{START + 2:.6f}.png"
    assert f"1 of 8 frames, such as {name}" in caplog.text
    (folder / "depth" / name).unlink()
    np.testing.assert_array_equal(xyz, read_points(folder).xyz)


def test_the_camera_is_found_above_the_folder_or_given(originals, copy):
    folder, expected = copy("7-Scenes"), read_points(originals["7-Scenes"]).xyz
    camera = (folder / "camera-intrinsics.txt").rename(folder.with_name("camera-intrinsics.txt"))
    np.testing.assert_array_equal(read_points(folder).xyz, expected)
    assert scans_in(folder.parent) == [folder]
    camera.write_text("1 1 1 1")
    given = ScanOptions(intrinsics=CAMERA.intrinsics)
    np.testing.assert_array_equal(read_points(folder, given).xyz, expected)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:200])


def lose_every_pose(folder):
    for file in folder.glob("pose/*"):
        save_matrix(file, np.full((4, 4), np.nan))


FAULTS = [
    ("7-Scenes", lambda f: (f / "camera-intrinsics.txt").unlink(), "--intrinsics.*585 585 320"),
    ("7-Scenes", lambda f: (f / "frame-000003.pose.txt").unlink(), "1 of its 8 .*frame-000003"),
    ("7-Scenes", lambda f: cut_short(f / "frame-000003.depth.png"), "000003.depth.png is cut"),
    ("ScanNet", lambda f: cut_short(f / "color/6.jpg"), "color/6.jpg is cut short"),
    ("ScanNet", lambda f: (f / "pose/6.txt").write_text(""), "6.txt is not a rotation"),
    ("ScanNet", lambda f: save_matrix(f / "pose/6.txt", POSES[2].T), "6.txt is not a rotation"),
    ("ScanNet", lambda f: (f / "pose/6.txt").write_text("lost"), "6.txt is not a file of plain"),
    ("ScanNet", lose_every_pose, "none of its poses is finite"),
    ("ScanNet", lambda f: shutil.rmtree(f / "pose"), "one scan if it has their poses"),
    ("ScanNet", lambda f: Image.new("I;16", (82, 60)).save(f / "depth/6.png"), "6.png: .* size"),
    ("ScanNet", lambda f: Image.new("L", (80, 60)).save(f / "depth/6.png"), "6.png: .* 16-bit"),
    ("TUM", lambda f: (f / "calibration.txt").write_text("525 525 320 240"), "80 x 60 image"),
    ("TUM", lambda f: (f / "groundtruth.txt").write_text("# nothing\n"), "holds no poses"),
    ("TUM", lambda f: (f / "groundtruth.txt").write_text("0 0 0 0 0 0 0 1"), "on one clock"),
    ("TUM", lambda f: (f / "groundtruth.txt").write_text("\n0 0 0 0 0 0 1"), "line 2 of .* tx ty"),
    (
        "TUM",
        lambda f: (f / "groundtruth.txt").write_text("0 0 0 0 0 0 0 2"),
        "line 1 of .*length 1",
    ),
    ("TUM", lambda f: Image.new("I;16", (80, 60)).save(f / "depth/a.png"), "a.png has no time"),
]


@pytest.mark.parametrize(("layout", "damage", "cause"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_gives_one_message_with_its_cause(copy, layout, damage, cause):
    damage(folder := copy(layout))
    with pytest.raises(InputError, match=cause):
        load_scan(folder)


def test_a_long_video_is_read_where_the_camera_moves(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(reader, "LONG", 20)
    caplog.set_level(logging.INFO)
    write_7_scenes(tmp_path, CAMERA, [POSES[0]] * 12 + POSES[1:] + [pose_at((0, 0, 1.5), 0)] * 3)
    assert np.ptp(read_points(tmp_path).xyz, axis=0)[:2] == pytest.approx((6, 5), abs=0.02)
    assert "fused 10 of its 22 frames" in caplog.text


def test_one_pose_is_never_applied_to_many_frames(copy):
    folder = copy("7-Scenes")
    frames = sorted(folder.glob("*.depth.png"))
    posed = ScanOptions(pose=folder / "frame-000000.pose.txt")
    assert find_scans(frames[:1], posed) == frames[:1]
    with pytest.raises(InputError, match="Leave out --pose"):
        read_points(folder, posed)
    with pytest.raises(InputError, match=r"--pose is one frame's.* 2 scans"):
        find_scans(frames[:2], posed)
    for file in folder.glob("*.pose.txt"):
        file.unlink()
    assert scans_in(folder) == frames
    with pytest.raises(InputError, match=r"--pose is one frame's.* 8 scans"):
        find_scans([folder], posed)


def test_which_scans_a_folder_stands_for(copy, tmp_path, monkeypatch):
    folders = [copy(layout) for layout in LAYOUTS]
    (tmp_path / "notes").mkdir()
    for file in (tmp_path / "room.ply", folders[1] / "mesh.ply"):
        write_ply(file, make_room(1)[0])
    assert scans_in(tmp_path) == [*folders, tmp_path / "room.ply"]
    assert scans_in(folders[1]) == [folders[1], folders[1] / "mesh.ply"]
    monkeypatch.chdir(folders[2])
    assert scans_in(Path()) == [folders[2]]


def test_the_demos_results_are_no_scans_but_a_users_files_of_those_names_are(tmp_path):
    for ending in (".csv", ".points.ply", ".points.laz", ".glb"):
        with OutputFolder(tmp_path, "demo").writing(f"ours{ending}") as draft:
            draft.write_text("?")
        (tmp_path / f"theirs{ending}").write_text("?")
    (tmp_path / "edited.csv").write_text('\ufeff"id";"label";"score";"x"\n', "utf-8")
    assert [scan.name.partition(".")[0] for scan in scans_in(tmp_path)] == ["theirs"] * 4


def test_a_sequence_with_a_box_file_is_a_labelled_scan(copy, tmp_path):
    copy("ScanNet").rename(tmp_path / "room.v2")
    table = {"label": "table", "center": [1.2, -0.8, 0.37], "size": [1.6, 0.9, 0.74], "yaw": 0}
    (tmp_path / "room.v2.json").write_text(json.dumps({"boxes": [table]}))
    (scene,) = custom.open_split(DataOptions(data_dir=tmp_path), "train")
    assert scene.boxes.tolist() == [pytest.approx([*table["center"], *table["size"], 0])]
    assert np.quantile(distance_to_surfaces(scene.xyz), 0.9) < 0.002

    read = custom.open_split(DataOptions(data_dir=tmp_path), "train").read.parse
    before = read.stamp("room.v2")
    edit(tmp_path / "room.v2/pose/0.txt", lambda text: text + "\n")
    assert read.stamp("room.v2") != before


def test_one_pose_is_not_applied_to_many_labelled_frames(copy):
    folder = copy("7-Scenes")
    pose = (folder / "frame-000000.pose.txt").rename(folder.parent / "pose.txt")
    for file in folder.glob("*.pose.txt"):
        file.unlink()
    for file in folder.glob("*.depth.png"):
        file.with_suffix(".json").write_text('{"boxes": []}')
    with pytest.raises(InputError, match=r"--pose is one frame's.* 8 scans"):
        custom.plan(PlanOptions(source=folder, scan=ScanOptions(pose=pose)))


@pytest.mark.slow
def test_the_demo_gives_one_result_for_each_sequence(copy, tmp_path):
    for layout in ("7-Scenes", "TUM"):
        copy(layout)
    for _ in range(2):
        call("demo", tmp_path, "--dump_dir", tmp_path / "out")
    assert sorted(file.name for file in tmp_path.glob("out/*.json")) == [
        "7-Scenes.json",
        "TUM.json",
    ]
