"""TR3D as a detector: its parts, its awkward inputs, its recipes and the scripts."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import ROOMS, batch_of, configured, loss_terms, network_of
from commands import call, checkpoint, history, metrics, on_two_processes
from downloads import write_scannet_rooms

from votelab import scannet, sunrgbd
from votelab.engine import Detector
from votelab.engine.checkpoints import read_checkpoint, write_weights
from votelab.engine.evaluation.scoring import SceneViews
from votelab.engine.training import loop
from votelab.engine.training.folder import RunFolder
from votelab.engine.training.optimizers import build_optimizers
from votelab.engine.training.start import make_card
from votelab.engine.training.step import Step
from votelab.models import ATTENTION, TR3D, Task
from votelab.models.heads.anchor_free import decode, distance_iou_loss
from votelab.pointnet2 import plain_layers
from votelab.scenes import s3dis
from votelab.scenes.batches import Batches
from votelab.scenes.scene import Scene, SceneSet
from votelab.utils.errors import InputError
from votelab.utils.settings import flags_of
from votelab.utils.targets import IGNORED

SMALL = "--model tr3d --stage_blocks 1,1,1,1 --stage_widths 32,32,32,32 --neck_width 32"
BRIEF = [
    *SMALL.split(),
    "--train_scenes",
    2,
    "--val_scenes",
    1,
    "--num_point",
    3000,
    "--workers",
    0,
]
BLOCKS = [name for name in ATTENTION if name != "caa"]
BOX = [1.0, 1.0, 0.4, 0.6, 0.6, 0.8, 0.0]


def scenes_of(*clouds, boxes=(BOX,), **fields):
    """A set with a coloured scene for each cloud, and a chair in each."""

    def read(name):
        xyz = np.float32(clouds[int(name)])
        labels, colors = np.zeros(len(boxes), np.int64), np.full_like(xyz, 0.5)
        return Scene(
            name=name, xyz=xyz, colors=colors, boxes=np.reshape(boxes, (-1, 7)), labels=labels
        )

    sizes, names = np.array([BOX[3:6], (2, 2, 1)]), [*map(str, range(len(clouds)))]
    about = {"classes": ("chair", "bed"), "mean_sizes": sizes, "oriented": False}
    return SceneSet(**about | fields, names=names, read=read)


def cloud(count, seed=0, extent=(2, 2, 1)):
    return np.random.default_rng(seed).random((count, 3)) * extent


SCENES = scenes_of(cloud(900), cloud(500, seed=1))


def built(flags="", scenes=SCENES):
    config = configured(f"{SMALL} {flags}")
    return config, network_of(config, scenes), batch_of(config, range(len(scenes)), scenes)


@pytest.mark.parametrize(
    "flags",
    [
        "--use_color",
        "--height --precision bf16 --optimizer adamw",
        "--relation arm3d --attention se --attention_gates --relation_loss paper --precision bf16",
        "--relation arm3d --spatial_label paper --pairing nearest",
        "--relation 3drm --relation_loss paper",
        *(f"--attention {block} --precision fp32" for block in BLOCKS),
    ],
)
def test_steps_reach_every_parameter_and_the_result_detects(flags, tmp_path):
    config, network, batch = built(f"--num_target 3000 {flags}")
    step = Step(network, config)
    for name, parameter in network.named_parameters():
        if "excite" in name:  # so few hidden units might all be off
            parameter.data.abs_()
    for _ in range(2):  # the first opens the gates
        terms = step([batch], 1e-2)
    assert not terms["skipped"] and terms["box"] > 0
    for name, parameter in network.named_parameters():
        # A shortcut may find no site at a cell's corner, and a norm cancels the bias before it.
        assert parameter.grad.any() or "shortcut" in name or "bias" in name, name

    step.start_epoch(momentum=1)
    network(batch.points)
    card = make_card(config, SCENES)
    write_weights(tmp_path / "weights", card, network.state_dict())
    with torch.no_grad():
        loaded = Detector.load(tmp_path / "weights").model(batch.points).proposals
        assert torch.equal(loaded.boxes, network.eval()(batch.points).proposals.boxes)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--attention caa", "fixed number of points"),
        ("--attention non_local --attention_after 1,2", "compares all pairs"),
        ("--attention se --attention_after 5", "no stage"),
        ("--relation arm3d --no_replace_objectness", "has no objectness"),
        ("--capture", "other sizes in every step"),
        ("--backbone compact", "without --model votenet"),
        ("--large_classes sofa", "none of chair, bed"),
        ("--stage_blocks 1,1", "takes 4 positive numbers"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_with_the_reason(flags, reason):
    with pytest.raises(InputError, match=reason):
        built(flags)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("flags", ["", "--relation arm3d --attention point_transformer"])
def test_a_single_voxel_trains_and_gives_its_few_sites(flags, plain):
    _, network, batch = built(flags, scenes_of(np.ones((1, 3))))
    with plain_layers(plain):
        loss_terms(network, network(batch.points), batch.targets)["loss"].backward()
        proposals = network.eval()(batch.points).proposals
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert proposals.boxes.shape == (1, 1000, 7) and proposals.boxes.isfinite().all()
    assert (proposals.objectness_margin.sigmoid() > 0).sum() == 3**3 + 7**3


@pytest.mark.parametrize("flags", ["", "--relation arm3d"])
def test_a_batch_with_no_objects_teaches_only_background(flags):
    _, network, batch = built(flags, scenes_of(cloud(500), boxes=()))
    terms = loss_terms(network, network(batch.points), batch.targets)
    terms["loss"].backward()
    assert terms["box"] == 0 and 0 < terms["class"] < 1
    assert (network.head.classes.bias.grad > 0).all() and not network.head.box.weight.grad.any()


def test_unlabelled_classes_and_ignored_points_are_not_taught_as_background():
    _, network, batch = built()
    batch.targets.labelled_classes[0, 1] = False
    batch.targets.point_boxes[1, 0] = IGNORED
    output = network(batch.points)
    loss = loss_terms(network, output, batch.targets)["loss"]
    is_taught = torch.autograd.grad(loss, output.sites.logits)[0] > 0
    first, second = map(torch.cat, output.sites.rows_by_scene())
    assert is_taught[first, 0].any() and not is_taught[first, 1].any()
    distances = (output.sites.locations[second] - batch.points[1, 0, :3]).norm(dim=1)
    assert torch.equal(is_taught[second, 1], distances >= 0.32)


def test_a_scene_is_detected_alike_alone_padded_or_moved_by_whole_cells():
    _, network, batch = built("--attention offset --use_color")
    points = batch.points.clone()
    points[..., :3] = ((points[..., :3] * 100).floor() + 0.5) / 100  # away from a voxel's faces
    shift = torch.tensor([0.64, -1.28, 6.4, 0, 0, 0])
    with torch.no_grad():
        together = network.eval()(points)
        alone = network(points[1:, : int((points[1] != points[1, 0]).any(1).sum()) + 1] + shift)
    rows = torch.cat(together.sites.rows_by_scene()[1])
    torch.testing.assert_close(alone.sites.locations - shift[:3], together.sites.locations[rows])
    torch.testing.assert_close(alone.sites.logits, together.sites.logits[rows])


def test_any_code_decodes_to_a_finite_box_and_gradient():
    codes = torch.tensor([[0.0] * 8, [0, 0, 0, 99, 99, 99, 99, 99], [0, 0, 0, -99, -99, -99, 0, 1]])
    boxes = decode(torch.zeros(3, 3), codes.requires_grad_())
    distance_iou_loss(boxes, torch.tensor([BOX] * 3)).sum().backward()
    assert boxes.isfinite().all() and codes.grad.isfinite().all()
    assert boxes[0].tolist() == [0, 0, 0, 1, 1, 2, 0]


def test_the_box_loss_pulls_a_turned_box_up_to_its_object():
    truth = torch.tensor([0, 0, 3, 1, 1, 1, math.pi / 2])
    loss = distance_iou_loss(truth * torch.tensor([1, 1, 0, 1, 1, 1, 1]), truth)
    assert loss.item() == pytest.approx(1 + 3**2 / (1 + 1 + 4**2))


def test_coloured_weights_see_a_colourless_scan_as_grey_and_keep_classes_by_name():
    _, source, batch = built("--use_color")
    sizes = ((2, 2, 1), (1, 1, 1), (1, 1, 1))
    task = Task(channels=(), classes=("Bed", "lamp", "chair"), mean_sizes=sizes, oriented=False)
    target = TR3D(task, source.config)
    assert target.adapt_from(source) == []
    with torch.no_grad():
        ours, theirs = target.eval()(batch.points[..., :3]), source.eval()(batch.points)
    torch.testing.assert_close(ours.sites.logits[:, [2, 0]], theirs.sites.logits)
    torch.testing.assert_close(ours.sites.codes, theirs.sites.codes)


def test_weights_for_axis_aligned_boxes_can_learn_to_turn_them():
    turned = scenes_of(cloud(900), boxes=([1, 1, 0.4, 1.2, 0.4, 0.8, 0.5],), oriented=True)
    _, network, batch = built(scenes=turned)
    network.adapt_from(built()[1])
    loss_terms(network, network(batch.points), batch.targets)["loss"].backward()
    assert network.head.box.bias.grad.all()


def test_every_recipe_gives_initial_weights_the_colours_that_they_knew(tmp_path):
    config, network, _ = built("--use_color --color_scale 2 --color_mean 1,1,1")
    write_weights(tmp_path / "weights", make_card(config, SCENES), network.state_dict())
    for recipe in "paper", "modern", "fine_tune":
        flags = f"--init_from {tmp_path / 'weights'} --dataset custom --recipe {recipe}"
        inputs = configured(flags).inputs
        assert (inputs.use_color, inputs.color_scale, inputs.color_mean) == (True, 2, (1, 1, 1))


@pytest.mark.parametrize(
    ("dataset", "passes", "points", "changes", "coarse"),
    [
        (
            "scannet",
            15,
            None,
            (0.5, 0.02, 0.1, 0.67),
            "bed sofa table window bookshelf counter desk curtain bathtub",
        ),
        ("sunrgbd", 5, 100_000, (0, 0.523599, 0.15, 0), "bed table sofa desk bookshelf"),
        ("s3dis", 13, 100_000, (0.5, 0, 0.05, 0), "table sofa bookcase"),
    ],
)
def test_the_published_recipe_is_the_default(dataset, passes, points, changes, coarse):
    config = configured(f"{SMALL} --dataset {dataset}")
    inputs, moves, flags = config.inputs, config.augmentation, flags_of(config)
    expected = {"recipe": "paper", "precision": "fp32", "optimizer": "adamw", "batch_size": 16}
    expected |= {"learning_rate": 1e-3, "weight_decay": 1e-4, "clip_norm": 10, "bn_momentum": 0.1}
    expected |= {"max_epoch": 12 * passes, "lr_decay_steps": (8 * passes, 11 * passes)}
    assert {flag: flags[flag] for flag in expected} == expected
    assert inputs.as_stored and inputs.channels == ("color",) * 3
    assert (inputs.num_point if inputs.fixed_size else None) == points
    ours = moves.flip_y, math.radians(moves.turn), moves.resize, moves.drop_points
    assert ours == pytest.approx(changes, abs=1e-5) and (moves.flip_x, moves.shift) == (0.5, 0.1)

    source = {"scannet": scannet, "sunrgbd": sunrgbd, "s3dis": s3dis}[dataset]
    sizes = getattr(source, "MEAN_SIZES", np.ones((5, 3)))
    network = network_of(config, replace(SCENES, classes=source.CLASSES, mean_sizes=sizes))
    assert np.array(source.CLASSES)[network.head.levels.numpy() == 1].tolist() == coarse.split()


def test_a_benchmarks_scene_is_taken_whole_and_any_other_is_thinned_and_centred():
    hall = cloud(3000, extent=(30, 2, 1)) + 5
    scenes = scenes_of(np.vstack([hall, hall + 1e-4]), any_size=True)
    card = make_card(configured(f"{SMALL} --dataset scannet"), scenes)
    _, (view,) = SceneViews(scenes, card)((0, 0))
    assert np.array_equal(view.input.points, np.hstack([scenes[0].xyz, scenes[0].colors]))
    _, views = SceneViews(scenes, card.for_any_scan())((0, 0))
    assert len(views) > 1
    for view in views:
        xyz = view.input.points[:, :3]
        assert xyz.abs().max() < 4 and (torch.pdist(xyz) < 1e-3).sum() < len(xyz) / 20


def test_training_drops_a_share_of_the_points_and_moves_boxes_with_the_rest():
    config, scenes = configured(f"{SMALL} --dataset scannet"), scenes_of(cloud(2000))
    moves = replace(config.augmentation, flip_x=0, flip_y=0, turn=0, resize=0)
    batches, counts = Batches(scenes=scenes, inputs=config.inputs, augmentation=moves), []
    for epoch in range(30):
        points, _, targets = batches((epoch, [0]))
        shift = targets.boxes[0, 0, :3] - torch.tensor(BOX[:3])
        gaps = torch.cdist(points[0, :50, :3] - shift, torch.from_numpy(scenes[0].xyz), p=1)
        assert 0 < shift.norm() < 0.6 and gaps.amin(dim=1).max() < 1e-5
        counts.append(len(points[0]))
    assert 0.33 * 2000 <= min(counts) < 900 and 1800 < max(counts) <= 2000


def test_a_slow_part_learns_at_a_tenth_of_the_rate_and_long_gradients_are_clipped():
    config, network, batch = built("--optimizer adamw --slow_parts backbone --clip_norm 0.01")
    (optimizer,) = build_optimizers(network, config.schedule, bfloat16=False)
    by_rate = {group["rate"]: set(group["params"]) for group in optimizer.param_groups}
    assert by_rate.keys() == {1, 0.1} and by_rate[0.1] == set(network.backbone.parameters())
    Step(network, config)([batch], 1e-3)
    gradient = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    assert gradient.norm().item() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.slow
def test_it_trains_on_simulated_rooms_and_resumes_bit_for_bit(tmp_path):
    flags = [*BRIEF, "--relation", "arm3d", "--lr_schedule", "steps"]
    for folder, epochs in ("whole", 2), ("resumed", 1), ("resumed", 2):
        call("train", *flags, "--log_dir", tmp_path / folder, "--max_epoch", epochs)
    whole, resumed = (checkpoint(tmp_path / folder)["weights"] for folder in ("whole", "resumed"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    found = Detector.load(tmp_path / "whole/model.safetensors")(ROOMS[0].xyz, conf_thresh=0)
    assert len(found) and np.isfinite(found.boxes).all()


@pytest.mark.slow
def test_brief_epochs_of_a_large_network_are_saved_with_each_validation(tmp_path, monkeypatch):
    saved, save = [], RunFolder.save

    def counting(folder, stored):
        saved.append(stored.training["progress"]["epoch"])
        save(folder, stored)

    monkeypatch.setattr(RunFolder, "save", counting)
    monkeypatch.setattr(loop, "LARGE_NETWORK", 0)
    call("train", *BRIEF, "--log_dir", tmp_path, "--max_epoch", 5, "--eval_every", 3)
    assert saved == [1, 3, 5] and len(history(tmp_path)) == 5


@pytest.mark.slow
def test_processes_with_unequal_shares_train_with_attention_and_shared_norms(tmp_path):
    flags = ["--train_scenes", 3, "--attention", "offset", "--relation", "arm3d", "--sync_norm"]
    on_two_processes("train", *BRIEF, *flags, "--log_dir", tmp_path, "--max_epoch", 2)
    assert [(line["scenes"], line["skipped"]) for line in history(tmp_path)] == [(3, 0)] * 2


@pytest.mark.slow
def test_its_table_has_the_published_figures_and_protocol(tmp_path):
    source = write_scannet_rooms(tmp_path / "download", ["scene0000_00", "scene0011_00"])
    call("prepare", "--dataset", "scannet", "--source", source, "--data_dir", tmp_path / "data")
    flags = [*SMALL.split()[2:], "--data_dir", tmp_path / "data", "--max_epoch", 1, "--workers", 0]
    call("reproduce", "tr3d", *flags, "--seeds", 1, "--dump_dir", tmp_path)
    table = (tmp_path / "tr3d-scannet.md").read_text()
    assert "| TR3D, published | 72.0 | 57.4 | 72.9 | 59.3 |" in table
    run = tmp_path / "runs/scannet/model-tr3d/seed0"
    assert metrics(run)["protocol"]["name"] == "published"
    assert read_checkpoint(run / "model.safetensors").card.inputs.as_stored
