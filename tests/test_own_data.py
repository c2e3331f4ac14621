import json
import os
import pickle
import shutil
import tempfile

import numpy as np
import pytest
from building import open_dataset
from commands import TINY, call, history, spawn

from votelab.engine.datasets import check_labels
from votelab.engine.preparation import PrepareOptions, prepare
from votelab.scenes import custom
from votelab.scenes.labels.box_file import write_box_file
from votelab.scenes.preparation import PlanOptions, carry_out
from votelab.scenes.scans import ScanOptions
from votelab.utils.boxes import BoxSet
from votelab.utils.errors import InputError

BOXES = np.array([(1, 1, 0.4, 0.6, 0.6, 0.8, 0), (3, 2, 0.35, 1.2, 0.8, 0.7, 0)])
Y_UP_MM = np.array([[1e-3, 0, 0, 0], [0, 0, -1e-3, 0], [0, 1e-3, 0, 0], [0, 0, 0, 1]])

_rng = np.random.default_rng(0)
FLOOR = _rng.random((2000, 3)) * (5, 5, 0)
ROOM = np.vstack([FLOOR, *(box[:3] + box[3:6] * (_rng.random((200, 3)) - 0.5) for box in BOXES)])
ROOM_Y_UP_MM = ROOM @ np.linalg.inv(Y_UP_MM[:3, :3]).T


def save(folder, name="room", xyz=ROOM, boxes=BOXES, labels=("crate", "pallet"), transform=None):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{name}.npy", xyz)
    write_box_file(folder / f"{name}.json", BoxSet.named(boxes, list(labels), transform=transform))
    return folder


def both(folder):
    return [open_dataset("custom", folder, split) for split in ("train", "val")]


def test_classes_and_priors_come_from_the_labels_and_agree_between_splits(tmp_path):
    save(tmp_path / "train", "a", labels=("pallet", "pallet"))
    save(tmp_path / "train", "empty", boxes=BOXES[:0], labels=())
    save(tmp_path / "Val", "a", boxes=BOXES * (1, 1, 1, 2, 2, 2, 1), labels=("crate", "Pallet"))
    train, val = both(tmp_path)
    for scenes in (train, val):
        assert (scenes.classes, scenes.scale, scenes.oriented) == (("crate", "pallet"), 1, False)
        np.testing.assert_allclose(scenes.mean_sizes, [(1.2, 1.2, 1.6), (0.9, 0.7, 0.75)])
    assert [scene.labels.tolist() for scene in (*train, *val)] == [[1, 1], [], [0, 1]]
    np.testing.assert_array_equal(train[0].xyz, ROOM)


def test_one_turned_box_makes_both_splits_oriented(tmp_path):
    save(tmp_path / "train")
    save(tmp_path / "val", boxes=BOXES + np.eye(7)[6])
    assert [scenes.oriented for scenes in both(tmp_path)] == [True, True]


@pytest.mark.parametrize("factor", [0.1, 10])
def test_scale_follows_objects_far_from_furnitures_size(tmp_path, factor):
    scenes = open_dataset("custom", save(tmp_path, xyz=ROOM * factor, boxes=BOXES * factor), "val")
    assert scenes.scale == pytest.approx(factor, rel=0.15)
    check_labels(scenes)


def test_a_folder_with_no_split_gets_the_same_one_wherever_it_is(tmp_path):
    for number in range(10):
        save(tmp_path / "here", f"room{number}")
    shutil.copytree(tmp_path / "here", tmp_path / "there" / "train")
    train, val = (scenes.names for scenes in both(tmp_path / "here"))
    assert (len(train), len(val), len({*train, *val})) == (8, 2, 10)
    assert [scenes.names for scenes in both(tmp_path / "there")] == [train, val]


def test_val_alone_is_never_trained_on(tmp_path):
    save(tmp_path / "val")
    assert open_dataset("custom", tmp_path, "val").names == ["room"]
    with pytest.raises(InputError, match="no train scenes"):
        open_dataset("custom", tmp_path, "train")


def test_a_detection_file_with_a_transform_labels_its_scan(tmp_path):
    shift = np.eye(4)
    shift[:3, 3] = (500_000, 5_000_000, 0)
    boxes = BOXES + np.pad(shift[:3, 3], (0, 4))
    save(tmp_path, xyz=ROOM_Y_UP_MM, boxes=boxes, transform=shift @ Y_UP_MM)
    scenes = open_dataset("custom", tmp_path, "val")
    np.testing.assert_allclose(scenes[0].xyz - shift[:3, 3], ROOM, atol=1e-6)
    assert scenes.scale == 1
    check_labels(scenes)


