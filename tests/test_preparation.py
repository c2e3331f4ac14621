import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from building import open_dataset
from safetensors.numpy import save_file

from votelab import prepare as script
from votelab import synthetic
from votelab.engine.preparation import PrepareOptions, prepare
from votelab.scenes.preparation import Job, Plan, carry_out
from votelab.scenes.prepared import Index, scene_path
from votelab.scenes.scene import Scene
from votelab.utils.errors import InputError

INDEX = Index(dataset="synthetic", classes=["crate"], mean_sizes=[[1, 1, 1]], oriented=True)


def room(height):
    if isinstance(height, BaseException):
        raise height
    xyz = np.full((4, 3), height, np.float32)
    return {None: Scene(name="", xyz=xyz, boxes=np.ones((1, 7)), labels=np.zeros(1, np.int64))}


def plan(**heights):
    jobs = [Job("train", name, partial(room, z), str(z)) for name, z in heights.items()]
    return Plan(INDEX, jobs)


def heights(folder):
    return {scene.name: scene.xyz[0, 2] for scene in open_dataset("synthetic", folder, "train")}


@pytest.mark.parametrize("workers", [1, 2])
def test_one_failure_does_not_stop_the_others(tmp_path, caplog, workers):
    with pytest.raises(InputError, match=r"1 of 3 scenes failed.*: b\."):
        carry_out(plan(a=1, b=KeyError("depth"), c=3), tmp_path, workers)
    assert "b: KeyError: 'depth'" in caplog.text
    assert heights(tmp_path) == {"a": 1, "c": 3}


def test_an_interrupted_run_cannot_be_trained_on_and_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        carry_out(plan(a=1, b=KeyboardInterrupt()), tmp_path, 1)
    with pytest.raises(InputError, match=r"run prepare\.py"):
        heights(tmp_path)
    before = scene_path(tmp_path, "train", "a").stat().st_ino
    carry_out(plan(a=1, b=2), tmp_path, 1)
    assert scene_path(tmp_path, "train", "a").stat().st_ino == before
    assert heights(tmp_path) == {"a": 1, "b": 2}


def test_changed_and_damaged_scenes_are_made_again(tmp_path):
    carry_out(plan(a=1, b=2, c=3), tmp_path, 1)
    damaged = scene_path(tmp_path, "train", "b")
    damaged.write_bytes(damaged.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"b\.safetensors is missing or damaged"):
        heights(tmp_path)
    carry_out(plan(a=5, b=2), tmp_path, 1)
    assert heights(tmp_path) == {"a": 5, "b": 2}


def test_a_dead_worker_ends_the_run_with_a_message(tmp_path):
    jobs = [Job("train", name, partial(os._exit, 1), "") for name in "ab"]
    with pytest.raises(InputError, match="fewer --workers"):
        carry_out(Plan(INDEX, jobs), tmp_path, 2)


def test_another_data_set_is_neither_overwritten_nor_opened(tmp_path):
    carry_out(plan(a=1), tmp_path, 1)
    with pytest.raises(InputError, match="holds synthetic data"):
        carry_out(replace(plan(a=2), index=replace(INDEX, dataset="scannet")), tmp_path, 1)
    with pytest.raises(InputError, match="no prepared scannet"):
        open_dataset("scannet", tmp_path, "train")
    assert heights(tmp_path) == {"a": 1}


def test_a_scene_stored_by_the_first_release_opens_and_is_made_again(tmp_path):
    carry_out(plan(a=1), tmp_path, 1)
    path = scene_path(tmp_path, "train", "a")
    arrays = {"xyz": np.full((4, 3), 7.0), "boxes": np.ones((1, 7)), "labels": np.zeros(1, int)}
    save_file(arrays, path, {"format_version": "1", "stamp": "1"})
    (scene,) = open_dataset("synthetic", tmp_path, "train")
    assert (scene.xyz[0, 2], scene.transform, scene.labelled_classes) == (7, None, None)
    assert (scene.facing, scene.ignored) == (None, None)
    carry_out(plan(a=1), tmp_path, 1)
    assert heights(tmp_path) == {"a": 1}


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "votelab.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        heights(tmp_path)


@pytest.mark.slow
def test_stored_rooms_are_the_simulated_ones(tmp_path):
    prepare(PrepareOptions(dataset="synthetic", data_dir=tmp_path, train_scenes=2, val_scenes=1))
    stored, simulated = open_dataset("synthetic", tmp_path, "val"), synthetic.open_split("val", 1)
    assert (stored.classes, list(stored.names)) == (simulated.classes, list(simulated.names))
    ours, theirs = stored[0], simulated[0]
    for field in ("xyz", "boxes", "labels", "instances", "facing", "ignored"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
    assert len(open_dataset("synthetic", tmp_path, "train")) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dataset scannet", "needs --source"),
        ("--dataset scannet --source nowhere", "nowhere is not a folder"),
        ("--dataset scannet --source .", "no scan folders"),
        ("--dataset sunrgbd --source .", "neither SUNRGBD.zip"),
        ("--dataset sunrgbd --source . --data_dir .", "never written to"),
        ("--dataset sunrgbd --source . --val_scenes 3", "synthetic alone"),
        ("--dataset synthetic --source .", "no use for --source"),
        ("--dataset scannet --source . --up y", "no use for a scan's flag.*custom alone"),
        ("--dataset scannet --source . --dump_dir out", "draws no pictures"),
        ("--dataset s3dis --source .", "read as it is"),
        ("--dataset custom --data_dir . --workers 2", "--source SCANS"),
        ("--dataset synthetic --workers 0", "--workers is 0"),
        ("--dataset custom --data_dir . --unit mm", "--source SCANS"),
        ("--dataset custom --data_dir .", "no labelled objects"),
    ],
)
def test_a_mistaken_command_fails_in_one_line(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["prepare.py", *flags.split()])
    with pytest.raises(SystemExit, match=f"^error: .*{cause}.*$"):
        script.main()
    assert not any(Path().iterdir())


def test_workers_keep_to_a_containers_share_of_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr("votelab.engine.devices.CPU_QUOTA", tmp_path / "cpu.max")
    (tmp_path / "cpu.max").write_text("300000 100000\n")
    with mock.patch("votelab.engine.preparation.carry_out") as carried_out:
        prepare(PrepareOptions(dataset="synthetic", data_dir=tmp_path / "rooms"))
    assert carried_out.call_args.args[-1] == 3
