"""What release 0.1.0 computed and stored, recorded with its own code.

0.1.0.tar.xz has a box file, a prepared folder, and two runs on it that were stopped in
their second epoch. 0.1.0-s3dis.tar.xz has a run on two simulated rooms in the layout of S3DIS.
The tensors repeat a few values, which keeps the archives small.
"""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from building import configured, loss_terms, open_dataset
from commands import ROOT, call, history
from manual import among_outside_modules
from recorded import arrays, assert_near, under

from votelab.engine import Detector, recipes
from votelab.engine.checkpoints import read_checkpoint, restore
from votelab.engine.training import parse_flags
from votelab.engine.training.optimizers import Muon
from votelab.engine.training.resuming import MAY_CHANGE, run_flags
from votelab.engine.training.step import Step
from votelab.scenes.batches import Batch
from votelab.scenes.labels.box_file import read_box_file
from votelab.scenes.point_boxes import boxes_around_points
from votelab.utils.settings import flags_of
from votelab.utils.targets import Targets

RELEASED = ROOT / "tests/released"
BUNDLED = dict(np.load(RELEASED / "bundled.npz"))


@pytest.fixture(scope="module")
def batch():
    rooms = arrays("rooms_sunrgbd.npz")
    points, boxes, labels = (torch.tensor(rooms[k]) for k in ("point_clouds", "boxes", "classes"))
    point_boxes = [
        boxes_around_points(xyz[:, :3].numpy(), own[known >= 0].numpy())
        for xyz, own, known in zip(points, boxes, labels, strict=True)
    ]
    point_boxes, labelled = torch.tensor(np.stack(point_boxes)), torch.ones(2, 20, dtype=torch.bool)
    targets = Targets(boxes, labels.long(), point_boxes, boxes[..., :3], labelled, None)
    return Batch(points, torch.tensor([1, 2]), targets)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASED / "0.1.0.tar.xz") as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(archive, tmp_path / "stored"))
    return tmp_path / "stored"


@torch.no_grad()
def test_the_bundled_network_gives_its_recorded_outputs_and_losses(batch):
    network = restore(read_checkpoint(RELEASED / "bundled.safetensors"))
    output = network(batch.points)
    for name in "boxes", "objectness_logits", "class_logits":
        assert_near(getattr(output.proposals, name), BUNDLED[name], 1e-3, name)
    terms = {name: term.item() for name, term in loss_terms(network, output, batch.targets).items()}
    assert terms == pytest.approx(
        {k: float(x) for k, x in under(BUNDLED, "terms/").items()}, rel=1e-4
    )


def follows_the_recorded_curve(batch):
    """Rounding decides which votes are sampled, so a change of 1e-6 in the weights moves the first
    four losses by up to 0.1% and the later ones by up to 6%.
    """
    torch.manual_seed(0)
    network = read_checkpoint(RELEASED / "bundled.safetensors").card.build()
    step = Step(network, configured("--precision fp32"))
    step.start_epoch(0.05)
    errors = abs(np.array([step([batch], 0.003)["loss"] for _ in range(20)]) / BUNDLED["curve"] - 1)
    return errors[:4].max() < 0.01 and errors.max() < 0.12


def test_twenty_steps_follow_the_recorded_loss_curve(batch):
    assert follows_the_recorded_curve(batch)


def test_they_do_not_if_muon_does_nothing(batch, monkeypatch):
    monkeypatch.setattr(Muon, "step", lambda self: None)
    assert not follows_the_recorded_curve(batch)