def test_a_scan_is_parsed_once_even_by_workers_and_its_folder_left_alone(tmp_path):
    scenes = open_dataset("custom", save(tmp_path), "val")
    pickle.loads(pickle.dumps(scenes))[0]
    (tmp_path / "room.npy").unlink()
    np.testing.assert_array_equal(scenes[0].xyz, ROOM)
    assert [path.name for path in tmp_path.iterdir()] == ["room.json"]


def test_other_files_are_passed_over_and_unlabelled_scans_named(tmp_path, caplog):
    save(tmp_path, "room.v2 é")
    for name in ("room.v2 é.png", "room.v2 é.txt", "._room.json", "later.ply", "notes.md"):
        (tmp_path / name).write_bytes(b"\0")
    (tmp_path / "camera.json").write_text('{"fx": 500}')
    (scene,) = open_dataset("custom", tmp_path, "val")
    assert (scene.name, len(scene.xyz)) == ("room.v2 é", len(ROOM))
    assert "left out: later.ply" in caplog.text


def test_a_label_file_needs_exactly_one_scan(tmp_path):
    (save(tmp_path) / "room.ply").touch()
    with pytest.raises(InputError, match=r"room\.npy or room\.ply"):
        open_dataset("custom", tmp_path, "val")
    (tmp_path / "room.json").rename(tmp_path / "hall.json")
    with pytest.raises(InputError, match=r"hall\.json has no scan"):
        open_dataset("custom", tmp_path, "val")


@pytest.mark.parametrize(
    ("xyz", "boxes", "cause"),
    [
        (ROOM, BOXES + 10 * np.eye(7)[0], r"2 of 2 .*room box 1 \(crate\) is empty; room box 2"),
        (ROOM, BOXES + 2 * np.eye(7)[1], "2 of 2 .*only at its base"),
        (ROOM, BOXES * (1, 1, 0, 1, 1, 1, 1), "box 2 .pallet. is half under the floor.*its middle"),
        (ROOM, BOXES * 100, "2 of 2 .*empty"),
        (ROOM * 1000, BOXES, "2 of 2 .*empty"),
        (ROOM, BOXES * (1, 1, 1, 100, 100, 100, 1), r"2 of 2 .*\d+ times as large"),
    ],
)
def test_labels_that_miss_their_points_are_listed(tmp_path, xyz, boxes, cause):
    scenes = open_dataset("custom", save(tmp_path, xyz=xyz, boxes=boxes), "val")
    with pytest.raises(InputError, match=cause):
        check_labels(scenes)


def test_one_hidden_object_and_a_rug_pass(tmp_path, caplog):
    boxes = np.vstack([BOXES, (4, 4, 0.5, 1, 1, 1, 0), (1, 4, 0.02, 1, 1, 0.04, 0)])
    check_labels(open_dataset("custom", save(tmp_path, boxes=boxes, labels="abcd"), "val"))
    assert "box 3 (c) has points only at its base" in caplog.text
    assert "box 4" not in caplog.text


def save_misplaced(folder, name, right, wrong):
    boxes = np.array([BOXES[0]] * right + [BOXES[0] + 10 * np.eye(7)[0]] * wrong)
    save(folder, name, boxes=boxes, labels=["crate"] * len(boxes))


@pytest.mark.parametrize(
    ("scans", "stops"),
    [
        ([(6, 1)], False),
        ([(0, 1), (5, 0)], False),  # a view whose only object is hidden
        ([(9, 1)] * 4, False),
        ([(2, 1)] * 4, True),
        ([(1, 3), (40, 0)], True),  # one scan in the wrong frame
    ],
)
def test_a_few_empty_boxes_are_named_and_only_many_stop(tmp_path, caplog, scans, stops):
    for number, counts in enumerate(scans):
        save_misplaced(tmp_path / "val", f"room{number}", *counts)
    scenes, first = open_dataset("custom", tmp_path, "val"), f"room0 box {scans[0][0] + 1} "
    if stops:
        with pytest.raises(InputError, match=first):
            check_labels(scenes)
    else:
        check_labels(scenes)
        assert f"{first}(crate) is empty" in caplog.text


