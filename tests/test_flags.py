"""The command line: files of flags, flags that can have no effect, and what a run holds to."""

import io
import json
import re
import shutil
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from building import ROOMS, batch_of, configured, network_of
from commands import TINY, call, checkpoint, history
from hypothesis import given, strategies
from manual import blocks
from torch import nn

from votelab import synthetic
from votelab.engine import recipes
from votelab.engine.checkpoints import write_weights
from votelab.engine.cli import given_flags, without_flags
from votelab.engine.training.optimizers import Muon
from votelab.engine.training.resuming import run_flags
from votelab.engine.training.start import make_card
from votelab.engine.training.step import Step
from votelab.models import DetectionModel, Output, Proposals, mean_where
from votelab.utils.errors import InputError
from votelab.utils.settings import flags_of

OWN = ["--relation", "arm3d", "--num_pairs", 4, "--learning_rate", 0.005, "--no_height"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags") / "run"
    call("train", *TINY, *OWN, "--max_epoch", 1, "--log_dir", folder)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def refusal(script, *flags):
    with pytest.raises(SystemExit) as stop:
        call(script, *flags)
    assert stop.value.code.startswith("error: ") and "\n" not in stop.value.code
    return stop.value.code


def with_toml(text, flags=""):
    Path("flags.toml").write_text(text, "utf-8")
    return configured(f"--config flags.toml {flags}")


def differences(one, other):
    one, other = run_flags(one), run_flags(other)
    return {flag for flag in one | other if one.get(flag, ...) != other.get(flag, ...)}


def test_a_toml_file_means_what_the_command_line_does():
    text = """\ufeffdataset = "scannet"
        relation = "arm3d"
        batch-size = 2
        lr_decay_steps = [1, 2]
        lr_decay_rates = "0.5,0.1"
        use_color = true
        no_height = true
        objectness_module = false
        max_epoch = "None"
    """
    flags = "--dataset scannet --relation arm3d --batch_size 2 --lr_decay_steps 1,2 --use_color "
    flags += "--lr_decay_rates 0.5,0.1 --no_height --no_objectness_module --max_epoch None"
    assert run_flags(with_toml(text)) == run_flags(configured(flags))


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("seed = 1", "--seed=2"),
        ("no_height = true", "--height"),
        ("use_color = true\nrecolor = 0.5", "--no_use_color"),
        ("recipe = 'paper'", "--recipe modern"),
        ("relation = 'arm3d'\nnum_pairs = 4\nrelation_weight = 2", "--relation none"),
        ("device = 'cpu'", "--gpu 1"),
        ("gpu = 1", "--device cpu"),
    ],
)
def test_the_command_line_wins_over_a_toml_file(text, flags):
    config, expected = with_toml(text, flags), configured(flags)
    assert (run_flags(config), config.run.hardware) == (run_flags(expected), expected.run.hardware)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1", "is not TOML"),
        ("[schedule]\nmax_epoch = 1", r"has a table \[schedule\]"),
        ("learning_rte = 0.1", "--learning_rte"),
        ("batch_size = 2.5", "--batch_size"),
        ("num_pairs = 4", "flags.toml: --num_pairs has no effect without --relation"),
        ("gpu = 0\ndevice = 'cpu'", "flags.toml: --device has no effect beside --gpu"),
        ("config = 'other.toml'", "names another --config"),
    ],
)
def test_a_mistake_in_a_toml_file_is_named(text, message):
    with pytest.raises(InputError, match=message):
        with_toml(text)


def test_the_manuals_toml_file_is_taken():
    assert with_toml(*blocks("training.md", "toml")).model.config.relation.config.num_pairs == 4


