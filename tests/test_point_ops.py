import subprocess
import sys

import numpy as np
import plyfile
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from votelab import pointnet2
from votelab.pointnet2 import ball_query, furthest_point_sample, knn, reference, use_backend


@st.composite
def clouds(draw, most=700):
    """Two clouds of odd sizes: on a lattice, where ties and duplicates abound, or anywhere."""
    rng = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    scenes = draw(st.integers(1, 3))
    points = torch.rand(scenes, 2 * most, 3, generator=rng)
    points *= torch.tensor(draw(st.sampled_from([(1, 1, 1), (9, 4, 1), (1, 1, 0), (0, 0, 0)])))
    if draw(st.booleans()):
        points = (points * 8).round() / 8
    points += draw(st.sampled_from([0, -3, 1000]))
    sizes = st.sampled_from([1, 2, 127, 128, 129]) | st.integers(1, most)
    return points[:, : draw(sizes)], points[:, -draw(sizes) :]


@given(clouds(), st.integers(1, 200))
def test_sampling_equals_its_definition(pair, count):
    xyz, _ = pair
    assert torch.equal(furthest_point_sample(xyz, count), reference.sample_farthest(xyz, count))


@given(clouds(), st.sampled_from([1e-4, 0.125, 0.2, 0.25, 1.0, 50.0]), st.integers(1, 70))
def test_ball_query_equals_its_definition(pair, radius, num_neighbours):
    assert torch.equal(
        ball_query(radius, num_neighbours, *pair),
        reference.query_balls(*pair, radius, num_neighbours),
    )


@given(clouds(), st.integers(1, 20))
def test_nearest_neighbours_equal_their_definition(pair, count):
    count = min(count, pair[1].shape[1])
    squared, indices = reference.find_nearest(*pair, count)
    found = knn(*pair, count)
    assert torch.equal(found[1], indices)
    assert torch.equal(found[0], squared.sqrt())


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_worked_example_on_a_line(backend):
    xyz = torch.tensor([[[x, 0.0, 0.0] for x in (0, 1, -2, 2, 0.5)]])
    centres = torch.tensor([[[1.0, 0, 0], [9, 0, 0]]])
    with use_backend(backend):
        assert furthest_point_sample(xyz, 7).tolist() == [[0, 2, 3, 1, 4, 0, 0]]
        assert ball_query(1.0, 3, xyz, centres).tolist() == [[[1, 4, 1], [0, 0, 0]]]
        distances, indices = pointnet2.three_nn(centres, xyz)
    assert indices.tolist() == [[[1, 4, 0], [3, 1, 4]]]
    assert distances.tolist() == [[[0, 0.5, 1], [7, 8, 8.5]]]


def test_gathering_grouping_and_interpolation_take_channels_first():
    features = torch.arange(12.0).view(2, 2, 3).requires_grad_()
    index = torch.tensor([[[2, 0, 0]], [[1, 1, 2]]], dtype=torch.int32)
    picked = [[[2, 0, 0], [5, 3, 3]], [[7, 7, 8], [10, 10, 11]]]
    assert pointnet2.gather_operation(features, index[:, 0]).tolist() == picked
    assert pointnet2.grouping_operation(features, index)[:, :, 0].tolist() == picked
    weights = torch.tensor([0.5, 0.25, 0.25]).expand(2, 1, 3)
    blended = pointnet2.three_interpolate(features, index, weights)
    assert blended.tolist() == [[[1], [4]], [[7.25], [10.25]]]
    blended.sum().backward()
    assert features.grad[:, 0].tolist() == [[0.5, 0, 0.5], [0, 0.75, 0.25]]


def test_a_patch_averages_point_features_over_its_distinct_neighbours():
    layer = pointnet2.PatchEmbedding(1, 8, 0.2, 5, pooled_features=2)
    assert layer.mlp[0].linear.in_features == 128
    layer.mlp.forward = lambda densities, beside: beside
    xyz = torch.tensor([[[0, 0, 0], [9, 9, 9], [0.1, 0, 0]]])
    colours = torch.tensor([[[1.0, 0], [7, 8], [0, 3]]])
    inputs = layer(xyz, xyz[:, :2], torch.tensor([[[-1.0], [-2]]]), colours)
    assert inputs[0].tolist() == [[0.5, 1.5, -1], [7, 8, -2]]


def test_points_near_the_origin_are_sampled_like_any_others():
    xyz = torch.rand(1, 1000, 3, generator=torch.Generator().manual_seed(0)) * 0.01
    assert furthest_point_sample(xyz, 500).unique().numel() == 500


def test_half_precision_samples_as_float32_does():
    xyz = torch.rand(2, 500, 3, generator=torch.Generator().manual_seed(0)).half()
    with torch.autocast("cpu"):
        assert torch.equal(
            furthest_point_sample(xyz, 99), reference.sample_farthest(xyz.float(), 99)
        )


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(7, 200, 9), slice(None)])
def test_wild_coordinates_still_give_valid_indices(value, rows):
    xyz = torch.rand(1, 300, 3, generator=torch.Generator().manual_seed(0))
    xyz[0, rows] = value
    for indices in (
        furthest_point_sample(xyz, 50),
        ball_query(0.2, 8, xyz, xyz),
        knn(xyz, xyz, 3)[1],
    ):
        assert indices.min() >= 0 and indices.max() < 300


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match=r"\(B, N, 3\)"):
        furthest_point_sample(torch.zeros(1, 3, 100), 5)
    with pytest.raises(ValueError, match="same batch size"):
        ball_query(0.2, 4, torch.zeros(1, 9, 3), torch.zeros(2, 9, 3))


@pytest.mark.slow
def test_the_first_kernel_leaves_the_thread_count_alone():
    program = (
        "import torch, votelab.pointnet2 as p; torch.set_num_threads(1);"
        "p.furthest_point_sample(torch.rand(1, 9, 3), 3); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1"


def test_sampling_reproduces_the_authors_cuda_kernel(samples):
    def read(name):
        vertex = plyfile.PlyData.read(samples / "scans" / name)["vertex"]
        return torch.tensor(np.stack([vertex[axis] for axis in "xyz"], axis=1), dtype=torch.float32)

    xyz = read("input_pc_sunrgbd.ply").roll(-9650, dims=0)
    picks = furthest_point_sample(xyz[None], 1024)[0]
    assert torch.equal(xyz[picks], read("input_pc_sunrgbd.cuda_seeds.ply"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_searches_agree_with_pointnet2_ops():
    peer = pytest.importorskip("pointnet2_ops.pointnet2_utils")
    # Away from the origin, which the peer's sampling skips.
    xyz = torch.rand(2, 3000, 3, generator=torch.Generator().manual_seed(0)).cuda() + 1
    centres = xyz[:, :200].contiguous()
    assert torch.equal(furthest_point_sample(xyz, 200), peer.furthest_point_sample(xyz, 200))
    assert torch.equal(ball_query(0.2, 16, xyz, centres), peer.ball_query(0.2, 16, xyz, centres))
    torch.testing.assert_close(pointnet2.three_nn(xyz, centres), peer.three_nn(xyz, centres))
