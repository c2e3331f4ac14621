"""A run that starts from trained weights keeps what they know."""

import signal
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from building import configured
from commands import TINY, call, checkpoint, history, rooms_with, write_rooms
from torch import nn

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.checkpoints import read_checkpoint, restore
from votelab.engine.checkpoints.card import name_of
from votelab.engine.checkpoints.files import write_weights
from votelab.engine.fine_tuning import refining
from votelab.engine.training.start import make_card, read_initial_weights, rehearsing, transfer
from votelab.engine.training.step import Step
from votelab.models import Proposals
from votelab.scenes.batches import Batches
from votelab.utils.class_names import class_numbers
from votelab.utils.errors import InputError

ROOMS = synthetic.open_split("val")
QUICK = ["--num_point", 3000, "--device", "cpu", "--precision", "fp32"]

KNOWN = len(synthetic.CLASSES)


class Scramble(nn.Module):
    """A user's block with no residual."""

    def __init__(self, channels):
        super().__init__()
        self.mix = nn.Linear(channels, channels)

    def forward(self, xyz, features):
        return self.mix(features)


@cache
def room():
    scene = synthetic.simulate_room(rooms_with("chair", 1, least=3)[0])
    colors = np.random.default_rng(0).random(scene.xyz.shape, np.float32)
    return replace(scene, colors=colors, instances=None)


def labelled_as(*classes, rename=None):
    """One coloured room, with labels for only these classes."""
    names = [(rename or {}).get(name, name) for name in synthetic.CLASSES]
    labels = class_numbers(names, classes)[room().labels].astype(np.int64)
    boxes, facing = room().boxes[labels >= 0], room().facing[labels >= 0]
    scene = replace(room(), boxes=boxes, labels=labels[labels >= 0], facing=facing)
    sizes = np.ones((len(classes), 3))
    return replace(ROOMS, classes=classes, mean_sizes=sizes, names=["room"], read=lambda _: scene)


def started(flags, scenes, source="bundled"):
    """The configuration, card and network of a run before its first step."""
    config, initial = configured(f"--init_from {source} {flags}"), read_initial_weights(str(source))
    card = make_card(config, scenes, initial.card)
    torch.manual_seed(0)
    network = card.build(config.run.imports)
    transfer(initial, network, config)
    return config, card, network.eval()


def batch_for(config, card, scenes, index=0, epoch=0):
    inputs = replace(card.inputs, num_point=8192)
    return Batches(scenes=scenes, inputs=inputs, augmentation=config.augmentation)((epoch, [index]))


def assert_same_detections(flags, scenes, source="bundled"):
    """Every proposal has the initial weights' box, and their score for each class they know."""
    config, card, network = started(flags, scenes, source)
    initial = read_initial_weights(str(source))
    with torch.no_grad():
        ours = network(batch_for(config, card, scenes).points).proposals
        theirs = restore(initial).eval()(batch_for(config, initial.card, scenes).points).proposals
    torch.testing.assert_close(ours.boxes, theirs.boxes, atol=1e-3, rtol=0)
    rows = class_numbers(card.classes, initial.card.classes)
    ours, theirs = scores(ours)[..., rows >= 0], scores(theirs)[..., rows[rows >= 0]]
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)
    return ours


def scores(proposals):
    return proposals.objectness_margin.sigmoid()[..., None] * proposals.class_logits.softmax(-1)


@pytest.mark.parametrize(
    "classes",
    [synthetic.CLASSES, synthetic.CLASSES[::-1], ("table", "Chair"), ("chair", "pallet")],
    ids=["the same", "reversed", "two of them", "one and a new one"],
)
def test_known_classes_are_copied_by_name(classes):
    assert assert_same_detections("", labelled_as(*classes)).max() > 0.7


def test_scannets_misspelling_is_the_same_class():
    _, card, network = started("", labelled_as("shower curtain"))
    assert "showercurtrain" not in card.other_classes
    theirs = read_checkpoint(None).weights["seed_classes.weight"]
    row = synthetic.CLASSES.index("showercurtrain")
    assert torch.equal(network.seed_classes.weight[0], theirs[row])