def test_a_run_json_repeats_its_run_whatever_the_defaults_are(run, monkeypatch):
    monkeypatch.setitem(recipes.MODERN_NETWORK, "head", "binned")
    monkeypatch.setattr(recipes, "MODERN_SCHEDULE", replace(recipes.MODERN_SCHEDULE, accumulate=2))
    call("train", "--config", "run/run.json", "--device", "cpu")
    ours, theirs = (checkpoint(folder)["weights"] for folder in (Path("log"), run))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_the_command_line_wins_over_a_run_json(run):
    stored = configured("--config run/run.json")
    changed = configured("--config run/run.json --seed 1 --height --relation 3drm")
    of_arm3d = {"objectness_module", "replace_objectness", "relation_attention"}
    assert differences(stored, changed) == {"seed", "height", "relation", *of_arm3d}
    assert "--recipe has no effect" in refusal("train", "--config=run/run.json", "--recipe=paper")


def test_a_run_json_cannot_replace_its_own_run_or_grant_an_import(run):
    record = json.loads((run / "run.json").read_text())
    record["flags"] |= {"log_dir": "run", "overwrite": True, "imports": ["x"], "import": "x"}
    (run / "run.json").write_text(json.dumps(record))
    options = configured("--config run/run.json").run
    assert (options.log_dir, options.overwrite, options.imports) == (Path("log"), False, ())
    flags = "--config", "run/run.json", "--log_dir", run, "--overwrite"
    assert "--overwrite would delete" in refusal("train", *flags)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"flags": {"optimizer": "sgd"}}, "invalid choice 'sgd'"),
        ({"flags": {"batch_size": "many"}}, "--batch_size"),
        ({"flags": {"learning_rte": 1}}, "--learning_rte"),
        ({"flags": {"model": "this:Model"}}, "add --import this"),
        ({"flags": 3}, "is not a run's run.json"),
        ({"format_version": "2"}, "is not a run's run.json"),
        ({"format_version": 99}, "newer votelab"),
    ],
)
def test_a_mistake_in_a_run_json_is_named(edit, message):
    Path("run.json").write_text(json.dumps({"format_version": 2, "flags": {}} | edit))
    assert message in refusal("train", "--config", "run.json")


WITHOUT_EFFECT = {
    "train": [
        "--gpu 0 --device cpu",
        "--device auto --gpu 0",
        "--import mine",
        *("--pool_color", "--recolor 1", "--color_scale 2", "--color_mean 0,0,0"),
        *("--keep_classes", "--freeze backbone", "--freeze_norms"),
        "--bn_momentum 0.1 --freeze_norms --init_from bundled",
        *("--num_pairs 4", "--pairing nearest", "--relation_kinds spatial", "--relation_weight 2"),
        *("--no_objectness_module --relation 3drm", "--no_relation_attention"),
        "--replace_objectness --relation arm3d --no_objectness_module",
        "--spatial_label paper --relation arm3d --relation_kinds semantic",
        "--semantic_weights 1,1 --relation arm3d --relation_kinds spatial",
        *("--attention_after 2", "--attention_reduction 4", "--attention_gates"),
        "--attention_reduction 4 --attention point_transformer",
        *("--vote_factor 2 --model boxnet", "--vote_weight 2 --model boxnet"),
        "--seed_balance 1 --model boxnet --recipe paper",
        "--seed_fps_in_eval",
        "--negative_distance 1",
        "--negative_distance 1 --recipe paper --relation arm3d",
        *("--bin_weight 2", "--iou_weight 2 --head binned"),
        *("--blocks 1,1,1,1,1 --backbone pointnet2", "--block_radii 1,1,1 --blocks 0,0,0,0,0"),
        *("--whole_rooms --voxel_size 0", "--point_pool 1000"),
        *("--scene_budget 9 --max_epoch 1", "--min_epochs 9 --max_epoch 1"),
        *("--lr_decay_steps 1", "--lr_decay_rates 0.1", "--bn_decay_step 2"),
        *("--accumulate 2 --batch_size 1", "--half_batch_epochs 2 --batch_size 1"),
    ],
    "eval": [
        "--gpu 0 --device cpu",
        "--import mine",
        "--use_2d_nms --use_3d_nms",
        *(
            f"{flag} --predictions boxes --dataset synthetic"
            for flag in (
                *("--num_point 999", "--num_target 9", "--cluster_sampling random", "--seed 1"),
                *("--repeats 2", "--use_3d_nms", "--nms_iou 0.5", "--conf_thresh 0.5"),
                *("--faster_eval", "--save_predictions", "--batch_size 1", "--workers 1"),
                *("--precision bf16", "--device cpu", "--backend torch", "--import mine"),
            )
        ),
    ],
    "demo": [
        "--gpu 0 --device cpu",
        "--import mine",
        *("--up y", "--unit mm", "--no_level", "--labels a.json", "--max_points 9"),
        *("--intrinsics a.txt room.ply", "--pose a.txt room.ply", "--depth_scale 9 room.ply"),
        "--columns 4 room.ply",
    ],
}


