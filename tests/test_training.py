"""A run is never lost, and says what is wrong with it."""

import errno
import json
import os
import shutil
import signal
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import batch_of, configured, network_of
from commands import ROOT, TINY, call, checkpoint, finish, history, rooms_with, spawn, write_rooms
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from votelab import synthetic
from votelab.engine.training import folder as run_folder
from votelab.engine.training.optimizers import batch_size, learning_rate, norm_momentum
from votelab.engine.training.progress import plan_epoch
from votelab.engine.training.step import Step

RUN = [*TINY, "--relation", "arm3d", "--max_epoch", 3]

# Runs train.py, and kills it at the nth call of a function; a file being written is cut in half.
KILLED = """
import os, pkgutil, signal, sys
from votelab import train
owner, name, calls = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
original = getattr(owner, name)
def counted(*arguments, **settings):
    global calls
    calls -= 1
    if not calls:
        if name == "fsync":
            os.ftruncate(arguments[0], os.fstat(arguments[0]).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments, **settings)
setattr(owner, name, counted)
train.main()
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    finish(spawn(ROOT / "train.py", *RUN, "--log_dir", folder))
    return folder


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    call("train", *TINY, "--max_epoch", 2, "--log_dir", folder)
    return folder


@pytest.fixture
def run(short_run, tmp_path):
    return shutil.copytree(short_run, tmp_path / "my log")


def assert_same_run(folder, unbroken):
    for name in ("model.safetensors", "best.safetensors"):
        assert (folder / name).read_bytes() == (unbroken / name).read_bytes()
    ours, theirs = ([line | {"seconds": 0} for line in history(f)] for f in (folder, unbroken))
    assert ours == theirs
    events = EventAccumulator(str(folder)).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [0, 1, 2]


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_like_an_unbroken_one(unbroken, tmp_path):
    flags, training = [*RUN, "--log_dir", tmp_path, "--save_every", 0], "votelab.engine.training"
    for where in (
        (f"{training}.step:Step", "__call__", 2),  # within an epoch
        ("os", "fsync", 2),  # while writing a checkpoint
        (f"{training}.loop:Run", "_validate", 1),
        (f"{training}.folder:RunFolder", "_promote", 2),  # between writing one and naming it
        (f"{training}.folder:RunFolder", "save", 3),  # after logging an epoch, before saving it
        (f"{training}.folder:RunFolder", "publish", 2),  # before the last weights are written
    ):
        finish(spawn("-c", KILLED, *where, *flags), -signal.SIGKILL)
    assert "Resuming" in finish(spawn(ROOT / "train.py", *flags))
    assert_same_run(tmp_path, unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run(unbroken, tmp_path, number):
    flags = [ROOT / "train.py", *RUN, "--log_dir", tmp_path]
    process = spawn(*flags, "--workers", 1, start_new_session=True)
    next(line for line in process.stdout if line.startswith("epoch 1/"))
    os.killpg(process.pid, number)
    output = finish(process, 130)
    assert "Stopped and saved" in output and "Traceback" not in output
    assert checkpoint(tmp_path)["training"]["progress"]["step"] > 0
    finish(spawn(*flags))
    assert_same_run(tmp_path, unbroken)


@pytest.mark.slow
def test_the_folder_shows_the_run(unbroken):
    tags = EventAccumulator(str(unbroken)).Reload().Tags()
    wanted = {"train/vote", "train/spatial_relation", "train/semantic_accuracy", "val/mAP@0.25"}
    assert wanted <= set(tags["scalars"]) and any(t.startswith("AP@0.25/") for t in tags["scalars"])
    assert tags["images"] == ["validation scene"]
    record = json.loads((unbroken / "run.json").read_text())
    assert record["flags"]["seed"] == 0 and record["versions"]["torch"] == torch.__version__
    assert [(line["epoch"], line["scenes"]) for line in history(unbroken)] == [
        (0, 4),
        (1, 4),
        (2, 4),
    ]


def test_changed_settings_are_refused_and_more_epochs_are_not(run):
    before = (run / "checkpoint.tar").read_bytes()
    with pytest.raises(SystemExit, match="seed was 0, now 1; relation was none, now 3drm"):
        call("train", *TINY, "--log_dir", run, "--seed", 1, "--relation", "3drm")
    with pytest.raises(SystemExit, match="past --max_epoch 1"):
        call("train", *TINY, "--log_dir", run, "--max_epoch", 1)
    assert (run / "checkpoint.tar").read_bytes() == before
    call("train", *TINY, "--log_dir", run, "--max_epoch", 3, "--workers", 1)
    assert [line["epoch"] for line in history(run)] == [0, 1, 2]


def test_two_runs_cannot_share_a_folder(run, monkeypatch):
    monkeypatch.setattr(run_folder, "LOCK_WAIT", 0)
    with closing(run_folder.RunFolder(run)), pytest.raises(SystemExit, match="Another run"):
        call("train", *TINY, "--log_dir", run, "--overwrite")
    assert len(history(run)) == 2


def test_a_truncated_checkpoint_costs_only_the_work_since_the_one_before(run):
    weights = (run / "model.safetensors").read_bytes()
    os.truncate(run / "checkpoint.tar", 1000)
    call("train", *TINY, "--log_dir", run, "--max_epoch", 2)
    assert (run / "model.safetensors").read_bytes() == weights
    assert checkpoint(run)["training"]["progress"]["epoch"] == 2


def test_a_full_disk_leaves_the_last_checkpoint(run, monkeypatch):
    before, fsync = (run / "checkpoint.tar").read_bytes(), os.fsync

    def fail_for_checkpoints(file):
        if any(run.glob("checkpoint*.partial")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    monkeypatch.setattr(os, "fsync", fail_for_checkpoints)
    with pytest.raises(SystemExit, match="No space left"):
        call("train", *TINY, "--log_dir", run, "--max_epoch", 3)
    assert (run / "checkpoint.tar").read_bytes() == before and not list(run.glob("*.partial"))


def test_overwrite_removes_only_the_runs_own_files(run):
    bystanders = [run / "notes.txt", run.parent / "my", run.parent / "log"]
    for file in bystanders:
        file.write_text("keep")
    with pytest.raises(SystemExit, match="would delete"):
        call("train", "--log_dir", run, "--overwrite", "--init_from", run / "model.safetensors")
    with pytest.raises(SystemExit, match="is unknown"):
        call("train", "--log_dir", run, "--overwrite", "--attention", "mistyped")
    with pytest.raises(SystemExit, match="needs one process on a CUDA device"):
        call("train", *TINY, "--log_dir", run, "--overwrite", "--capture")
    assert len(history(run)) == 2
    call("train", *TINY, "--log_dir", run, "--overwrite", "--max_epoch", 1, "--seed", 1)
    assert len(history(run)) == 1 and all(file.read_text() == "keep" for file in bystanders)


@pytest.mark.parametrize("recipe", ["paper", "modern"])
def test_a_step_that_is_not_finite_changes_nothing(recipe):
    config = configured(f"--recipe {recipe} --num_point 16384")
    good = batch_of(config, [0])
    bad = good._replace(points=good.points.index_fill(1, torch.tensor([0]), torch.nan))

    def state_after(*batches):
        step = Step(network_of(config), config)
        assert [step([batch], 0.01)["skipped"] for batch in batches] == [b is bad for b in batches]
        return step.network.state_dict()

    torch.testing.assert_close(
        state_after(good, bad, good), state_after(good, good), atol=0, rtol=0
    )


def test_a_skipped_step_names_its_scenes(tmp_path, monkeypatch, capsys):
    simulate = synthetic.simulate_room

    def spoilt(seed, capture=0):
        room = simulate(seed, capture)
        room.boxes[:] *= np.nan if seed == 4 else 1
        return room

    monkeypatch.setattr(synthetic, "simulate_room", spoilt)
    call("train", *TINY, "--max_epoch", 1, "--batch_size", 1, "--log_dir", tmp_path)
    assert "not finite: room_0000004\n" in capsys.readouterr().out
    assert history(tmp_path)[0]["skipped"] == 1


def test_an_epoch_without_positive_proposals_gets_a_warning(tmp_path, monkeypatch, capsys):
    simulate = synthetic.simulate_room

    def shifted(seed, capture=0):
        room = simulate(seed, capture)
        room.boxes[:, 0] += 100
        return replace(room, instances=None)

    monkeypatch.setattr(synthetic, "simulate_room", shifted)
    call("train", *TINY, "--max_epoch", 1, "--log_dir", tmp_path)
    assert "another frame or unit" in capsys.readouterr().out


def test_running_out_of_memory_names_the_flags(tmp_path, monkeypatch):
    monkeypatch.setattr(Step, "__call__", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match=r"Out of memory.*--batch_size.*--accumulate"):
        call("train", *TINY, "--log_dir", tmp_path)


def test_labels_far_from_their_points_stop_before_the_first_step(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1))
    (scan,) = (tmp_path / "data/train").glob("*.npy")
    np.save(scan, np.load(scan) + np.array([10, 10, 0]))
    with pytest.raises(SystemExit, match=r"miss their points.*is empty"):
        call("train", *data, "--log_dir", tmp_path / "log")
    assert not (tmp_path / "log/checkpoint.tar").exists()


def test_the_first_step_replaces_the_norms_initial_statistics(tmp_path):
    def variances(momentum):
        flags = ["--max_epoch", 1, "--batch_size", 4, "--bn_momentum", momentum]
        call("train", *TINY, *flags, "--log_dir", tmp_path / str(momentum))
        weights = checkpoint(tmp_path / str(momentum))["weights"]
        return torch.cat([values for name, values in weights.items() if "running_var" in name])

    assert torch.equal(variances(0.05), variances(1))


@pytest.mark.parametrize(
    ("flag", "way_out"), [("--train_scenes", "Start fewer processes"), ("--batch_size", "raise it")]
)
def test_too_little_to_share_among_processes_is_refused(tmp_path, monkeypatch, flag, way_out):
    monkeypatch.setattr("votelab.engine.processes.count", lambda: 2)
    monkeypatch.setattr("votelab.engine.processes.gather", lambda item: [item] * 2)
    with pytest.raises(SystemExit, match=way_out):
        call("train", *TINY, flag, 1, "--log_dir", tmp_path)


def test_the_published_schedules():
    schedule = configured("--dataset scannet --relation arm3d").schedule
    rates = [learning_rate(schedule, epoch) for epoch in (0, 79.9, 80, 120, 179.9)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5, 1e-6])
    assert [norm_momentum(schedule, epoch) for epoch in (19, 20, 180)] == [0.5, 0.25, 0.001]
    assert [batch_size(schedule, epoch) for epoch in (0, 79, 80)] == [4, 4, 8]


@pytest.mark.parametrize(("scenes", "sizes"), [(8, [4, 4]), (9, [4, 5]), (10, [4, 4, 2]), (3, [3])])
def test_an_epoch_has_every_scene_once_and_one_for_each_process_in_every_step(scenes, sizes):
    plan = plan_epoch(scenes, batch_size=4, least=2, seed=0, epoch=0)
    assert list(map(len, plan)) == sizes and sorted(np.concatenate(plan)) == list(range(scenes))