ADDITIONS = {
    "--use_color": "backbone.patches.mlp.0.linear.weight",
    "--relation arm3d": "head.mlp.0.linear.weight",
    "--relation 3drm": "head.mlp.0.linear.weight",
    "--attention cbam": "backbone.gates.1",
    "--attention test_fine_tuning:Scramble": "backbone.gates.1",
}


@pytest.mark.parametrize(("flags", "entrance"), ADDITIONS.items())
def test_what_is_added_starts_as_an_identity_and_can_learn(flags, entrance):
    scenes = labelled_as(*synthetic.CLASSES)
    assert assert_same_detections(flags, scenes).max() > 0.7
    config, card, network = started(f"{flags} --precision fp32", scenes)
    weight = network.get_parameter(entrance)
    closed, step = weight == 0, Step(network, config)
    step.start_epoch(0.1)
    step([batch_for(config, card, scenes)], 0.001)
    assert closed.any() and weight[closed].any()


def test_colour_is_pooled_over_the_patch():
    scenes = labelled_as("chair")
    config, card, network = started("--use_color", scenes)
    nn.init.normal_(network.backbone.patches.mlp[0].linear.weight)
    points = batch_for(config, card, scenes).points.requires_grad_()
    network.backbone(points).features.sum().backward()
    # One point in eight is the centre of a patch.
    assert points.grad[0, :, 3:6].any(dim=1).float().mean() > 0.5


@pytest.mark.slow
def test_the_papers_network_takes_other_classes(tmp_path):
    flags = "--recipe paper --num_target 32 --level_centres 256,128,64,32"
    card = make_card(configured(flags), ROOMS)
    torch.manual_seed(0)
    weights = card.build().state_dict()
    weights["head.mlp.2.weight"] *= 10  # so that the proposals differ
    write_weights(source := tmp_path / "paper.safetensors", card, weights)
    scenes = labelled_as("table", "chair")
    assert_same_detections("", scenes, source)

    scenes = labelled_as("seat", "table", rename={"chair": "seat"})
    config, card, network = started("--precision fp32", scenes, source)
    assert card.model["head"] == "binned" and len(network.head.mean_sizes) == KNOWN + 1
    terms = Step(network, config)([batch_for(config, card, scenes)], 0.001)
    assert not terms["skipped"]


@pytest.mark.parametrize("recipe", ["modern", "paper"])
def test_initial_weights_do_not_change_a_named_recipe(recipe):
    alone = configured(f"--recipe {recipe}")
    beside = configured(f"--recipe {recipe} --init_from bundled")
    for group in ("recipe", "inputs", "augmentation", "schedule"):
        assert getattr(beside, group) == getattr(alone, group)
    # Weights that were trained under the named recipe bring their own network.
    expected = read_checkpoint(None).card.name() if recipe == "modern" else name_of(alone.model)
    assert name_of(beside.model) == expected


def test_fine_tuning_is_gentler_than_training_from_scratch():
    tuning, scratch = configured("--init_from bundled"), configured()
    assert tuning.recipe == "fine_tune" and tuning.schedule.freeze_norms
    assert tuning.schedule.learning_rate < scratch.schedule.learning_rate / 10


@pytest.mark.slow
def test_a_run_with_no_new_class_is_short_and_resumes_so(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1), rename={"chair": "chair"})
    for _ in range(2):
        call("train", *data, *QUICK, "--init_from", "bundled", "--log_dir", tmp_path)
        settings = checkpoint(tmp_path)["training"]["settings"]
        assert (len(history(tmp_path)), settings["output_rate"]) == (25, 1)
        assert settings["learning_rate"] == 0.0001


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("", "seat"),
        ("--recipe modern", "chair"),
        ("--output_rate 3 --learning_rate 0.1 --scene_budget 99", "chair"),
    ],
)
def test_a_new_class_or_a_given_schedule_is_not_cut_short(flags, name):
    config = configured(f"--init_from bundled {flags}")
    assert refining(config, labelled_as(name), read_checkpoint(None).card) == config


