"""The fused layer and the compiled norm against their plain forms in float64."""

import copy

import pytest
import torch

from votelab.pointnet2 import (
    BatchNorm,
    SetAbstraction,
    attend,
    distribute,
    plain_layers,
    use_backend,
)


class OnCopies(SetAbstraction):
    """Sees every point three times. Any of the tied copies may win, but only one."""

    def forward(self, xyz, features, centres):
        return super().forward(
            xyz.repeat_interleave(3, 1), features.repeat_interleave(3, 1), centres
        )


def make_case(
    channels, *, widths=(32, 64, 32), num_neighbours=16, shift=0.0, kind=SetAbstraction, scenes=3
):
    torch.manual_seed(0)
    layer = kind(channels, widths, 0.3, num_neighbours)
    for dense in layer.mlp:
        dense.norm.weight.data.normal_()  # half of the scales are negative
        dense.norm.bias.data.normal_(shift / 10, 0.5)
        dense.norm.running_mean.normal_(0, 0.2)
    # Sparse enough that most balls repeat their first neighbour, and one is empty.
    xyz = torch.rand(scenes, 120, 3) + shift
    features = torch.randn(scenes, 120, channels) + shift
    centres = xyz[:, :37] + 0.01
    centres[0, 5] += 1.5
    return layer, xyz, features, centres


def run(layer, inputs, input_gradients):
    inputs = [x.clone().requires_grad_(input_gradients) for x in inputs]
    out = layer(*inputs)
    out.backward(torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out))
    results = {"out": out.detach()} | dict(layer.named_buffers())
    results |= {name: p.grad for name, p in layer.named_parameters()}
    return results | {f"input {i}": x.grad for i, x in enumerate(inputs) if input_gradients}


def assert_same_as_plain(layer, inputs, input_gradients, tolerance=1e-4):
    with plain_layers():
        oracle = copy.deepcopy(layer).double().cpu()
        expected = run(oracle, [x.double().cpu() for x in inputs], input_gradients)
    for name, value in run(layer, inputs, input_gradients).items():
        error = (value.cpu() - expected[name]).norm() / expected[name].norm()
        assert error < tolerance, name


CASES = {
    "no features": ({"channels": 0}, False),
    "narrow inputs": ({"channels": 1, "num_neighbours": 64}, False),
    "wide inputs": ({"channels": 40}, True),
    "one scene": ({"channels": 40, "scenes": 1, "widths": (64, 32, 96), "num_neighbours": 5}, True),
    "ties": ({"channels": 4, "kind": OnCopies}, True),
    "narrow and far from zero": ({"channels": 1, "shift": 50.0}, False),
    "wide and far from zero": ({"channels": 40, "shift": 50.0}, True),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_outputs_statistics_and_gradients_match_the_plain_layer(case, training):
    settings, input_gradients = CASES[case]
    layer, *inputs = make_case(**settings)
    assert_same_as_plain(layer.train(training), inputs, input_gradients)


@pytest.mark.parametrize("channels", [1, 40])
def test_folded_inference_matches_the_plain_layer(channels):
    layer, *inputs = make_case(channels)
    with torch.no_grad():
        found = layer.eval()(*inputs)
        with plain_layers():
            torch.testing.assert_close(found, layer(*inputs), atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("rows", [2, 193, 200_000])
def test_norm_keeps_its_digits_on_tall_matrices_far_from_zero(rows):
    torch.manual_seed(0)
    assert_same_as_plain(BatchNorm(7), [torch.randn(rows, 7) + 30], rows > 2)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("operation", [attend, distribute])
@pytest.mark.parametrize(("scenes", "points", "spread"), [(1, 301, 1), (3, 97, 2)])
def test_attention_matches_its_full_matrix(scenes, points, spread, operation, backend):
    torch.manual_seed(0)
    layer = torch.nn.Module()
    layer.forward = operation
    inputs = [spread * torch.randn(scenes, points, width) for width in (5, 5, 40)]
    inputs[1][..., 0] -= 9  # rows of only negative scores, too
    with use_backend(backend):
        assert_same_as_plain(layer, inputs, input_gradients=True)
