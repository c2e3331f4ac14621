"""The compact backbone: its two operations, and how it and its input follow a room's size."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from building import ROOMS, batch_of, configured, loss_terms, network_of
from hypothesis import given
from hypothesis import strategies as st
from test_point_ops import clouds

from votelab.models import Seeds
from votelab.models.backbones.compact import POINTS, SPARSER
from votelab.models.proposals import Consensus, Votes, seed_targets
from votelab.models.proposals.consensus import SEED_SPACING
from votelab.pointnet2 import Pooling, ball_query, gather_rows, plain_layers
from votelab.pointnet2.pooling import NODES, ball_density, ball_maximum
from votelab.scenes.inputs import LARGEST_ROOM, InputConfig, sample_points, with_features
from votelab.utils.settings import updated

MODERN = configured()
RADII = st.sampled_from([0.125, 0.3, 2.0])


def network(**flags):
    return network_of(updated(MODERN, flags))


@given(clouds(300), RADII, st.integers(1, 20), st.sampled_from([1, 7, 96]))
def test_the_maximum_and_its_gradient_equal_their_definition(pair, radius, slots, channels):
    pair = [xyz - pair[0][:, :1] for xyz in pair]  # as a network sees a room
    members = ball_query(radius, slots, *pair)
    rng = torch.Generator().manual_seed(slots)
    values = torch.randn(*pair[0].shape[:2], channels, generator=rng).requires_grad_()
    slopes = torch.randn(3, channels, generator=rng)
    inputs = [x.clone().requires_grad_() for x in (values, *pair, slopes)]
    given_gradient, results = torch.randn(*members.shape[:2], channels, generator=rng), []
    for plain in (False, True):
        with plain_layers(plain):
            best = ball_maximum(*inputs, members)
        results.append([best, *torch.autograd.grad(best, inputs, given_gradient)])
    for ours, plain in zip(*results, strict=True):  # their sums are rounded in another order
        assert (ours - plain).abs().max() <= 1e-5 * (plain.abs().max() + given_gradient.norm())


def test_the_maximum_of_bfloat16_values_is_that_of_float32_rounded():
    torch.manual_seed(0)
    values, xyz, slopes = (
        torch.randn(2, 90, 40).bfloat16(),
        torch.rand(2, 90, 3),
        torch.randn(3, 40),
    )
    given = xyz, xyz[:, :30], slopes, ball_query(0.4, 9, xyz, xyz[:, :30])
    results = []
    for x in values.clone().requires_grad_(), values.float().requires_grad_():
        best = ball_maximum(x, *given)
        results.append([best, *torch.autograd.grad(best, x, values[:, :30].to(x.dtype))])
    assert all(torch.equal(half, full.bfloat16()) for half, full in zip(*results, strict=True))


@given(clouds(300), RADII, st.integers(1, 50))
def test_the_density_equals_its_definition_and_sums_to_one(pair, radius, slots):
    arguments = *pair, ball_query(radius, slots, *pair), radius
    ours = ball_density(*arguments).square()
    with plain_layers():
        torch.testing.assert_close(ours, ball_density(*arguments).square())
    torch.testing.assert_close(ours.sum(dim=-1), torch.ones(ours.shape[:2]))


def test_the_density_of_a_worked_example():
    xyz = torch.tensor([[[0, 0, 0], [0.1, 0, -0.025], [9, 9, 9]]])
    members = ball_query(0.2, 4, xyz, xyz[:, :1])
    expected = torch.zeros(NODES, NODES, NODES)
    expected[2, 2, 2], expected[3, 2, 2], expected[3, 2, 1] = 0.5, 0.375, 0.125
    torch.testing.assert_close(
        ball_density(xyz, xyz[:, :1], members, 0.2)[0, 0], expected.flatten().sqrt()
    )


def test_pooling_is_a_linear_map_of_each_member_then_the_maximum():
    torch.manual_seed(0)
    layer, xyz, features = Pooling(5, 8, radius=0.4), torch.rand(2, 60, 3), torch.randn(2, 60, 5)
    members = ball_query(0.4, 6, xyz, centres := xyz[:, :9])
    offsets = (gather_rows(xyz, members) - centres[:, :, None]) / 0.4
    mapped = layer.features(gather_rows(features, members)) + layer.offsets(offsets)
    expected = layer.norm(mapped.amax(dim=2))
    torch.testing.assert_close(layer(xyz, features, centres, members), expected)


@pytest.mark.parametrize(("side", "kept"), [(8, 100), (15, 225), (40, 100 * LARGEST_ROOM)])
def test_detection_sees_a_whole_room_and_training_a_part_as_dense(side, kept):
    lattice = np.indices((side, side, 1)).reshape(3, -1).T * 0.1
    config = InputConfig(num_point=100, voxel_size=0.05, whole_rooms=True)
    whole = sample_points(lattice, config, 1, np.random.default_rng(0))
    assert (len(whole.xyz), len(set(whole.rows))) == (kept, min(kept, side**2))
    part = sample_points(lattice, config, 1, np.random.default_rng(0), training=True)
    assert (len(part.xyz), len(set(part.rows))) == (100, min(100, side**2))
    distances = np.linalg.norm(lattice - lattice[part.rows[0]], axis=1)
    left_out = np.setdiff1d(whole.rows, part.rows)
    assert (distances[left_out] >= distances[part.rows].max() - 1e-9).all()


def test_objects_outside_the_part_are_no_targets():
    room = ROOMS[0]
    far = np.array([[40, 0, 0.5, 1, 1, 1, 0]])
    room = replace(
        room, boxes=np.vstack([room.boxes, far]), labels=np.append(room.labels, 0), facing=None
    )
    targets = batch_of(
        configured("--no_mosaic"), [0], replace(ROOMS, read=lambda name: room)
    ).targets
    assert 0 < (targets.labels >= 0).sum() < len(room.labels) and targets.boxes.abs().max() < 20


@pytest.mark.parametrize(
    ("attention", "points", "seeds", "proposals"),
    [
        ("none", 100, 256, 128),
        ("point_transformer", 3000, 256, 128),
        ("none", POINTS, 1024, 128),
        ("se", 2 * POINTS, 2048, 256),
        ("caa", 2 * POINTS, 1024, 128),
    ],
)
def test_seeds_and_proposals_follow_the_cloud_where_they_can(attention, points, seeds, proposals):
    with torch.no_grad():
        output = network(attention=attention).eval()(torch.rand(1, points, 4) * 4)
    assert (output.seeds.xyz.shape[1], output.proposals.boxes.shape[1]) == (seeds, proposals)


def test_a_floor_gets_far_fewer_seeds_than_a_table_top_as_large():
    sheet = np.random.default_rng(0).random((POINTS // 2, 3)) * [4, 4, 0]
    xyz = np.vstack([sheet, sheet + np.array([0, 0, 0.75])])
    with torch.no_grad():
        seeds = network().backbone(torch.from_numpy(with_features(xyz, None, MODERN.inputs))[None])
    on_floor = int((seeds.xyz[..., 2] == 0).sum())
    # The ratio of the areas, and a little more, since sampling favours borders.
    assert 1 / SPARSER**2 < on_floor / (1024 - on_floor) < 1.3 / SPARSER**2


def test_a_proposal_answers_for_its_seeds_object_and_small_objects_weigh_more():
    batch = batch_of(MODERN, [0, 1])
    model, targets = network(), batch.targets
    output = model(batch.points)
    on_seeds = seed_targets(output.seeds, targets, model.config.seed_balance)
    objects = targets.point_boxes[..., 0].gather(1, output.seeds.indices.long())
    own = objects.gather(1, output.clusters.indices)
    matched = model.assigner.assign_targets(output.clusters, on_seeds, targets)
    assert (own >= 0).sum() > 20 and matched.positive[own >= 0].all()
    centres = gather_rows(targets.vote_centres, own.clamp(min=0))
    assert torch.equal(matched.boxes[own >= 0][:, :3], centres[own >= 0])

    weights, on_object = on_seeds.weights[0], objects[0] >= 0
    seeds_on_the_same = (objects[0, :, None] == objects[0]).sum(dim=1)[on_object]
    assert not weights[~on_object].any()
    assert (weights[on_object][seeds_on_the_same.argsort()].diff() <= 0).all()
    assert weights.max() > 1.5 * weights[on_object].min()


def test_the_kernels_and_the_plain_layers_give_the_network_one_loss_and_gradient():
    batch, results = batch_of(MODERN, [0, 1]), []
    for plain in (False, True):
        model = network(cluster_sampling="seed_fps")
        with plain_layers(plain):
            loss = loss_terms(model, model(batch.points), batch.targets)["loss"]
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        results.append((loss, torch.cat([gradient.flatten() for gradient in gradients])))
    (loss, gradient), (plain_loss, plain_gradient) = results
    assert loss.item() == pytest.approx(plain_loss.item(), rel=1e-4)
    assert (gradient - plain_gradient).norm() < 0.02 * plain_gradient.norm()


def test_the_consensus_of_perfect_votes_is_their_seeds_extent_and_class():
    torch.manual_seed(0)
    centre, size = torch.tensor([1.0, 2, 0.4]), torch.tensor([1.6, 0.8, 0.7])
    signs = torch.cartesian_prod(*[torch.tensor([-0.5, 0.5])] * 3)
    # Eight seeds on an object's corners, one of the background that votes with them, and a far one.
    xyz = torch.cat([centre + size * signs, torch.tensor([[4.0, 2, 0], [9, 9, 0]])])[None]
    votes = Votes(torch.cat([centre.expand(9, 3), xyz[0, 9:]])[None], None)
    logits = torch.tensor([[0, 9.0, 0]] * 8 + [[0, 0, 20], [9, 0, 0]])[None]
    cluster = (centre + 0.05)[None, None]
    prior = Consensus(8, 0.3).eval()(Seeds(xyz, None, None), logits, votes, cluster)
    torch.testing.assert_close(cluster + prior.offset, centre[None, None])
    torch.testing.assert_close(prior.log_size.exp()[0, 0], size + SEED_SPACING)
    torch.testing.assert_close(prior.class_logits[0, 0], torch.tensor([0, 9.0]))
