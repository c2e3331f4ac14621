"""Sampling, augmentation, votes, box codings, and what the loss makes of odd scenes."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import ROOMS, batch_of, configured, loss_terms, network_of
from hypothesis import given
from hypothesis import strategies as st
from recorded import arrays
from test_metrics import random_boxes

from votelab import synthetic
from votelab.models.heads.assigners import nearest_objects
from votelab.scenes.augmentation import Augmentation
from votelab.scenes.batches import Batches
from votelab.scenes.inputs import InputConfig, sample_points, with_features
from votelab.scenes.loading import Loader
from votelab.scenes.point_boxes import boxes_around_points, boxes_of_instances, middles_of_points
from votelab.scenes.scene import Scene
from votelab.utils.boxes import contains
from votelab.utils.iou import box_iou
from votelab.utils.targets import Targets

SEEDS = st.integers(0, 2**31)
WILD = Augmentation(flip_y=0.5, turn=180, quarter_turns=0.5, resize=0.3)


def batches(**settings):
    defaults = {"scenes": synthetic.open_split("train", 4), "inputs": InputConfig(num_point=500)}
    return Batches(**defaults | {"scale": 1, "seed": 0, "augmentation": WILD} | settings)


@pytest.mark.parametrize("dataset", ["scannet", "sunrgbd"])
def test_votes_and_heights_match_the_authors(dataset):
    rooms = arrays(f"rooms_{dataset}.npz")
    for room, points in enumerate(rooms["point_clouds"]):
        xyz, boxes = points[:, :3], rooms["boxes"][room][rooms["classes"][room] >= 0]
        instances = np.where(rooms["instance"][room] < len(boxes), rooms["instance"][room], -1)
        scannet = dataset == "scannet"
        centres, votes = boxes[:, :3], boxes_around_points(xyz, boxes)
        if scannet:
            own = boxes_of_instances(xyz, instances, boxes)[instances]
            centres, votes = middles_of_points(xyz, own, centres), own[:, None].repeat(3, axis=1)
        np.testing.assert_array_equal(votes[:, 0] >= 0, rooms["vote_label_mask"][room])
        offsets = (centres[votes] - xyz[:, None]) * (votes >= 0)[..., None]
        np.testing.assert_allclose(offsets.reshape(-1, 9), rooms["vote_label"][room], atol=2e-6)

        config = InputConfig(num_point=len(xyz))
        sample = sample_points(xyz, config, 1, np.random.default_rng(0))
        np.testing.assert_allclose(
            with_features(sample.xyz, None, config)[:, 3], points[:, 3], atol=1e-6
        )


@given(SEEDS, st.booleans())
def test_augmented_boxes_keep_their_points(seed, oriented):
    rng, boxes = np.random.default_rng(seed), random_boxes(seed, 5).numpy()
    boxes[:, 6] *= oriented
    xyz = rng.uniform(-1, 3, (300, 3)).astype(np.float32)
    before = contains(torch.tensor(boxes), torch.tensor(xyz))
    moved_xyz, moved = WILD.move(xyz, boxes, oriented, rng)
    after = contains(torch.tensor(moved), torch.tensor(moved_xyz))
    assert (
        torch.equal(after, before)
        if oriented
        else (after >= before).all() and not moved[:, 6].any()
    )


@given(SEEDS, st.sampled_from([100, 700, 5000]))
def test_voxel_sampling_keeps_one_point_of_each_voxel(seed, count):
    rng = np.random.default_rng(seed)
    lattice = np.indices((9, 9, 9)).reshape(3, -1).T * 0.1
    xyz = lattice.repeat(3, axis=0) + np.array([5e5, -5e6, 0])
    sample = sample_points(xyz, InputConfig(num_point=count, voxel_size=0.05), 1, rng)
    assert len(set(sample.rows)) == len(set(sample.rows // 3)) == min(count, len(lattice))
    np.testing.assert_allclose(
        sample.xyz + sample.frame.origin, xyz[sample.rows], atol=1e-6, rtol=0
    )


@given(SEEDS, st.integers(1, 3000))
def test_the_floor_is_numpys_quantile(seed, count):
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    frame = sample_points(xyz, InputConfig(num_point=100), 1, np.random.default_rng(0)).frame
    assert frame.origin[2] == pytest.approx(np.quantile(xyz[:, 2], 0.0099), abs=1e-12)


@given(SEEDS)
def test_the_direct_coding_gives_each_box_one_code(seed):
    coding, boxes = network_of(configured()).head, random_boxes(seed, 20)
    renamed = boxes[:, [0, 1, 2, 4, 3, 5, 6]] + torch.tensor(
        [0] * 6 + [math.pi / 2], dtype=boxes.dtype
    )
    torch.testing.assert_close(coding.encode(renamed), coding.encode(boxes))
    decoded = torch.cat([boxes[:, :3], coding.decode(coding.encode(boxes))], dim=1)
    assert box_iou(decoded, boxes).min() > 1 - 1e-6


def test_each_epoch_draws_afresh_and_workers_change_nothing():
    def points(epoch, workers):
        job = batches()
        with closing(Loader([job], workers, torch.device("cpu"))) as loader:
            loaded = loader.map(job, [(epoch, [0, 1]), (epoch, [2]), (epoch, [3])])
            return torch.cat([batch.points for batch in loaded])

    second = points(1, 2)
    assert torch.equal(second, points(1, 0))
    assert (second != points(0, 2)).flatten(1).any(dim=1).all()


def test_the_paper_recipe_samples_from_one_pool_of_points():
    inputs = InputConfig(num_point=400, point_pool=500)
    xyz = ROOMS[0].xyz
    draws = [sample_points(xyz, inputs, 1, np.random.default_rng(seed)).rows for seed in range(8)]
    assert len(np.unique(draws)) == 500


def test_padding_is_no_object_at_the_origin():
    boxes = torch.tensor([[[3.0, 0, 0, 1, 1, 1, 0], [0] * 7]])
    targets = Targets(boxes, torch.tensor([[4, -1]]), None, None, None, None)
    row, distance = nearest_objects(torch.zeros(1, 1, 3), targets)
    assert (row.item(), distance.item()) == (0, pytest.approx(3))


@pytest.mark.parametrize("objects", [0, 100])
@pytest.mark.parametrize("recipe", ["paper", "modern"])
def test_the_loss_is_finite_with_no_objects_and_with_a_hundred(recipe, objects):
    scenes, config = (
        synthetic.open_split("train", 1),
        configured(f"--recipe {recipe} --relation arm3d"),
    )
    boxes, labels = random_boxes(0, objects).numpy(), np.zeros(objects, np.int64)
    scene = replace(scenes[0], boxes=boxes, labels=labels, instances=None, facing=None)
    batch = batches(scenes=replace(scenes, read=lambda name: scene))((0, [0]))
    assert (batch.targets.labels >= 0).sum() == objects
    network = network_of(config)
    terms = loss_terms(network, network(batch.points), batch.targets)
    terms["loss"].backward()
    assert 0 < terms["loss"] < 1000
    assert all(p.grad.isfinite().all() for p in network.parameters())


def test_every_object_point_of_a_cropped_room_votes_for_its_own_box():
    """ScanNet's kind of labels: axis-aligned boxes, and instances that are not their rows."""
    room = next(room for room in map(ROOMS.read, ROOMS.names) if len(room.boxes) > 10)
    points = [room.xyz[room.instances == row] for row in range(len(room.boxes))]
    boxes = np.array([[*(p.min(0) + p.max(0)) / 2, *np.ptp(p, axis=0), 0] for p in points])
    shuffled = np.append(np.random.default_rng(0).permutation(len(boxes)) + 5, -1)
    room = replace(room, boxes=boxes, instances=shuffled[room.instances])
    scenes = replace(ROOMS, oriented=False, read=lambda name: room)
    batch = batch_of(configured("--num_point 2000 --no_align_walls --turn 0"), [0], scenes)

    targets, rows = batch.targets, batch.targets.point_boxes[0, :, 0].long()
    assert 0 < (targets.labels >= 0).sum() < len(boxes)
    assert torch.equal(targets.vote_centres, targets.boxes[..., :3])
    own, xyz = targets.boxes[0, rows[rows >= 0]], batch.points[0, rows >= 0, :3]
    assert ((xyz - own[:, :3]).abs() <= own[:, 3:6] / 2 + 1e-4).all()


