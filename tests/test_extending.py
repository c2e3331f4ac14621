"""The manual's outside detector and parts, run with the manual's own commands."""

import json
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from building import ROOMS, configured, network_of
from commands import TINY, call, checkpoint, history, metrics
from manual import among_outside_modules, commands, forget_outside_modules

from votelab.engine import Detector
from votelab.engine.checkpoints import read_checkpoint, write_weights
from votelab.engine.training.loop import Run
from votelab.engine.training.start import make_card
from votelab.utils.errors import InputError

TRAIN, EVAL, DEMO = commands("own-detector.md")
HEADER = """
from dataclasses import dataclass
from torch import nn
from votelab.models import ATTENTION, VoteNet
"""


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with among_outside_modules(tmp_path):
        yield tmp_path


def write_module(text):
    forget_outside_modules()
    shutil.rmtree("__pycache__", ignore_errors=True)
    Path("mine.py").write_text(HEADER + text)


@pytest.mark.slow
def test_a_detector_without_votes_learns_is_evaluated_and_runs_in_the_demo(folder):
    call(*TRAIN, "--max_epoch", 1, "--val_scenes", 1)
    forget_outside_modules()
    call(*EVAL, "--val_scenes", 20)
    # It has never seen these rooms.
    assert metrics(folder / "eval_results")["0.25"]["mAP"] > 0.08
    assert read_checkpoint("log_sites/model.safetensors").card.model["width"] == 64

    forget_outside_modules()
    call(*DEMO)
    boxes = json.loads(Path("demo_results/simulated_room.json").read_text())["boxes"]
    page = Path("demo_results/simulated_room.html").read_text("utf-8")
    content = json.loads(re.search('<script id="content"[^>]*>(.*?)</script>', page)[1])
    assert boxes and content["detections"] and not content["votes"]["steps"]