@pytest.mark.parametrize("frozen", ["backbone", "backbone.down,voting"])
def test_frozen_parts_stay_as_they_are(frozen):
    scenes = labelled_as("chair")
    config, card, network = started(f"--freeze {frozen} --no_freeze_norms", scenes)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    step = Step(network, config)
    step.start_epoch(0.1)
    step([batch_for(config, card, scenes)], 0.001)
    prefixes = tuple(f"{name}." for name in frozen.split(","))
    for name, tensor in network.state_dict().items():
        if name.startswith(prefixes) or name.endswith(("weight", "running_mean")):
            assert torch.equal(tensor, before[name]) == name.startswith(prefixes), name


def test_kept_classes_are_rehearsed_on_new_rooms_in_every_epoch():
    scenes = labelled_as("seat", "Table", rename={"chair": "seat"})
    _, card, _ = started("--keep_classes", scenes)
    assert card.classes[:2] == ("seat", "Table") and len(card.classes) == KNOWN + 1
    mixed = rehearsing(scenes, card)
    own, replayed, later = mixed.in_epoch(0, 0), mixed.in_epoch(1, 0), mixed.in_epoch(1, 1)
    assert own.labelled_classes.tolist() == [True] * 2 + [False] * (KNOWN - 1)
    assert replayed.labelled_classes.tolist() == [False] + [True] * KNOWN
    assert replayed.name != later.name
    original = synthetic.open_split("train").read(replayed.name)
    names = [synthetic.CLASSES[label] for label in original.labels]
    assert replayed.labels.tolist() == [n for n in class_numbers(names, card.classes) if n >= 0]


def test_unlabelled_objects_are_not_taught_as_background():
    """A room full of furniture, without a box, is no error unless its classes are labelled."""
    scenes = labelled_as(*synthetic.CLASSES)
    config, card, network = started("", scenes)

    def errors(labelled):
        complete = np.isin(synthetic.CLASSES, labelled)
        empty = {"boxes": room().boxes[:0], "labels": room().labels[:0], "facing": None}
        scene = replace(room(), labelled_classes=complete, **empty)
        batch = batch_for(config, card, replace(scenes, read=lambda _: scene))
        terms = network.loss(network(batch.points), batch.targets)
        return np.array([terms[name].total.item() for name in ("objectness", "seed_class")])

    assert (errors(["bathtub"]) < 0.01 * errors(synthetic.CLASSES)).all()


def test_objectness_among_classes_is_the_probability_of_both():
    torch.manual_seed(0)
    proposals = Proposals(torch.zeros(3, 9, 7), 5 * torch.randn(3, 9, 2), 5 * torch.randn(3, 9, 4))
    among = torch.tensor([[1, 0, 1, 0], [1, 1, 1, 1], [0, 0, 0, 0]]).bool()
    expected = (scores(proposals) * among[:, None]).sum(dim=-1)
    torch.testing.assert_close(proposals.objectness_among(among).softmax(dim=-1)[..., 1], expected)


