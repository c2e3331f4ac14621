"""The sparse layers against MinkowskiEngine's recorded values, plain and fast."""

import pytest
import recorded
import torch
from hypothesis import given
from hypothesis import strategies as st
from recorded import assert_near
from torch import nn
from torch.nn import functional

from votelab.models import OutputLayer
from votelab.pointnet2 import plain_layers
from votelab.sparse import (
    Convolution,
    GenerativeConvolution,
    NormedConvolution,
    Sites,
    SparseTensor,
    max_pool,
    operators,
    voxelise,
)
from votelab.sparse.cpu import convolution
from votelab.sparse.sites import REACH, keys_of
from votelab.utils.errors import InputError

LAYERS = recorded.arrays("tr3d/layers.npz")
TOLERANCE = 5e-5


@pytest.fixture(params=["plain", "fast"])
def either_way(request):
    with plain_layers(request.param == "plain"):
        yield


def case(name):
    return {key: torch.from_numpy(x) for key, x in recorded.under(LAYERS, f"{name}/").items()}


def tensor_of(coordinates, features, stride):
    return SparseTensor(Sites(keys_of(coordinates), int(stride)), features.requires_grad_())


def random_tensor(seed, count, channels, side=6, stride=2):
    rng = torch.Generator().manual_seed(seed)
    xyz = torch.randint(-side, side, (count, 3), generator=rng) * stride
    scenes = torch.randint(2, (count, 1), generator=rng)
    sites = Sites(keys_of(torch.cat([scenes, xyz], dim=1)).unique(), stride)
    return SparseTensor(sites, torch.randn(len(sites), channels, generator=rng).requires_grad_())


def check_layer(layer, values, parameters=()):
    x = tensor_of(values["coords"], values["features"].clone(), values["stride"])
    y = layer(x)
    assert y.sites.stride == values["out_stride"]
    assert y.sites.coordinates.tolist() == values["out_coords"].tolist()
    assert_near(y.features, values["out_features"], TOLERANCE)
    (y.features * values["out_grad"]).sum().backward()
    for name, tensor in {"features": x.features, **dict(parameters)}.items():
        assert_near(tensor.grad, values[f"{name}_grad"], TOLERANCE, name)


@pytest.mark.parametrize(
    ("name", "size", "stride"),
    [
        ("order_conv", 3, 1),
        ("conv_k3_s1", 3, 1),
        ("conv_k3_s2", 3, 2),
        ("conv_k2_s2", 2, 2),
        ("conv_k1_s2", 1, 2),
        ("order_generative", 3, None),
        ("generative", 3, None),
    ],
)
def test_a_convolution_is_minkowski_engines(name, size, stride, either_way):
    values = case(name)
    shape = *values["kernel"].shape[1:], size
    layer = Convolution(*shape, stride) if stride else GenerativeConvolution(*shape)
    layer.load_state_dict({"kernel": values["kernel"].flatten(0, 1)})
    values["kernel_grad"] = values["kernel_grad"].flatten(0, 1)
    check_layer(layer, values, layer.named_parameters())


def test_a_pointwise_convolution_is_a_linear_layer(either_way):
    values, layer = case("conv_k1_s1"), OutputLayer(2, 3)
    layer.load_state_dict({"weight": values["kernel"].T, "bias": values["bias"][0]})
    check_layer(lambda x: x.with_features(layer(x.features)), values)
    assert_near(layer.weight.grad.T, values["kernel_grad"], TOLERANCE)
    assert_near(layer.bias.grad[None], values["bias_grad"], TOLERANCE)


def test_max_pooling_is_minkowski_engines(either_way):
    check_layer(max_pool, case("max_pool"))


def test_the_norm_is_minkowski_engines(either_way):
    values, layer = case("batch_norm"), NormedConvolution(Convolution(2, 2, size=1), relu=False)
    layer.conv.kernel = nn.Parameter(torch.eye(2))
    layer.norm.load_state_dict({name: values[f"bn.{name}"] for name in ("weight", "bias")}, False)
    check_layer(layer, values, layer.norm.named_parameters("bn"))
    for name, statistic in layer.norm.named_buffers():
        assert_near(statistic, values[f"after/bn.{name}"], TOLERANCE)


def test_a_sum_lies_on_the_union(either_way):
    values = case("union")
    one, other = (
        tensor_of(values[f"{side}coords"], values[f"{side}features"], 2) for side in ("", "other_")
    )
    for total in one + other, other + one:
        assert total.sites.coordinates.tolist() == values["out_coords"].tolist()
        assert_near(total.features, values["out_features"], TOLERANCE)