@pytest.mark.slow
def test_it_resumes_to_the_weights_of_an_unbroken_run(folder, monkeypatch):
    command = [*TRAIN, *TINY, "--radii", "0.5,1", "--log_dir"]
    call(*command, "unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Run, "_publish", mock.Mock(side_effect=KeyboardInterrupt))
        call(*command, "broken")
    assert checkpoint(folder / "broken")["training"]["progress"]["epoch"] == 1
    with pytest.raises(SystemExit, match="width was 64, now 32"):
        call(*command, "broken", "--width", 32)
    call(*command, "broken")
    ours, theirs = (checkpoint(folder / name)["weights"] for name in ("broken", "unbroken"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_help_lists_an_outside_detectors_flags_and_none_of_votenets(capsys):
    with pytest.raises(SystemExit, match="0"):
        call(*TRAIN, "--help")
    text = capsys.readouterr().out
    assert "The points that predict boxes." in text and "--vote_factor" not in text


@pytest.mark.slow
def test_an_outside_backbone_trains_with_its_arguments():
    (command,) = commands("extending.md", "my_backbone")
    call(*command, *TINY)
    detector = Detector.load("log_backbone/model.safetensors", imports=["my_backbone"])
    assert detector.model.backbone.layer.radius == 0.8
    assert len(detector(ROOMS[0].xyz, conf_thresh=0))


@pytest.mark.slow
def test_an_extra_loss_term_is_logged_and_counts_with_its_weight(folder):
    (command,) = commands("extending.md", "my_loss")
    one_step = [*TINY, "--train_scenes", 2]
    call(*command, *one_step)
    call("train", *one_step, "--max_epoch", 1)
    (extended,), (usual,) = history(folder / "log_loss"), history(folder / "log")
    assert extended["below_floor"] > 0.05
    assert extended["loss"] == pytest.approx(usual["loss"] + 0.5 * extended["below_floor"])


@pytest.mark.slow
def test_outside_blocks_train_and_are_imported_only_when_named(folder):
    train, evaluate = commands("extending.md", "my_blocks")
    call(*train, *TINY)
    forget_outside_modules()

    with pytest.raises(InputError, match="--import my_blocks"):
        Detector.load("log_own/model.safetensors")
    for source in ("--init_from", "log_own/model.safetensors"), ("--config", "log_own/run.json"):
        with pytest.raises(SystemExit, match="--import my_blocks"):
            call("train", *source, "--log_dir", "my_blocks:Gate")
    assert "my_blocks" not in sys.modules
    call(*evaluate, "--val_scenes", 1)
    assert "my_blocks:Gate" in metrics(folder / "eval_results")["protocol"]["model"]
    again = configured("--config log_own/run.json --import my_blocks")
    assert again.model.config.relation.name == "my_blocks:SceneMean"


BLOCK = """
class Block({base}):
    {needs}
    def __init__(self, channels, {arguments}):
        nn.Module.__init__(self)
        self.given = {{k: v for k, v in locals().items() if isinstance(v, int)}}
"""


def test_a_block_is_given_what_it_needs():
    needs = 'needs = ("points", "reduction")'
    write_module(BLOCK.format(base="nn.Module", needs=needs, arguments="reduction=2, points=0"))
    backbone = network_of(configured("--attention mine:Block --attention_reduction 4")).backbone
    assert backbone.attention["2"].given == {"channels": 96, "reduction": 4, "points": 1024}
    assert not backbone.grows


@pytest.mark.parametrize(
    ("base", "arguments", "needs"),
    [
        ("nn.Module", "reduction", ("reduction",)),
        ("nn.Module", "reduction=4, points=None", ("points", "reduction")),
        ("nn.Module", "neighbours=16", ("neighbours",)),
        ("ATTENTION['se']", "reduction=8, points=0", ("points", "reduction")),
        ("ATTENTION['point_transformer']", "**options", ()),
    ],
)
def test_a_block_that_would_be_built_differently_from_its_weights_is_refused(
    base, arguments, needs
):
    write_module(BLOCK.format(base=base, needs=f"needs = {needs}", arguments=arguments))
    config = configured("--attention mine:Block")
    write_weights(Path("stored"), make_card(config, ROOMS), network_of(config).state_dict())
    Detector.load("stored", imports=["mine"])

    write_module(BLOCK.format(base=base, needs="", arguments=arguments))
    for command in "train --attention mine:Block", "demo --checkpoint_path stored --import mine":
        with pytest.raises(SystemExit) as stop:
            call(*command.split())
        assert stop.value.code.endswith(f"Write `needs = {needs}` in the class.")


MODEL = """
class Model(VoteNet):
    {decorator}
    class Config(VoteNet.Config):
        {field}
"""
DATACLASS = "@dataclass(frozen=True, kw_only=True)"


@pytest.mark.parametrize(
    ("decorator", "field", "message"),
    [
        (DATACLASS, "seed: int = 1", "Two parts have a setting called seed"),
        (DATACLASS, "head_width: int = 1", "Two parts have a setting called head_width"),
        (DATACLASS, "no_margin: bool = False", "rename no_margin"),
        (DATACLASS, "margin: float", "give margin a default"),
        (DATACLASS, "layer: type = nn.ReLU", "give layer a default that is a number"),
        ("", "margin: float = 1.0", "Put @dataclass"),
    ],
)
def test_settings_that_cannot_be_flags_are_refused_at_once(decorator, field, message):
    write_module(MODEL.format(decorator=decorator, field=field))
    with pytest.raises(InputError, match=message):
        configured("--model mine:Model")


def test_a_stored_setting_that_the_class_has_lost_is_named():
    write_module(MODEL.format(decorator=DATACLASS, field="margin: float = 1.0"))
    card = make_card(configured("--model mine:Model"), ROOMS)
    write_module(MODEL.format(decorator=DATACLASS, field="gap: float = 1.0"))
    with pytest.raises(InputError, match=r"settings that mine:Model lacks \(margin\)"):
        card.build(["mine"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model nowhere:Model", "No module named 'nowhere'"),
        ("--model my_blocks:Gate", "my_blocks has no DetectionModel called Gate"),
        ("--model my_detector.py:Sites", "No module named 'my_detector.py'"),
        ("--model my_detector:Sites --backbone compact", "without --model votenet or"),
        ("--model my_detector:Sites --num_pairs 4", "without --model votenet or"),
        ("--backbone my_backbone:OneLevel --attention se", "without --backbone pointnet2 or"),
    ],
)
def test_a_wrong_class_or_flag_gets_one_line(flags, message):
    with pytest.raises(InputError, match=message):
        configured(flags)


@pytest.mark.parametrize("default", ["None", "Path('usual.txt')"])
def test_a_setting_that_is_a_path_reaches_its_class_as_one(default):
    model = MODEL.format(decorator=DATACLASS, field=f"priors: Path | None = {default}")
    write_module(f"from pathlib import Path\n{model}")
    network = network_of(configured("--model mine:Model --priors mine.txt"))
    assert network.config.priors == Path("mine.txt")