@pytest.mark.parametrize(
    ("script", "flags"),
    [(script, flags) for script, cases in WITHOUT_EFFECT.items() for flags in cases],
)
def test_a_flag_that_can_have_no_effect_is_an_error(script, flags, tmp_path):
    first = next(iter(given_flags(flags.split())))
    assert refusal(script, *flags.split()).startswith(f"error: --{first} has no effect ")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        "--pool_color --use_color",
        "--seed_balance 1 --model boxnet",
        "--seed_balance 1 --recipe paper",
        "--seed_fps_in_eval --cluster_sampling vote_fps",
        "--negative_distance 1.0 --recipe paper --relation arm3d --no_replace_objectness",
    ],
)
def test_the_same_flag_is_taken_where_it_has_an_effect(flags):
    assert run_flags(configured(flags))[next(iter(given_flags(flags.split())))] == 1


def test_use_color_is_taken_with_weights_that_use_colour():
    config = configured("--use_color")
    write_weights(Path("colour"), make_card(config, ROOMS), network_of(config).state_dict())
    repeated = configured("--init_from colour --use_color")
    assert repeated.inputs.use_color and not differences(repeated, configured("--init_from colour"))


@pytest.mark.parametrize(("script", "flag"), [("train", "height"), ("demo", "level")])
def test_a_switch_is_named_for_what_it_turns_on(script, flag, capsys):
    assert f"--no_no_{flag}" in refusal(script, f"--no_no_{flag}")
    with pytest.raises(SystemExit, match="0"):
        call(script, "--help")
    text = " ".join(re.sub(r"\x1b\[[\d;]*m|│", "", capsys.readouterr().out).split())
    assert re.search(rf"--{flag}, --no_{flag} (Give|Level) [^(]+\(default: True\)", text)


@given(strategies.dictionaries(strategies.sampled_from("abcd"), strategies.integers(0, 4)))
def test_flags_are_found_and_removed_however_they_are_spelt(spellings):
    forms = "--{}_x -1", "--{}-x=--1", "--{}_x", "--no_{}_x", "--no-{}-x"
    words = {f"{name}_x": forms[form].format(name).split() for name, form in spellings.items()}
    line = [word for own in words.values() for word in own]
    assert list(given_flags(line)) == list(words)
    for flag, own in words.items():
        assert without_flags(line, words.keys() - {flag}) == own


@pytest.mark.parametrize("start", ["--recipe paper", "--recipe modern", "--init_from bundled"])
@pytest.mark.parametrize(
    ("place", "names"), [("backbone", ("pointnet2", "compact")), ("head", ("binned", "direct"))]
)
def test_swapping_a_part_changes_nothing_else(start, place, names):
    rest = "--relation arm3d --attention se --attention_after 2 --head_width 64"
    configs = [configured(f"{start} {rest} --{place} {name}") for name in names]
    own = {flag for config in configs for flag in flags_of(getattr(config.model.config, place))}
    assert {place} < differences(*configs) <= own - {"attention", "attention_after", "head_width"}


def test_a_run_prints_its_parameters_and_logs_its_rate(run, capsys):
    call("train", *TINY, *OWN, "--max_epoch", 2, "--log_dir", run)
    text = capsys.readouterr().out
    count = sum(p.numel() for p in network_of(configured(" ".join(map(str, OWN)))).parameters())
    assert "arm3d relation" in text and f"with {count:,} parameters" in text
    # Halfway through the only epoch, and then three quarters of the way through two.
    rates = [line["learning_rate"] for line in history(run)]
    assert rates == pytest.approx([0.005 * 0.5 / 0.7, 0.005 * 0.25 / 0.7])
    assert "rate 0.0018," in text


