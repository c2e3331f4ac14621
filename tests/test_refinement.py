"""The second look at each box, and which way objects face."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import ROOMS, batch_of, configured, loss_terms, network_of
from hypothesis import given
from hypothesis import strategies as st

from votelab.engine.training.start import make_card
from votelab.models import Proposals
from votelab.models.heads import Assignment
from votelab.models.proposals import seed_targets
from votelab.models.refinement import Facing, Look
from votelab.models.refinement.attention import FOCUS, BoxAttention
from votelab.pointnet2 import plain_layers
from votelab.pointnet2.boxes import box_counts
from votelab.scenes.augmentation import Augmentation
from votelab.utils.boxes import contains, rotate, wrap_angle
from votelab.utils.targets import IGNORED, Targets

LOOKING = configured("--refinement second_look --facing_weight 0.5 --num_point 4096")
SEEDS = st.integers(0, 2**31)


def random_boxes(count):
    centres, sizes = torch.rand(2, count, 3) * 6 - 3, torch.rand(2, count, 3) * 3 + 0.3
    return torch.cat([centres, sizes, torch.rand(2, count, 1) * 8 - 4], dim=-1)


@given(SEEDS, st.integers(1, 400), st.integers(2, 7))
def test_box_counts_equal_their_definition_and_sum_to_the_points_inside(seed, points, nodes):
    torch.manual_seed(seed)
    xyz, boxes = torch.rand(2, points, 3) * 4 - 2, random_boxes(11)
    padded = torch.cat([xyz, xyz[:, :1].expand(-1, seed % 50, -1)], dim=1)
    counts = box_counts(padded, boxes, nodes)
    with plain_layers():
        torch.testing.assert_close(counts, box_counts(padded, boxes, nodes), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(counts.sum(dim=-1), contains(boxes, xyz).sum(dim=-1).float())


def test_box_counts_of_a_worked_example():
    """The box's own x runs along the scene's y, and the point lies a quarter of it that way."""
    box = torch.tensor([[[5, 5, 1, 4, 1, 2, math.pi / 2]]])
    counts = box_counts(torch.tensor([[[5.0, 6, 1], [6, 5, 1]]]), box, 3).view(3, 3, 3)
    assert counts[1:, 1, 1].tolist() == pytest.approx([0.5, 0.5])
    assert counts.sum().item() == pytest.approx(1)


@pytest.mark.parametrize("fault", [math.nan, math.inf, 1e30])
def test_a_box_of_a_diverged_network_counts_nothing(fault):
    boxes = torch.ones(1, 3, 7)
    boxes[0, 0, 0] = boxes[0, 1, 2] = boxes[0, 2, :2] = fault
    assert not box_counts(torch.rand(1, 100, 3), boxes, 6).any()


@given(SEEDS)
def test_attention_falls_as_a_gaussian_in_the_boxs_own_measure(seed):
    torch.manual_seed(seed)
    attention = BoxAttention(8, 5).double()
    attention.query.weight.data.zero_(), attention.query.bias.data.zero_()
    attention.out = torch.nn.Identity()
    boxes, xyz = random_boxes(6).double(), torch.rand(2, 40, 3).double() * 6 - 3
    salience, features, sources = (torch.randn(2, *n).double() for n in ([40], [6, 8], [40, 5]))
    where = attention(features, boxes, sources, xyz, salience).unflatten(-1, (len(FOCUS), -1))

    offsets = rotate(xyz[:, None] - boxes[:, :, None, :3], -boxes[..., 6:])  # (B, K, N, 3)
    squared = (2 * offsets / boxes[:, :, None, 3:6]).square().sum(dim=-1)
    for head, focus in enumerate(FOCUS):
        weights = (salience[:, None] - focus * squared).softmax(dim=-1)
        expected = (weights[..., None] * offsets).sum(dim=2).tanh()
        torch.testing.assert_close(where[:, :, head, -3:], expected)


@given(SEEDS)
def test_boxes_come_back_from_the_frames_of_others(seed):
    torch.manual_seed(seed)
    look, boxes = Look(random_boxes(5), None, None, None), random_boxes(5)
    look = look._replace(proposals=Proposals(look.in_the_frames(boxes), None, None))
    torch.testing.assert_close(look.in_the_scene().boxes, boxes)
    assert not look.in_the_frames(look.frames)[..., [0, 1, 2, 6]].any()


def test_a_new_second_look_changes_boxes_far_less_than_a_new_head_and_every_weight_learns():
    network, batch = network_of(LOOKING), batch_of(LOOKING, [0, 1])
    output = network(batch.points)
    before, after = output.first.center, output.proposals.center
    assert 0 < (after - before).norm() < (before - output.clusters.xyz).norm() / 3
    terms = loss_terms(network, output, batch.targets)
    assert {"iou", "first_iou", "facing"} <= terms.keys()
    terms["loss"].backward()
    assert [name for name, p in network.named_parameters() if not p.grad.any()] == []


@pytest.mark.parametrize(
    ("flags", "oriented"),
    [
        ("--relation arm3d", False),
        ("--relation arm3d --head binned --first_weight 0", True),
        ("--relation 3drm --head binned --model boxnet", False),
    ],
)
def test_no_parameter_is_left_out_of_a_step_as_several_processes_require(flags, oriented):
    config = configured(f"--refinement second_look --num_point 4096 {flags}")
    scenes = replace(ROOMS, oriented=oriented)
    card = make_card(config, scenes)
    card = replace(card, other_classes=("crate",), mean_sizes=(*card.mean_sizes, (1, 1, 1)))
    network, batch = card.build(), batch_of(config, [0], scenes)
    with plain_layers():
        output = network(batch.points)
    loss_terms(network, output, batch.targets)["loss"].backward()
    assert [n for n, p in network.named_parameters() if p.grad is None] == []
    assert all(p.grad.isfinite().all() for p in network.parameters())
    assert oriented or not output.proposals.boxes[..., 6].any()


@pytest.mark.parametrize("head", ["direct", "binned"])
def test_its_losses_do_not_depend_on_where_the_room_lies(head):
    config = configured(f"--refinement second_look --head {head} --num_point 4096")
    network, (points, _, targets) = network_of(config), batch_of(config, [0])
    output, shift = network(points), torch.tensor([30.0, -20, 0, 0, 0, 0, 0])
    on_seeds = seed_targets(output.seeds, targets, 0)
    assigned = network.assigner.assign_targets(output.clusters, on_seeds, targets)
    here = network.second_look.loss(output.look, {}, assigned, targets)
    there = network.second_look.loss(
        output.look._replace(frames=output.look.frames + shift),
        {},
        assigned._replace(boxes=assigned.boxes + shift),
        targets._replace(boxes=targets.boxes + shift),
    )
    assert here["center"].total > 0
    torch.testing.assert_close(there, here, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("head", "relation"), [("direct", "3drm"), ("binned", "none")])
@torch.no_grad()
def test_trained_weights_lose_nothing_by_a_new_second_look(head, relation):
    config = configured(flags := f"--num_point 4096 --head {head}")
    source = network_of(config)
    target = network_of(configured(f"{flags} --relation {relation} --refinement second_look"))
    target.adapt_from(source)
    points = batch_of(config, [0]).points
    before, after = (network.eval()(points).proposals for network in (source, target))
    torch.testing.assert_close(after[:3], before[:3], atol=1e-4, rtol=1e-4)


def test_ignored_points_are_taught_neither_as_objects_nor_as_background():
    room = ROOMS[0]
    unseen = replace(
        room, instances=np.full(len(room.xyz), -1), ignored=np.ones(len(room.xyz), bool)
    )
    config = replace(LOOKING, augmentation=Augmentation())
    batch = batch_of(config, [0], replace(ROOMS, read=lambda name: unseen))
    assert (batch.targets.point_boxes == IGNORED).all()
    network = network_of(config)
    output = network(batch.points)
    assert seed_targets(output.seeds, batch.targets, 0.6).ignored.all()
    assert loss_terms(network, output, batch.targets)["loss"] == 0


@given(SEEDS)
def test_a_front_turns_and_mirrors_with_its_object(seed):
    rng = np.random.default_rng(seed)
    facing = rng.uniform(-4, 4)
    box, nose = [1, 2, 0, 1, 1, 1, 0.3, facing], [1 + np.cos(facing), 2 + np.sin(facing), 0]
    wild = Augmentation(flip_y=0.5, turn=180, quarter_turns=0.5, resize=0.2)
    (nose,), (box,) = wild.move(np.array([nose]), np.array([box]), seed % 2 == 0, rng)
    x, y, _ = nose - box[:3]
    assert wrap_angle(math.atan2(y, x) - box[7]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("oriented", "expected"), [(True, 0.2 + math.pi / 2), (False, 2.0)])
def test_only_classes_that_were_labelled_with_a_front_get_one(oriented, expected):
    task = replace(network_of(LOOKING).task, classes=("chair", "table", "crate"), oriented=oriented)
    facing, rows = Facing(8, task, 1.0), torch.tensor([[0, 1]] * 2)
    # The second scene has no facing at all, so it says nothing of its chair or its crate.
    labels, angles = torch.tensor([[0, 1], [0, 2]]), torch.tensor([[2.0, math.nan], [math.nan] * 2])
    targets = Targets(None, labels, None, None, None, angles)
    assigned = Assignment(None, labels, torch.ones(2, 2, dtype=torch.bool), None, rows)
    vector = torch.tensor([math.cos(2.0), math.sin(2.0)])
    terms = facing.loss(vector.expand(2, 2, 2), assigned, targets)
    assert (terms["facing"].total, terms["facing"].size) == (pytest.approx(0), 1)
    terms["has_front"].total.backward()
    facing.has_front.data -= facing.has_front.grad

    proposals = Proposals(torch.full((1, 3, 7), 0.2), None, torch.eye(3)[None])
    found = facing.decode(vector.expand(1, 3, 2), proposals)
    np.testing.assert_allclose(found[0], [expected, math.nan, math.nan], atol=1e-6)


def test_new_labels_can_give_a_front_to_a_class_that_the_initial_weights_denied_one():
    source, target = network_of(LOOKING), network_of(LOOKING)
    source.facing.has_front.data[:2] = torch.tensor([8.0, -8.0])
    target.adapt_from(source)
    assert target.facing.has_front[:2].tolist() == [8, 0]