@pytest.mark.parametrize("run", ["modern", "paper"])
@torch.no_grad()
def test_stored_weights_give_the_outputs_that_they_gave(archive, batch, run):
    xyz, height = batch.points[:1, :3000].split([3, 1], dim=-1)
    points = torch.cat([xyz, (7 * xyz).sin() / 2, height], dim=-1) if run == "modern" else xyz
    proposals = Detector.load(archive / run / "model.safetensors").model(points).proposals
    expected = np.load(archive / "outputs.npz")[run]
    np.testing.assert_allclose(
        torch.cat(proposals[:3], dim=-1)[0, :32], expected, rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("run", ["modern", pytest.param("paper", marks=pytest.mark.slow)])
def test_a_stopped_run_resumes_with_its_own_settings(stored, monkeypatch, run):
    before = read_checkpoint(stored / run / "checkpoint.tar")
    schedule = replace(recipes.MODERN_SCHEDULE, learning_rate=0.5, optimizer="adam")
    monkeypatch.setattr(recipes, "MODERN_SCHEDULE", schedule)
    monkeypatch.setitem(recipes.MODERN_NETWORK, "level_widths", (32, 32, 32, 32))
    command = json.loads((stored / run / "run.json").read_text())["command"]
    call("train", *command[1:], "--max_epoch", 2)

    after = read_checkpoint(stored / run / "checkpoint.tar")
    assert after.card == before.card and [line["scenes"] for line in history(stored / run)] == [
        2,
        2,
    ]
    kept = {flag: after.training["settings"][flag] for flag in before.training["settings"]}
    assert kept == before.training["settings"] | {"max_epoch": 2}
    # Three steps were taken before it stopped, and the optimiser counts on from them.
    assert after.training["optimizers"][-1]["state"][0]["step"] == 4


@pytest.mark.parametrize("run", ["modern", "paper"])
def test_a_stored_run_owes_no_setting_to_todays_defaults(stored, run):
    card, _, training = read_checkpoint(stored / run / "checkpoint.tar")
    today = run_flags(parse_flags(["--config", f"{run}/run.json"]))
    # Its number of epochs overrules the first two, and all weights get today's floor.
    free = {"scene_budget", "min_epochs", "floor", *MAY_CHANGE}
    assert today.keys() - training["settings"].keys() - card.model.keys() - free == set()


@pytest.mark.parametrize(("run", "epochs"), [("modern", 2000), ("paper", 250)])
def test_a_stored_record_configures_a_new_run(stored, run, epochs):
    config = parse_flags(["--config", f"{run}/run.json", "--seed", "3"])
    card = read_checkpoint(stored / run / "checkpoint.tar").card
    assert (flags_of(config.model), config.inputs) == (card.model, card.inputs)
    assert (config.seed, config.schedule.max_epoch, str(config.run.log_dir)) == (3, epochs, "log")


def test_a_prepared_folder_and_a_box_file_open_whole(archive):
    scenes = open_dataset("custom", archive / "prepared", "train")
    assert [(len(s.xyz), len(s.colors)) for s in map(scenes.read, scenes.names)] == [
        (1200, 1200)
    ] * 2
    assert sum(len(scenes[index].boxes) for index in range(2)) == 23 and len(scenes.classes) == 10

    written = json.loads((archive / "detections.json").read_text())
    found = read_box_file(archive / "detections.json")
    assert found.transform.tolist() == written["transform"] and len(found) == 15
    for box, label, score, entry in zip(
        found.boxes.tolist(), found.labels, found.scores, written["boxes"], strict=True
    ):
        assert box == [*entry["center"], *entry["size"], entry["yaw"]]
        assert (label, score) == (entry["label"], entry["score"])


def test_a_run_stored_as_custom_on_s3dis_resumes_as_s3dis(tmp_path, monkeypatch):
    with tarfile.open(RELEASED / "0.1.0-s3dis.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    command = json.loads((tmp_path / "log/run.json").read_text())["command"][1:]
    with pytest.raises(SystemExit, match="Give --dataset s3dis"):
        call("train", *command)
    call("train", *command, "--dataset", "s3dis", "--max_epoch", 2)
    assert len(history(tmp_path / "log")) == 2
    assert read_checkpoint("log/model.safetensors").card.dataset == "s3dis"


@pytest.mark.parametrize("line", (RELEASED / "manual.txt").read_text().splitlines()[1:])
def test_every_command_and_import_of_its_manual_is_still_taken(line, tmp_path, monkeypatch):
    """Each command is run up to where its work would begin."""
    if line.startswith("from "):
        exec(line, {})
        return
    script, flags = re.search(r"(\w+)\.py(.*)", line).groups()
    work = {"eval": "eval.evaluate", "reproduce": "engine.tables.command.result_of"}
    begin = mock.Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr(f"votelab.{work.get(script, f'{script}.{script}')}", begin)
    if line.startswith("torchrun"):
        monkeypatch.setenv("WORLD_SIZE", "2")
    with among_outside_modules(tmp_path), pytest.raises(SystemExit, match=r"^130$"):
        call(script, *flags.split())
    assert begin.called