def test_a_view_with_no_floor_has_no_box_under_it(tmp_path, caplog):
    xyz = np.random.default_rng(0).normal((1, 1, 0.6), (0.1, 0.1, 0.08), (2000, 3))
    xyz = np.vstack([xyz, xyz * (1, 1, 0.2) + (0, 1, 1), xyz * (1, 1, 0.2) + (0, 1, 2)])
    save(tmp_path / "val", xyz=xyz, boxes=BOXES[:1], labels=["crate"])
    check_labels(open_dataset("custom", tmp_path, "val"))
    assert "under the floor" not in caplog.text


def test_the_check_covers_every_split_and_says_which_fails(tmp_path):
    save_misplaced(tmp_path / "train", "good", 40, 0)
    save_misplaced(tmp_path / "val", "bad", 0, 2)
    with pytest.raises(InputError, match=r"^In val: 2 of 2 .*bad box 1"):
        check_labels(*both(tmp_path))


@pytest.mark.parametrize(("factor", "warns"), [(1, False), (0.1, True)])
def test_small_objects_cast_no_doubt_on_a_scan_the_size_of_a_room(tmp_path, caplog, factor, warns):
    mug = np.array([(1, 1, 0.85, 0.09, 0.09, 0.11, 0)])
    points = mug[:, :3] + mug[:, 3:6] * (np.random.default_rng(0).random((100, 3)) - 0.5)
    xyz = np.vstack([ROOM, FLOOR + 2.5 * np.eye(3)[2], points])
    save(tmp_path / "val", xyz=xyz * factor, boxes=mug * factor, labels=["mug"])
    check_labels(open_dataset("custom", tmp_path, "val"))
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert ["--unit" in message for message in warnings] == [True] * warns


def test_spellings_of_a_class_are_one_class(tmp_path):
    save(tmp_path / "train", labels=("shower curtain", "shower curtain"))
    save(tmp_path / "val", labels=("showercurtrain", "Shower_Curtain"))
    assert [scenes.classes for scenes in both(tmp_path)] == [("shower curtain",)] * 2


def test_too_many_classes_are_refused_before_any_scan_is_read(tmp_path):
    save(tmp_path, boxes=BOXES[[0] * 501], labels=[f"crate{number}" for number in range(501)])
    (tmp_path / "room.npy").write_bytes(b"")
    with pytest.raises(InputError, match="501 classes, and the limit is 500"):
        open_dataset("custom", tmp_path, "train")


def list_classes(file, classes):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"classes": classes}))


