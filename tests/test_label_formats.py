"""The one reader of labels, and which files in a folder are scans, labels or neither."""

import json

import numpy as np
import pytest
from building import open_dataset
from commands import call
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_own_data import BOXES, ROOM, ROOM_Y_UP_MM, both, save

from votelab.engine.demo.inputs import read_truth, scans_in
from votelab.scenes.labels.reader import read_labels
from votelab.scenes.scans import ScanOptions, load_scan
from votelab.utils.errors import InputError

TURNED = BOXES + np.outer((0.3, -2), np.eye(7)[6])
NAMES = ["crate", "euro pallet"]
TEXT = "1 1 0.4 0.6 0.6 0.8 0.3 crate\n3 2 0.35 1.2 0.8 0.7 -2 euro pallet\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def mmdetection3d_folder(folder, *names):
    for name in names:
        write(folder / f"points/{name}.bin", ROOM.astype("<f4").tobytes())
        write(folder / f"labels/{name}.txt", TEXT)
    return folder


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "room.txt"


def test_mmdetection3ds_custom_layout_opens_with_its_own_splits(tmp_path, caplog):
    mmdetection3d_folder(tmp_path, *"abcd")
    write(tmp_path / "labels/classes.txt", "crate\n")
    write(tmp_path / "ImageSets/val.txt", "a\r\nc\r\n\r\n")
    assert [scenes.names for scenes in both(tmp_path)] == [["b", "d"], ["a", "c"]]
    assert not caplog.text
    write(tmp_path / "ImageSets/train.txt", "b\nlost\n")
    train, _ = both(tmp_path)
    assert (train.names, list(train.classes)) == (["b"], NAMES)
    assert "no labelled scan: lost" in caplog.text and "left out: d" in caplog.text
    np.testing.assert_allclose(train[0].boxes, TURNED)
    np.testing.assert_allclose(train[0].xyz, ROOM, atol=1e-6)


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.replace("\n", " \r\n\r\n"), "# x\n" + TEXT.replace(" ", "\t")],
)
def test_text_as_people_save_it_reads_like_the_clean_file(text_file, content):
    truth = read_labels(write(text_file, content), np.eye(4)).truth
    np.testing.assert_allclose(truth.boxes, TURNED)
    assert truth.labels == NAMES


@given(st.tuples(*[st.floats(-1e6, 1e6)] * 3, *[st.floats(0.01, 9)] * 3, st.floats(-3.1, 3.1)))
def test_any_box_is_recovered_from_its_line(text_file, box):
    truth = read_labels(write(text_file, f"{' '.join(map(repr, box))} 7"), np.eye(4)).truth
    np.testing.assert_allclose(truth.boxes, [box], atol=1e-9)
    assert truth.labels == ["7"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1 0.4 0.6 0.6 0.8 90 crate", "looks like degrees"),
        ("1 1 0.4 0.6 -0.6 0.8 0 crate", "none negative"),
        ("1 nan 0.4 0.6 0.6 0.8 0 crate", "finite"),
        ("1 1 0.4 0.6 0.6 0.8 crate", "not `x y z"),
        ("1 1 0.4 0.6 0.6 0.8 0 crate 0.9", "not `x y z"),
        ("1 1 0.4 0.6 0.6 0.8 0 0 0 crate", "not `x y z"),
        ("2 1 1 0.4 0.6 0.6 0.8 0.3", "not `x y z"),
        ("crate 0 0 0 0 0 0 0 0.8 0.6 0.6 1 1 0.4 0", "not `x y z.*labelCloud's JSON"),
    ],
)
def test_a_line_with_other_columns_is_refused(text_file, line, cause):
    with pytest.raises(InputError, match=rf"room\.txt, line 3.*{cause}"):
        read_labels(write(text_file, TEXT + line), np.eye(4))


@pytest.mark.parametrize(
    ("file", "document"),
    [
        ("room.npy.json", {"objects": [{"key": "0", "classTitle": "sofa"}], "figures": []}),
        ("annotations/default.json", {"categories": {}, "items": [{"id": "room"}]}),
        ("room.json", [{"obj_type": "sofa", "psr": {}}]),
        ("room.json", {"objects": [{"className": "sofa", "contour": {}}]}),
    ],
    ids=["Supervisely", "Datumaro", "SUSTechPOINTS", "other objects"],
)
def test_another_tools_labels_are_refused_with_the_formats_that_are_read(tmp_path, file, document):
    np.save(tmp_path / "room.npy", ROOM)
    write(tmp_path / file, json.dumps(document))
    formats = "box files.*labelCloud's JSON.*MMDetection3D's text"
    with pytest.raises(InputError, match=formats):
        open_dataset("custom", tmp_path, "train")
    with pytest.raises(InputError, match=formats):
        read_labels(tmp_path / file, np.eye(4))


@pytest.mark.parametrize("given_as", [".", "labels", "labels/room.txt"])
def test_the_demo_reads_text_labels(tmp_path, given_as):
    path = mmdetection3d_folder(tmp_path, "room") / "points/room.bin"
    reading = ScanOptions(up="z", unit="m", level=False)
    truth = read_truth(tmp_path / given_as, path, load_scan(path, reading), reading).truth
    np.testing.assert_allclose(truth.boxes, TURNED)


def test_the_demo_turns_labelclouds_labels_with_their_scan(tmp_path):
    np.save(path := tmp_path / "room.npy", ROOM_Y_UP_MM)
    pallet = {
        "name": "pallet",
        "centroid": {"x": 3000, "y": 350, "z": -2000},
        "dimensions": {"length": 1200, "width": 700, "height": 800},
        "rotations": {"x": 0, "y": 30, "z": 0},
    }
    write(tmp_path / "labels/room.json", json.dumps({"objects": [pallet]}))
    write(tmp_path / "labels/_classes.json", '{"format": "centroid_abs"}')
    reading = ScanOptions(up="y", unit="mm", level=False)
    truth = read_truth(tmp_path / "labels", path, load_scan(path, reading), reading).truth
    np.testing.assert_allclose(truth.boxes, [(*BOXES[1, :6], np.radians(30))])


def test_textures_and_pictures_are_not_scans_but_depth_images_are(tmp_path):
    for mode in ("RGB", "RGBA", "L", "P", "I;16"):
        Image.new(mode, (4, 4)).save(tmp_path / f"{mode.replace(';', '')}.png")
    for name in ("room.obj", "room.mtl", "room.boxes.ply", "._room.obj", "damaged.png"):
        write(tmp_path / name, "?")
    assert [path.name for path in scans_in(tmp_path)] == ["I16.png", "damaged.png", "room.obj"]


@pytest.mark.slow
def test_a_labelled_folder_is_the_same_after_the_demo_has_written_into_it(tmp_path, caplog):
    save(tmp_path)
    call("demo", tmp_path, "--dump_dir", tmp_path, "--up", "z", "--unit", "m")
    assert len(list(tmp_path.glob("*.json"))) == 2
    assert scans_in(tmp_path) == [tmp_path / "room.npy"]
    (scene,) = open_dataset("custom", tmp_path, "train")
    np.testing.assert_array_equal(scene.boxes, BOXES)
    assert "left out" not in caplog.text and "unchanged" not in caplog.text

    np.save(tmp_path / "hall.npy", ROOM)
    call("demo", tmp_path / "hall.npy", "--dump_dir", tmp_path, "--up", "z", "--unit", "m")
    open_dataset("custom", tmp_path, "train")
    assert "the demo's detections, unchanged: hall.json." in caplog.text
