from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from votelab.scenes.inputs import InputConfig, sample_points
from votelab.scenes.scans.planes import principal_axes
from votelab.scenes.voxels import group, one_a_voxel, voxel_keys

SEEDS = st.integers(0, 2**31)


@given(SEEDS, st.integers(1, 400), st.sampled_from([0.05, 0.3, 9]))
def test_voxels_group_and_count_as_their_indices_do(seed, count, edge):
    xyz, origin = np.random.default_rng(seed).uniform(-1, 1, (count, 3)), np.array([0.1, 0, -0.2])
    indices = np.floor((xyz - origin) / edge)
    steps = np.abs(indices[:, None] - indices).max(axis=2)
    voxels = group(voxel_keys(xyz, origin, edge))
    assert np.array_equal(voxels.firsts[voxels.of_points], (steps == 0).argmax(axis=1))
    assert (np.diff(voxels.firsts) > 0).all()
    sums = voxels.with_neighbours(voxels.counts())
    assert np.array_equal(sums[voxels.of_points], (steps <= 1).sum(axis=1))


def test_voxels_beyond_the_limit_count_towards_the_last():
    voxels = group(np.array([7, 3, 7, 9, 5, 3, 7]), most=2)
    assert voxels.firsts.tolist() == [0, 1] and voxels.of_points.tolist() == [0, 1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("stray", [0, 1e4])  # which makes the grid too large for a bit a voxel
@pytest.mark.parametrize("most", [50, 2000])
def test_each_voxel_keeps_its_first_point_in_the_given_order(stray, most):
    rng = np.random.default_rng(0)
    xyz, order = rng.normal(size=(2000, 3)) * (2, 1, 0.5), rng.permutation(2000)[:1500]
    xyz[7] += stray
    firsts = np.unique(np.floor(xyz[order] / 0.5), axis=0, return_index=True)[1]
    found = one_a_voxel(voxel_keys(xyz, np.zeros(3), 0.5), order, most)
    assert np.array_equal(found, order[np.sort(firsts)][:most])


def test_a_small_view_is_padded_less_than_a_sparse_room_with_as_many_voxels():
    config = InputConfig(num_point=16_384, voxel_size=0.05, whole_rooms=True, pad_views=False)
    sparse, rng = np.indices((50, 60, 1)).reshape(3, -1).T * 0.1, np.random.default_rng(0)
    view = sparse.repeat(3, axis=0)
    assert len(sample_points(view, config, 1, rng).xyz) == 4096
    assert len(sample_points(view, replace(config, pad_views=True), 1, rng).xyz) == 16_384
    assert len(sample_points(sparse, config, 1, rng).xyz) == 16_384


@given(SEEDS, st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([0, 0.01, 0.3]))
def test_principal_axes_are_lapacks(seed, unit, thickness):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    points = unit * (rng.normal(size=(20, 12, 3)) * (2, 1, thickness) @ turn + 1000)
    offsets = points - points.mean(axis=1, keepdims=True)
    expected, directions = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    variances, normals = principal_axes(points)
    np.testing.assert_allclose(variances, expected, atol=1e-6 * expected.max())
    np.testing.assert_allclose(abs((normals * directions[..., 0]).sum(axis=1)), 1, atol=1e-6)
