"""The fused layer and the compiled norm against their plain forms in float64."""

import copy
from collections import defaultdict
from statistics import median

import pytest
import torch

from votelab.pointnet2 import (
    BatchNorm,
    SetAbstraction,
    attend,
    distribute,
    operators,
    plain_layers,
    use_backend,
)
from votelab.pointnet2.cpu import balls
from votelab.pointnet2.cpu.vectors import HAS_BFLOAT16


class OnCopies(SetAbstraction):
    """Sees every point three times. Any of the tied copies may win, but only one."""

    def forward(self, xyz, features, centres):
        return super().forward(
            xyz.repeat_interleave(3, 1), features.repeat_interleave(3, 1), centres
        )


def make_case(
    channels,
    *,
    widths=(32, 64, 32),
    num_neighbours=16,
    shift=0.0,
    kind=SetAbstraction,
    scenes=3,
    seed=0,
):
    torch.manual_seed(seed)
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


def run(layer, inputs, input_gradients, bfloat16=False):
    inputs = [x.clone().requires_grad_(input_gradients) for x in inputs]
    with torch.autocast("cpu", enabled=bfloat16):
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


@pytest.mark.parametrize("tasks", [2, 7, 50])  # the last is more than there are tiles
@pytest.mark.parametrize("case", ["narrow inputs", "wide inputs"])
def test_threads_that_share_a_scene_give_right_and_repeatable_results(case, tasks, monkeypatch):
    monkeypatch.setattr(balls, "thread_count", lambda: tasks)
    settings, input_gradients = CASES[case]
    layer, *inputs = make_case(**settings)
    once, again = (run(copy.deepcopy(layer), inputs, input_gradients) for _ in range(2))
    torch.testing.assert_close(once, again, rtol=0, atol=0)
    assert_same_as_plain(layer, inputs, input_gradients)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_bfloat16_is_about_as_close_to_the_definition_as_the_plain_layer_is(case, training):
    """One changed winner can dominate the error of a gradient, so medians are compared."""
    settings, input_gradients = CASES[case]
    ratios = defaultdict(list)
    for seed in range(5):
        layer, *inputs = make_case(**settings, seed=seed)
        layer.train(training)
        with plain_layers():
            oracle = copy.deepcopy(layer).double()
            exact = run(oracle, [x.double() for x in inputs], input_gradients)
            plain = run(copy.deepcopy(layer), inputs, input_gradients, bfloat16=True)
        for name, value in run(layer, inputs, input_gradients, bfloat16=True).items():
            error, plain_error = ((x - exact[name]).norm() for x in (value, plain[name]))
            ratios[name].append(error / plain_error if error else 0)
    for name, found in ratios.items():
        assert median(found) < 2, name


@pytest.mark.parametrize("channels", [1, 40])
def test_bfloat16_inference_keeps_positions_in_float32(channels):
    layer, xyz, features, centres = make_case(channels)
    inputs = xyz + 100, features, centres + 100  # where bfloat16 has steps of half a metre
    with torch.no_grad():
        with plain_layers():
            expected = layer.eval()(*inputs)
        with torch.autocast("cpu"):
            assert (layer(*inputs) - expected).norm() < 0.01 * expected.norm()


@pytest.mark.skipif(not HAS_BFLOAT16, reason="this processor keeps to float32")
@pytest.mark.parametrize("narrow", [True, False])
def test_bfloat16_passes_equal_float32_where_nothing_is_rounded(narrow):
    """Rounding changes which rows win, and that could hide a fault from the test of closeness."""
    rng = torch.Generator().manual_seed(0)

    def sparse(*shape, share=0.05):
        """Of -1, 0 and 1, so that products stay among the integers that bfloat16 holds."""
        signs = torch.randint(2, shape, generator=rng) * 2.0 - 1
        return signs * (torch.rand(shape, generator=rng) < share)

    neighbours = torch.rand(2, 45, 30, generator=rng).argsort()[..., :8].int()
    neighbours[:, ::2, 5:] = neighbours[:, ::2, :1]  # four repeats, whose root is whole too
    packed = [neighbours, *operators.pack_balls("numba", neighbours, 30)]
    first = [sparse(2, size, 3 if narrow else 64, share=0.3) for size in (30, 45)]
    first += [sparse(3, 64, share=0.3)] * narrow
    act1, act2 = (torch.stack([sparse(n, share=1), sparse(n), torch.zeros(n)]) for n in (64, 96))
    weight2, weight3 = sparse(64, 96), sparse(96, 32)
    leaves = [*(first[2:] or first), act1, act2, weight2, weight3]
    d_outputs = [sparse(2, 96), sparse(90, 32, share=0.5), sparse(96), sparse(96, 96, share=0.005)]
    for leaf in leaves:
        leaf.requires_grad_()

    def results(dtype):
        z2, moments = operators.hidden("numba", packed, first, act1, weight2, dtype)
        best, winners, total, gram = operators.pool("numba", packed, z2, act2, weight3)
        outputs = moments, best, total, gram
        assert z2.dtype == dtype
        return outputs, winners, torch.autograd.grad(outputs, leaves, d_outputs)

    torch.testing.assert_close(results(torch.bfloat16), results(torch.float32), rtol=0, atol=0)


@pytest.mark.slow
def test_the_declared_precision_is_the_one_that_the_kernels_use():
    _, xyz, _, centres = make_case(1)
    neighbours = torch.zeros(*centres.shape[:2], 4, dtype=torch.int32)
    packed = [neighbours, *operators.pack_balls("numba", neighbours, xyz.shape[1])]
    first, act, weight = [xyz, centres, torch.rand(3, 32)], torch.rand(3, 32), torch.rand(32, 32)
    arguments = "numba", packed, first, act, weight.requires_grad_(), torch.bfloat16
    torch.library.opcheck(torch.ops.votelab.fused_hidden, arguments)
    z2 = operators.hidden(*arguments)[0].detach().requires_grad_()
    torch.library.opcheck(torch.ops.votelab.fused_pool, ("numba", packed, z2, act, weight))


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