def test_a_run_resumes_with_its_own_settings_when_the_defaults_change(run, monkeypatch):
    before = checkpoint(run)["training"]["settings"]
    monkeypatch.setitem(recipes.MODERN_NETWORK, "backbone", "pointnet2")
    monkeypatch.setitem(recipes.MODERN_NETWORK, "vote_weight", 9.0)
    schedule = replace(recipes.MODERN_SCHEDULE, optimizer="adam")
    monkeypatch.setattr(recipes, "MODERN_SCHEDULE", schedule)
    call("train", *TINY, *OWN, "--max_epoch", 2, "--log_dir", run)
    assert checkpoint(run)["training"]["settings"] == before | {"max_epoch": 2}
    assert len(history(run)) == 2


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ([*OWN, "--num_pairs", 2], "num_pairs was 4, now 2"),
        ([*OWN, "--vote_weight", 7], "now 7.0"),
        ([*OWN, "--level_radii", "1,2,3,4"], "now (1.0, 2.0, 3.0, 4.0)"),
        (OWN[:-1], "height was False, now True"),
        ([*OWN[:4], "--no_height"], "learning_rate was 0.005, now"),
        (OWN[4:], "relation was arm3d, now none"),
    ],
)
def test_a_changed_or_omitted_flag_is_refused_with_the_difference(run, flags, difference):
    before = (run / "checkpoint.tar").read_bytes()
    message = refusal("train", *TINY, *flags, "--max_epoch", 2, "--log_dir", run)
    assert difference in message and message.count(" was ") == 1
    assert (run / "checkpoint.tar").read_bytes() == before


class Bare(DetectionModel):
    """It has no buffers, and two matrices that take no part."""

    def __init__(self):
        super().__init__(None, self.Config())
        self.used = nn.Sequential(nn.Linear(4, 32), nn.Linear(32, 32), nn.Linear(32, 10))
        self.spare = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 64))

    def forward(self, points, keys=None):
        return Output(Proposals(*self.used(points[:, :50]).split([7, 2, 1], dim=-1)))

    def loss(self, output, targets):
        errors = output.proposals.boxes.square()
        return {"box": mean_where(errors, torch.ones_like(errors))}


def test_muon_trains_a_network_with_no_buffers_and_leaves_its_unused_matrices():
    torch.manual_seed(0)
    config, network = configured("--num_point 3000 --precision fp32"), Bare()
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    step, batch = Step(network, config), batch_of(config, [0])
    losses = [step([batch], 0.01)["loss"] for _ in range(10)]
    assert isinstance(step.optimizers[0], Muon) and losses[-1] < losses[0] / 2
    for name, tensor in network.state_dict().items():
        assert torch.equal(tensor, before[name]) == name.startswith("spare"), name


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batch_size 0", "--batch_size 0 is too small. Give 1 or more."),
        ("--colour", "Unrecognized options: --colour."),
        ("--density_radii 1", "Give --density_neighbours one number for each of --density_radii."),
    ],
)
def test_a_refused_flag_gets_only_its_cause_in_any_encoding(encoding, flags, message):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)):
        assert refusal("train", *flags.split()) == f"error: {message} See --help."


def test_a_run_keeps_its_rooms_when_their_default_number_changes(monkeypatch):
    for epochs, rooms in (1, 2), (2, 3):
        monkeypatch.setitem(synthetic.DEFAULT_COUNTS, "train", rooms)
        call("train", *TINY[2:], "--max_epoch", epochs)
    assert [line["scenes"] for line in history(Path("log"))] == [2, 2]


def test_the_recipe_that_weights_came_from_adds_nothing_to_their_network():
    named, unnamed = (configured(f"--init_from bundled {x}") for x in ("--recipe modern", ""))
    assert named.model == unnamed.model and named.schedule == configured().schedule
