"""Two CPU processes under torchrun, against one."""

import numpy as np
import pytest
import torch
from commands import call, checkpoint, history, metrics, on_two_processes, rooms_with, write_rooms
from recorded import TOLERANCE

pytestmark = pytest.mark.slow

CPU = ["--device", "cpu", "--precision", "fp32"]


def test_synchronised_processes_have_one_processs_gradients(tmp_path):
    """Three scenes make uneven shares. After one step, Adam's mean is a tenth of the gradient."""
    flags = "--recipe paper --relation arm3d --cluster_sampling seed_fps --num_point 8000"
    flags += " --train_scenes 3 --val_scenes 1 --batch_size 3 --max_epoch 1"
    call("train", *CPU, *flags.split(), "--log_dir", tmp_path / "one")
    output = on_two_processes(
        "train", *CPU, *flags.split(), "--sync_norm", "--log_dir", tmp_path / "two"
    )
    assert output.count("epoch 1/1") == 1

    tolerance, (one, two) = (
        TOLERANCE["train"],
        (checkpoint(tmp_path / name) for name in ("one", "two")),
    )
    ours, theirs = (
        [state["exp_avg"] for state in run["training"]["optimizers"][0]["state"].values()]
        for run in (two, one)
    )
    floor = 1e-4 * torch.stack([gradient.norm() for gradient in theirs]).norm()
    errors = [(a - b).norm() / (b.norm() + floor) for a, b in zip(ours, theirs, strict=True)]
    assert max(errors) < tolerance["grad_norm_relative"]
    assert np.median(errors) < tolerance["grad_norm_median_relative"]
    for name in (name for name in one["weights"] if "running" in name):
        torch.testing.assert_close(
            two["weights"][name], one["weights"][name], atol=tolerance["bn"], rtol=0
        )
    losses = [history(tmp_path / name)[0]["loss"] for name in ("one", "two")]
    assert losses[1] == pytest.approx(losses[0], rel=tolerance["loss_relative"])


def test_five_scenes_score_exactly_as_on_one_process(tmp_path):
    flags = [*CPU, "--val_scenes", 5, "--batch_size", 1]
    call("eval", *flags, "--dump_dir", tmp_path / "one")
    on_two_processes("eval", *flags, "--dump_dir", tmp_path / "two")
    assert metrics(tmp_path / "two") == metrics(tmp_path / "one")
    assert metrics(tmp_path / "one")["0.25"]["mAP"] > 0.2


def test_a_process_with_only_empty_scenes_trains(tmp_path):
    seeds = rooms_with("chair", 2)
    data = write_rooms(tmp_path / "data", seeds, empty=seeds[:1])
    flags = ["--relation", "arm3d", "--batch_size", 2, "--max_epoch", 2, "--log_dir", tmp_path]
    on_two_processes("train", *CPU, *data, *flags)
    assert [(line["scenes"], line["skipped"]) for line in history(tmp_path)] == [(2, 0), (2, 0)]