def test_tiles_that_hold_small_objects_are_drawn():
    floor = np.random.default_rng(0).random((200_000, 3)) * [5, 5, 0.1]
    mug = np.array([[1.0, 1.0, 0.05, 0.1, 0.1, 0.1, 0]])
    room = Scene(name="", xyz=floor, boxes=mug, labels=np.zeros(1, int))
    job = batches(
        scenes=replace(ROOMS, read=lambda name: room, read_in_epoch=None, any_size=True), scale=0.1
    )
    holding = [(job((epoch, [0])).targets.labels >= 0).any() for epoch in range(20)]
    assert 12 <= sum(holding) < 20


def test_a_mosaic_fills_a_views_spare_points_with_another_scene_and_its_boxes():
    config = configured()
    index = next(i for i in range(50) if len(ROOMS[i].xyz) < 10_000)
    alone, mosaic = batch_of(configured("--no_mosaic"), [index]), batch_of(config, [index])
    own = len(alone.points[0].unique(dim=0))
    assert torch.equal(mosaic.points[0, :own], alone.points[0, :own])
    assert len(mosaic.points[0].unique(dim=0)) > own + 1000
    assert mosaic.points[0, own:, 0].min() - alone.points[0, :, 0].max() == pytest.approx(2)

    targets, rows = mosaic.targets, mosaic.targets.point_boxes[0, own:, 0].long()
    assert rows[rows >= 0].min() >= (alone.targets.labels >= 0).sum()
    boxes, xyz = targets.boxes[0, rows[rows >= 0]].clone(), mosaic.points[0, own:, :3][rows >= 0]
    boxes[:, 3:6] += 0.3  # a sensor's errors cross a single view's boxes, but the gap is 2 m
    assert contains(boxes[:, None], xyz[:, None]).all()
    assert torch.equal(targets.vote_centres, targets.boxes[..., :3])


@pytest.mark.parametrize("threads", [1, 2])
def test_loading_on_threads_keeps_the_order_and_passes_an_error_on(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    results = Loader([], 0, torch.device("cpu")).map(lambda x: 1 / x, [*range(1, 30), 0])
    assert [next(results) for _ in range(29)] == [1 / x for x in range(1, 30)]
    with pytest.raises(ZeroDivisionError):
        next(results)