def test_a_box_file_says_which_classes_it_covers_also_once_prepared(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    for name in "abc":
        save(source / "val", name)
    list_classes(source / "val/c.json", [])
    for listed, expected in (["Pallet", "bin"], [1, 0, 1]), (["bin"], [1, 0, 0]):
        list_classes(source / "val/b.json", listed)
        carry_out(custom.plan(PlanOptions(source=source)), copy, 1)
        for folder in (source, copy):
            a, b, c = scenes = open_dataset("custom", folder, "val")
            assert scenes.classes == ("bin", "crate", "pallet")
            assert a.labelled_classes is None and b.labelled_classes.dtype == bool
            assert (b.labelled_classes.tolist(), c.labelled_classes.tolist()) == (expected, [0] * 3)
            assert b.labels.tolist() == [1, 2]


@pytest.mark.parametrize("classes", ["crate", [""], [{"name": "crate"}]])
def test_a_malformed_list_of_classes_is_refused(tmp_path, classes):
    list_classes(save(tmp_path) / "room.json", classes)
    with pytest.raises(InputError, match=r'room\.json: "classes" must be'):
        open_dataset("custom", tmp_path, "val")


@pytest.mark.parametrize("place", [".", "train"])
@pytest.mark.parametrize("dataset", ["custom", "synthetic"])
def test_preparing_never_hides_labelled_scans(tmp_path, place, dataset):
    mine, new = tmp_path / "mine", save(tmp_path / "new", "hall")
    save(mine / place)
    before = sorted(mine.rglob("*"))
    flags = ["--source", new] if dataset == "custom" else []
    with pytest.raises(SystemExit, match="mine has labelled scans"):
        call("prepare", "--dataset", dataset, "--data_dir", mine, *flags)
    assert sorted(mine.rglob("*")) == before


def test_preparing_never_hides_a_copy_of_other_scans(tmp_path, caplog):
    copy = tmp_path / "copy"
    old, new = (PlanOptions(source=save(tmp_path / name, name)) for name in ("old", "new"))
    carry_out(custom.plan(old), copy, 1)
    with pytest.raises(InputError, match="prepared from other scans"):
        carry_out(custom.plan(new), copy, 1)
    assert open_dataset("custom", save(copy, "added"), "train").names == ["old"]
    assert "the labelled scans in it are left out" in caplog.text


@pytest.mark.slow
def test_the_next_run_clears_the_parsed_scans_of_a_killed_one_alone(tmp_path, monkeypatch):
    temporary, data = tmp_path / "tmp", save(tmp_path / "data")
    (temporary / "votelab-scans-of-mine").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    code = (
        "import sys, time; from pathlib import Path; from votelab.engine.datasets import *; "
        "open_scenes(SOURCES['custom'], DataOptions(data_dir=Path(sys.argv[1])), 'val')[0]; "
        "print('read'); time.sleep(600)"
    )
    with spawn("-c", code, data) as other:
        try:
            assert "read\n" in other.stdout
            (parsed,) = temporary.rglob("*.safetensors")
            open_dataset("custom", data, "val")
            assert parsed.exists()
        finally:
            other.kill()
    open_dataset("custom", data, "val")
    assert not parsed.parents[2].exists()
    assert (temporary / "votelab-scans-of-mine").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Glyph")
def test_names_in_any_script_or_encoding_are_prepared_and_trained_on(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    try:
        source = save(tmp_path / name, name, labels=("椅子", "桌子"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    data = ["--dataset", "custom", "--data_dir", source / "copy"]
    call("prepare", *data, "--source", source, "--dump_dir", tmp_path, "--workers", 1)
    assert (tmp_path / "val" / f"{name}.labels.png").exists()
    scenes = open_dataset("custom", source / "copy", "val")
    assert (scenes.names, scenes.classes) == ([name], ("桌子", "椅子"))
    call("train", *data, *TINY, "--max_epoch", 1, "--log_dir", tmp_path / "log")
    assert len(history(tmp_path / "log")) == 1


def test_the_check_counts_classes_and_warns_of_an_absent_one(tmp_path, caplog):
    save(tmp_path / "train", labels=("crate", "crate"))
    save(tmp_path / "val")
    caplog.set_level("INFO", "votelab")
    check_labels(open_dataset("custom", tmp_path, "train"))
    assert ["crate", "2,"] in [message.split()[:2] for message in caplog.messages]
    assert "no objects of class pallet" in caplog.text


def test_real_rooms_pass_the_check(samples, caplog):
    scenes = open_dataset("custom", samples / "labelled", "val")
    check_labels(scenes)
    assert (sum(len(scene.boxes) for scene in scenes), scenes.scale) == (48, 1)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.slow
def test_real_views_pass_the_check_with_their_hidden_objects_named(samples, caplog):
    check_labels(open_dataset("custom", samples / "frames", "val"))
    assert caplog.text.count("is empty") == 1 and "under the floor" not in caplog.text


@pytest.mark.slow
def test_labels_are_drawn_even_when_they_fail(tmp_path):
    save(tmp_path / "data" / "val", boxes=BOXES + 10 * np.eye(7)[0])
    with pytest.raises(InputError, match="In val: 2 of 2 boxes miss"):
        prepare(PrepareOptions(dataset="custom", data_dir=tmp_path / "data", dump_dir=tmp_path))
    assert (tmp_path / "val" / "room.labels.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_labelclouds_labels_in_another_frame_are_converted_with_their_scans(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    for folder in ("pointclouds", "labels"):
        (source / folder).mkdir(parents=True)
    np.save(source / "pointclouds" / "room.npy", ROOM_Y_UP_MM)
    (source / "labels" / "_classes.json").write_text('{"format": "centroid_abs"}')
    scan = ScanOptions(up="y", unit="mm")
    for degrees in (10, 30):  # the second is a correction, which the copy must follow
        pallet = {
            "name": "pallet",
            "centroid": {"x": 3000, "y": 350, "z": -2000},
            "dimensions": {"length": 1200, "width": 700, "height": 800},
            "rotations": {"x": 0, "y": degrees, "z": 0},
        }
        (source / "labels" / "room.json").write_text(json.dumps({"objects": [pallet]}))
        options = {"source": source, "data_dir": copy, "dump_dir": tmp_path, "workers": 1}
        prepare(PrepareOptions(dataset="custom", scan=scan, **options))
        (scene,) = open_dataset("custom", copy, "train")
        np.testing.assert_allclose(scene.boxes, [(*BOXES[1, :6], np.radians(degrees))])
        np.testing.assert_allclose(scene.xyz, ROOM, atol=1e-9)