def test_a_voxel_keeps_its_first_point(either_way):
    values = case("voxelise")
    x = voxelise(*values["points"].split(3, dim=2), edge=0.01)
    assert x.sites.coordinates.tolist() == values["out_coords"].tolist()
    assert torch.equal(x.features, values["out_features"])


@pytest.mark.parametrize("x", [float("nan"), float("inf"), -0.011 * REACH])
def test_a_point_that_no_key_can_hold_is_refused(x):
    with pytest.raises(InputError, match="not finite, or lies over"):
        voxelise(torch.tensor([[[0, 0, 0], [x, 0, 0]]]), torch.ones(1, 2, 1), edge=0.01)


@given(st.integers(0, 2**31), st.integers(1, 200), st.sampled_from([1, 2]))
def test_a_convolution_is_a_dense_one_read_at_its_sites(seed, count, stride):
    x, layer = random_tensor(seed, count, 3, side=4, stride=1), Convolution(3, 5, stride=stride)
    grid, (scene, *place) = torch.zeros(2, 8, 8, 8, 3), x.sites.coordinates.T
    grid[scene, *(axis + 4 for axis in place)] = x.features
    weight = layer.kernel.view(3, 3, 3, 3, 5).permute(4, 3, 2, 1, 0)
    dense = functional.conv3d(grid.movedim(4, 1), weight, stride=stride, padding=1).movedim(1, 4)
    y = layer(x)
    scene, *place = y.sites.coordinates.T
    torch.testing.assert_close(y.features, dense[scene, *((axis + 4) // stride for axis in place)])


def results(layer, x):
    y = layer(x).features
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    return y, *torch.autograd.grad((y * weights).sum(), [x.features, *layer.parameters()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Convolution(64, 33),
        lambda: Convolution(64, 64, stride=2),
        lambda: GenerativeConvolution(64, 32),
        lambda: NormedConvolution(Convolution(64, 40), relu=False).eval(),
    ],
)
@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_kernels_agree_with_the_definitions_across_tiles(make, bfloat16):
    torch.manual_seed(0)
    layer, x = make(), random_tensor(0, 3 * convolution.TILE, 64)
    assert len(x.sites) > 2 * convolution.TILE
    with plain_layers():
        expected = results(layer, x.with_features(x.features))
    x = SparseTensor(Sites(x.sites.keys, x.sites.stride), x.features)  # without the plain maps
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        found = results(layer, x)
        with torch.no_grad():
            inferred = layer(x).features
    for ours, theirs in zip([inferred, *found], [expected[0], *expected], strict=True):
        assert (ours - theirs).norm() < (1e-2 if bfloat16 else 1e-5) * theirs.norm()


@pytest.mark.slow
def test_a_convolution_does_not_depend_on_the_number_of_threads():
    layer, x = Convolution(32, 32), random_tensor(0, 3 * convolution.TILE, 32)
    before, found = torch.get_num_threads(), []
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            found.append(results(layer, SparseTensor(Sites(x.sites.keys, 2), x.features))[1:])
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *found))


def test_pooling_passes_a_nan_on(either_way):
    coordinates = torch.tensor([[0, 0, 0, z] for z in (0, 1)])
    features = torch.tensor([[torch.nan, 1, -torch.inf], [2, torch.nan, -torch.inf]])
    pooled = max_pool(tensor_of(coordinates, features, 1)).features
    assert str(pooled.tolist()) == "[[nan, nan, -inf]]"


def test_features_that_are_not_a_row_for_each_site_are_refused():
    x = random_tensor(0, 10, 3)
    with pytest.raises(ValueError, match="a row each"):
        max_pool(x.with_features(x.features[:-1]))


def test_features_of_another_width_are_refused():
    with pytest.raises(ValueError, match="for 4 channels"):
        Convolution(4, 4)(random_tensor(0, 10, 3))


@pytest.mark.slow
def test_the_operators_declare_their_shapes_and_gradients():
    x, kernel = random_tensor(0, 50, 4), torch.randn(27, 4, 5, requires_grad=True)
    backend, keys, pairs = operators.backend_for(x.features), x.sites.keys, x.sites.window(3, 1)
    inputs, outputs, _, count = x.sites.window(2, 2)
    for operator, arguments in [
        (operators.find_pairs, (keys, keys, torch.tensor([0, 2]))),
        (operators.convolve, (x.features, kernel, *pairs, None, False)),
        (operators.max_pool, (x.features, inputs, outputs, count)),
    ]:
        torch.library.opcheck(operator.registered, (backend, *arguments))
