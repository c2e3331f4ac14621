"""TR3D against values recorded from the authors' code on MinkowskiEngine, plain and fast."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import recorded
import torch
from recorded import assert_near, under

from votelab.engine.checkpoints import Checkpoint, restore
from votelab.engine.checkpoints.tr3d import convert, import_tr3d, our_name
from votelab.engine.inference.postprocessing import BY_CLASS, detections
from votelab.engine.tr3d_recipes import BENCHMARKS
from votelab.models import Proposals, total_loss
from votelab.models.heads import anchor_free
from votelab.pointnet2 import plain_layers
from votelab.sparse import max_pool
from votelab.utils.iou import box_iou
from votelab.utils.targets import Targets

TOLERANCE = json.loads((recorded.FOLDER / "tr3d/cases.json").read_text())["tolerances"]
LAYERS = recorded.arrays("tr3d/layers.npz")
each_model = pytest.mark.parametrize("dataset", ["scannet", "sunrgbd"])


@pytest.fixture(params=["plain", "fast"])
def either_way(request):
    with plain_layers(request.param == "plain"):
        yield


def use_the_authors_distance(monkeypatch):
    """For oriented boxes, they take the difference in dx where that in z belongs."""

    def squared_distance(boxes, truth):
        return (boxes - truth)[..., [0, 1, 3]].square().sum(dim=-1)

    monkeypatch.setattr(anchor_free, "squared_distance", squared_distance)


@cache
def published(dataset):
    card, weights = import_tr3d({"state_dict": recorded.weights(f"tr3d/tr3d_{dataset}")})
    levels = {"small_classes": BENCHMARKS[dataset].small_classes}  # as the recipe sets them
    return Checkpoint(replace(card, model=card.model | levels), weights)


def load(dataset):
    values = recorded.arrays(f"tr3d/tr3d_{dataset}.npz")
    points = np.concatenate([values["xyz"], values["rgb"] / np.float32(255)], axis=2)
    model = restore(published(dataset))
    boxes, labels = torch.zeros(2, 16, 7), torch.full((2, 16), -1)
    for scene in range(2):
        count = len(values[f"classes/{scene}"])
        boxes[scene, :count] = torch.from_numpy(values[f"boxes/{scene}"])
        labels[scene, :count] = torch.from_numpy(values[f"classes/{scene}"])
    labelled = torch.ones(2, len(model.task.classes), dtype=torch.bool)
    no_boxes = torch.full((*points.shape[:2], 3), -1)
    targets = Targets(boxes, labels, no_boxes, boxes[..., :3], labelled, boxes[..., 6] * torch.nan)
    return model, torch.from_numpy(points), targets, values


def heads_by_level(sites):
    return torch.cat([sites.codes, sites.logits], dim=1).split([*map(sum, sites.counts)])


@pytest.mark.parametrize("kind", ["aligned", "oriented"])
def test_boxes_decode_and_score_as_recorded(kind, monkeypatch):
    values = {key: torch.from_numpy(x) for key, x in under(LAYERS, f"box_{kind}/").items()}
    if kind == "oriented":
        use_the_authors_distance(monkeypatch)
    codes = values["r"].clone().requires_grad_()
    boxes = anchor_free.decode(values["location"], codes)
    loss = anchor_free.distance_iou_loss(boxes, values["truth"])
    loss.sum().backward()
    iou = box_iou(boxes, values["truth"])
    for name, found in {"boxes": boxes, "iou": iou, "loss": loss, "r_grad": codes.grad}.items():
        assert_near(found, values[name], TOLERANCE["layers"], name)


@pytest.mark.parametrize("kind", ["aligned", "oriented"])
def test_nms_keeps_the_recorded_boxes(kind):
    values = {key: torch.from_numpy(x) for key, x in under(LAYERS, f"nms_{kind}/").items()}
    logits = values["scores"].logit()[:, None]
    steps = replace(BY_CLASS, conf_thresh=0)
    boxes, *_ = detections(Proposals(values["boxes"], None, logits), None, steps)
    assert torch.equal(boxes, values["boxes"][values["keep"]])


@pytest.mark.slow
@each_model
def test_every_stage_and_detection_is_as_recorded(dataset, either_way):
    model, points, _, values = load(dataset)
    values, neck, stages = under(values, "eval/"), model.neck, {}
    modules = {"stem": model.backbone.stem, "up1": neck.up[0], "up2": neck.up[1]}
    modules |= {f"layer{i + 1}": stage for i, stage in enumerate(model.backbone.stages)}
    modules |= {f"level{i}": out for i, out in enumerate(neck.out)}
    for name, module in modules.items():
        module.register_forward_hook(lambda _, x, y, name=name: stages.update({name: y}))
    with torch.no_grad():
        output = model(points)

    for name, x in (stages | {"pool": max_pool(stages["stem"])}).items():
        step, stage = 61 if len(x.sites) > 1000 else 7, under(values, f"{name}/")
        assert_near(x.features[::step, ::8], stage["features"], TOLERANCE["eval/features"], name)
        if not name.startswith("up"):
            assert np.array_equal(x.sites.coordinates, stage["coords"]), name
            assert_near(x.features.mean(dim=1), stage["row_mean"], TOLERANCE["eval/row_mean"], name)
    for level, head in enumerate(heads_by_level(output.sites)):
        assert_near(head[::23], values[f"level{level}/head"], TOLERANCE["eval/head"])

    assert output.proposals.boxes.shape == (2, 1000, 7)
    for scene in range(2):
        boxes, labels, scores, _ = detections(output.proposals.of_scene(scene), None, BY_CLASS)
        theirs = {k: x[values["det/scene"] == scene] for k, x in under(values, "det/").items()}
        assert np.array_equal(labels, theirs["class"])
        gaps = torch.cdist(torch.from_numpy(theirs["boxes"]), boxes, p=torch.inf).numpy()
        order = (gaps + (theirs["class"][:, None] != labels)).argmin(axis=1)  # close scores swap
        assert len(set(order)) == len(labels)
        assert_near(boxes[order], theirs["boxes"], TOLERANCE["eval/det/boxes"])
        assert_near(scores[order], theirs["score"], TOLERANCE["eval/det/score"])


def check_targets_and_loss(model, output, targets, values):
    rows, scenes, objects = model.head.assign_targets(output.sites, targets)
    levels = rows >= sum(output.sites.counts[0])
    voxels = (output.sites.locations[rows] * 100).round().long()
    positives = torch.column_stack([scenes, levels, voxels, objects])
    assert sorted(positives.tolist()) == values["positives"].tolist()
    terms = total_loss(model.loss(output, targets))
    for ours, theirs in ("box", "loss/bbox_loss"), ("class", "loss/cls_loss"):
        expected = pytest.approx(values[theirs], rel=TOLERANCE["train/loss (relative)"])
        assert terms[ours].item() == expected
    return terms["loss"]


@pytest.mark.slow
@each_model
def test_a_training_step_is_as_recorded(dataset, either_way, monkeypatch):
    model, points, targets, values = load(dataset)
    if dataset == "sunrgbd":
        use_the_authors_distance(monkeypatch)
    values, output = under(values, "train/"), model.train()(points)
    for level, head in enumerate(heads_by_level(output.sites)):
        assert_near(head[::61], values[f"level{level}/head"], TOLERANCE["train/head"])
    loss = check_targets_and_loss(model, output, targets, values)
    assert loss.item() == pytest.approx(values["loss/loss"], rel=TOLERANCE["train/loss (relative)"])
    model.head.config = replace(model.head.config, nearest_object_only=False)
    check_targets_and_loss(model, output, targets, under(values, "m/"))

    loss.backward()
    errors = recorded.gradient_errors(model, values, our_name)
    assert errors.max() < TOLERANCE["train/grad_norms, each"]
    assert np.median(errors) < TOLERANCE["train/grad_norms, median"]
    theirs = values["grad/backbone.conv1.kernel"]
    error = np.linalg.norm(
        model.backbone.stem.conv.kernel.grad.view(27, 3, -1)[..., ::8].numpy() - theirs
    )
    assert error < TOLERANCE["train/grad (relative L2)"] * np.linalg.norm(theirs)
    for name, expected in convert(under(values, "bn/")).items():
        assert_near(model.get_buffer(name), expected, TOLERANCE["train/bn"], name)


@pytest.mark.slow
@each_model
def test_the_backward_pass_is_as_recorded_in_float64(dataset, monkeypatch):
    model, points, targets, values = load(dataset)
    if dataset == "sunrgbd":
        use_the_authors_distance(monkeypatch)
    means = model.double().train().loss(model(points.double()), targets)
    loss = sum(mean.weight * mean.total / mean.size for mean in means.values())
    loss.backward()
    values, tolerance = under(values, "train/"), TOLERANCE["train/float64 (relative)"]
    assert loss.item() == pytest.approx(values["float64/loss"], rel=tolerance)
    errors = recorded.gradient_errors(model, values | under(values, "float64/"), our_name)
    assert errors.max() < tolerance
