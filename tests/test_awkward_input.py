"""Names, frames and sizes that the commands must carry through to their results."""

import json
import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from building import numbered
from commands import TINY, call, metrics, rooms_with, write_rooms

from votelab.engine import Detector
from votelab.scenes.labels.box_file import read_box_file
from votelab.utils.boxes import corners
from votelab.utils.metrics import compare, pairwise_iou


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_that_is_not_utf8_and_a_cjk_class_pass_through_every_command(capsys):
    name = os.fsdecode(b"caf\xe9")
    data = write_rooms(Path(name), rooms_with("chair", 1), rename={"chair": "椅子"})
    for file in list(Path(name).glob("*/*")):
        file.rename(file.with_stem(name))
    run = Path(f"{name} log")
    call("train", *data, *TINY, "--max_epoch", 1, "--log_dir", run)
    weights = ["--checkpoint_path", run / "model.safetensors", "--dump_dir", run]
    call("eval", *data, *weights, "--save_predictions")
    call("eval", *data, "--predictions", run / "predictions", "--dump_dir", run)
    call("demo", f"{name}/val", *weights, "--labels", f"{name}/val", "--conf_thresh", 0)
    assert "椅子" in metrics(run)["0.25"]["classes"]
    assert set(read_box_file(run / f"{name}.json").labels) == {"椅子"}
    said = capsys.readouterr()
    assert "椅子" in said.out and "Traceback" not in said.err


@pytest.mark.slow
def test_saved_predictions_lead_back_to_a_scan_with_y_up(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1, least=4), splits=["val"])
    (scan,) = tmp_path.glob("data/val/*.npy")
    to_file, transform = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0.0]]), np.eye(4)
    transform[:3, :3] = to_file
    np.save(scan, np.load(scan) @ to_file)
    labels = scan.with_suffix(".json")
    labels.write_text(
        json.dumps(json.loads(labels.read_text()) | {"transform": transform.tolist()})
    )

    call("eval", *data, "--save_predictions", "--dump_dir", ".")
    file, scores = tmp_path / "predictions" / labels.name, metrics(tmp_path)["0.25"]
    saved = json.loads(file.read_text())
    np.testing.assert_allclose(saved["transform"], transform)
    expected = corners(torch.tensor(read_box_file(file).boxes)).numpy() @ to_file
    np.testing.assert_allclose([box["corners"] for box in saved["boxes"]], expected, atol=1e-4)
    call("eval", *data, "--predictions", "predictions", "--dump_dir", ".")
    assert metrics(tmp_path)["0.25"] == scores and scores["mAP"] > 0.3


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_scan_too_large_for_memory_does_not_stop_the_rest(
    tmp_path, monkeypatch, capsys, allocate
):
    write_rooms(tmp_path, [1, 3], splits=["scans"])
    read = Detector.read

    def read_or_exhaust(detector, path, *options):
        return allocate(2**58) if path.stem == "room1" else read(detector, path, *options)

    monkeypatch.setattr(Detector, "read", read_or_exhaust)
    with pytest.raises(SystemExit, match="1 of 2 scans"):
        call("demo", "scans")
    assert "room1.npy is too large" in capsys.readouterr().out
    assert (tmp_path / "demo_results/room3.json").exists()


def per_class_scene(rng, boxes, objects, classes):
    """Each of the boxes is a detection of every class."""
    places = rng.uniform([0, 0, 0, 0.5, 0.5, 0.5, 0], [6, 6, 1, 1, 1, 1, 3], (boxes + objects, 7))
    labels = np.tile(np.arange(classes), boxes)
    found = numbered(places[:boxes].repeat(classes, axis=0), labels, rng.random(len(labels)))
    return found, numbered(places[boxes:], rng.integers(classes, size=objects))


@pytest.mark.parametrize("seed", range(5))
def test_a_comparison_agrees_with_the_table_of_every_detection_and_object(seed):
    found, truth = per_class_scene(np.random.default_rng(seed), 30, 40, 1 + 6 * seed)
    iou, same = pairwise_iou(found.boxes, truth.boxes), found.class_ids[:, None] == truth.class_ids
    result = compare(found, truth)
    np.testing.assert_allclose(result.iou, (iou * same).max(axis=1))
    np.testing.assert_allclose(result.other_iou, (iou * ~same).max(axis=1), rtol=1e-6)
    overlaps = result.iou > 0
    assert overlaps.any()
    np.testing.assert_array_equal(result.nearest[overlaps], (iou * same).argmax(axis=1)[overlaps])


def test_a_thousand_classes_need_no_table_of_every_detection_and_object():
    found, truth = per_class_scene(np.random.default_rng(0), 50, 1000, 1000)
    tracemalloc.start()
    compare(found, truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * found.boxes.nbytes  # such a table is 143 times as large as the boxes