@pytest.mark.slow
def test_a_box_file_may_label_only_some_classes(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1), rename={"chair": "chair"})
    (file,) = (tmp_path / "data/train").glob("*.json")
    losses = []
    for number, listed in enumerate(('["chair"]', '["bathtub"]')):
        file.write_text(f'{{"classes": {listed}, "boxes": []}}')
        flags = ["--init_from", "bundled", "--max_epoch", 1, "--log_dir", tmp_path / str(number)]
        call("train", *data, *flags, "--precision", "fp32")
        losses.append(history(tmp_path / str(number))[0]["objectness"])
    chairs_denied, chairs_unlabelled = losses
    assert chairs_unlabelled < 0.1 * chairs_denied


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--init_from bundled --freeze trunk", "no part of the network. It has backbone"),
        ("--init_from bundled --backbone pointnet2", "little of it fits"),
        ("--init_from missing.tar", "There is no checkpoint file"),
        ("--recipe fine_tune", "needs weights"),
        ("--keep_classes", "--init_from"),
        ("--checkpoint_path weights", "give it as --init_from"),
    ],
)
def test_a_refusal_is_one_line(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    write_weights(tmp_path / "weights", *read_checkpoint(None)[:2])
    with pytest.raises(SystemExit, match=message) as refusal:
        call("train", *TINY, *flags.split())
    assert "\n" not in str(refusal.value) and not (tmp_path / "log/checkpoint.tar").exists()


def test_classes_of_another_scale_cannot_be_kept():
    with pytest.raises(InputError, match=r"0.1 times the size.*Leave out --keep_classes"):
        started("--keep_classes", replace(labelled_as("mug"), scale=0.1))


@pytest.mark.parametrize(
    "names", [{"chair": "seat"}, {"chair": "seat", "door": "<b>", "table": "$x$"}]
)
def test_fine_tuning_on_new_classes_keeps_the_rest(tmp_path, names):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 2), rename=names)
    flags = ["--init_from", "bundled", "--max_epoch", 1, "--learning_rate", 0, *QUICK]
    call("train", *data, *flags, "--log_dir", tmp_path)
    tuned, before = Detector.load(tmp_path / "model.safetensors"), read_checkpoint(None).weights
    assert "seat" in tuned.classes and set(tuned.classes) <= set(names.values())
    for name, tensor in tuned.model.state_dict().items():
        by_class = any(part in name for part in ("seed_classes.", "head.mlp.2.", "has_front"))
        assert by_class or torch.equal(tensor, before[name])


def test_fine_tuning_resumes_without_its_source_and_with_corrected_labels(tmp_path):
    write_weights(source := tmp_path / "source.safetensors", *read_checkpoint(None)[:2])
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1), rename={"chair": "seat"})
    flags = [*data, *QUICK, "--init_from", source, "--log_dir", tmp_path]
    call("train", *flags, "--max_epoch", 1)
    card = checkpoint(tmp_path)["card"]
    source.unlink()
    write_rooms(tmp_path / "data", rooms_with("chair", 1), rename={"chair": "seat"}, factor=1.1)
    call("train", *flags, "--max_epoch", 2)
    assert len(history(tmp_path)) == 2 and checkpoint(tmp_path)["card"] == card


@pytest.mark.slow
def test_a_stopped_run_with_kept_classes_ends_like_an_unbroken_one(tmp_path, monkeypatch):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 2), rename={"chair": "seat"})
    flags = [*data, *QUICK, "--init_from", "bundled", "--keep_classes"]
    flags += ["--max_epoch", 3, "--batch_size", 2, "--log_dir"]
    call("train", *flags, tmp_path / "unbroken")
    steps, step = [], Step.__call__

    def stop_in_the_second_epoch(*arguments):
        steps.append(None)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Step, "__call__", stop_in_the_second_epoch)
    with pytest.raises(SystemExit, match="130"):
        call("train", *flags, tmp_path / "stopped")
    call("train", *flags, tmp_path / "stopped", "--workers", 1)
    ours, theirs = (tmp_path / run / "model.safetensors" for run in ("stopped", "unbroken"))
    assert len(steps) == 6 and ours.read_bytes() == theirs.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.1, 10])
def test_objects_far_from_furnitures_size_are_learnt(tmp_path, factor):
    seeds = rooms_with("chair", 1, least=6)
    names = {"chair": "seat", "table": "bench", "garbagebin": "pail"}
    data = write_rooms(tmp_path / "data", seeds, rename=names, factor=factor)
    flags = ["--init_from", "bundled", "--max_epoch", 100, "--eval_every", 100]
    call("train", *data, *flags, "--log_dir", tmp_path)
    first, *_, last = history(tmp_path)
    assert last["mAP@0.25"] > max(0.8, first["mAP@0.25"])
    found = Detector.load(tmp_path / "model.safetensors")(tmp_path / f"data/val/room{seeds[0]}.npy")
    assert 0.4 * factor < np.median(found.boxes[:, 5]) < 1.3 * factor
