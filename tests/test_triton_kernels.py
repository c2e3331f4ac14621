"""The Triton kernels against their definitions: on a GPU, or else in Triton's interpreter."""

import copy
import os
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_fused_layer import CASES, assert_same_as_plain, make_case, run
from test_operators import record_calls
from test_point_ops import clouds

from votelab.pointnet2 import (
    ball_query,
    furthest_point_sample,
    gather_rows,
    knn,
    plain_layers,
    reference,
    use_backend,
    verification,
)
from votelab.pointnet2.fused import Case

pytest.importorskip("triton", reason="needs Triton")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
if not (INTERPRETED or torch.cuda.is_available()):
    pytest.skip("no GPU: test_triton.py runs these in the interpreter", allow_module_level=True)

DEVICE = "cpu" if INTERPRETED else "cuda"
pytestmark = pytest.mark.slow
few = settings(max_examples=8 if INTERPRETED else 40)


def on_triton(function, *arguments):
    with use_backend("triton"):
        return function(*(x.to(DEVICE) if hasattr(x, "to") else x for x in arguments))


def assert_samples_match(xyz, count):
    picks = on_triton(furthest_point_sample, xyz, count)
    assert torch.equal(picks.cpu(), reference.sample_farthest(xyz, count))


def assert_samples_match_in_small_buckets(xyz, count):
    """Makes a few hundred points take the way of a few million."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MOST_IN_REGISTERS": 0, "WARPS": 4, "MOST_SIDE": 8}.items():
            patch.setattr(f"votelab.pointnet2.cuda.sampling.{name}", value)
        assert_samples_match(xyz, count)


def assert_balls_match(xyz, centres, radius, num_neighbours):
    neighbours = on_triton(ball_query, radius, num_neighbours, xyz, centres)
    assert torch.equal(
        neighbours.cpu(), reference.query_balls(xyz, centres, radius, num_neighbours)
    )


def assert_neighbours_match(query, xyz, count):
    distances, indices = on_triton(knn, query, xyz, count)
    squared, expected = reference.find_nearest(query, xyz, count)
    assert torch.equal(indices.cpu(), expected)
    torch.testing.assert_close(distances, squared.to(DEVICE).sqrt(), rtol=0, atol=0, equal_nan=True)


@few
@given(clouds(), st.integers(1, 150))
def test_sampling_in_registers_equals_its_definition(pair, count):
    assert_samples_match(pair[0], count)


@few
@given(clouds(), st.integers(1, 20))
def test_sampling_in_buckets_equals_its_definition(pair, count):
    assert_samples_match_in_small_buckets(pair[0], count)


@pytest.mark.parametrize("step", [1e-6, 0.5])
def test_sampling_a_room_equals_its_definition(step):
    xyz = torch.rand(1, 40_000, 3, generator=torch.Generator().manual_seed(0))
    xyz *= torch.tensor([8, 6, 0.5])
    assert_samples_match((xyz / step).round() * step, 40 if INTERPRETED else 2048)


@few
@given(clouds(), st.sampled_from([1e-4, 0.125, 0.25, 1.0, 50.0]), st.integers(1, 70))
def test_ball_query_equals_its_definition(pair, radius, num_neighbours):
    assert_balls_match(pair[0], pair[1][:, :7], radius, num_neighbours)


@few
@given(clouds(), st.integers(1, 40))
def test_nearest_neighbours_equal_their_definition(pair, count):
    assert_neighbours_match(pair[0][:, :7], pair[1], min(count, pair[1].shape[1]))


def test_searches_go_on_through_many_blocks():
    xyz = (torch.rand(2, 1500, 3, generator=torch.Generator().manual_seed(0)) * 16).round() / 16
    assert_balls_match(xyz, xyz[:, -6:], 0.25, 64)
    assert_neighbours_match(xyz[:, -6:], xyz, 33)
    assert_samples_match_in_small_buckets(xyz[:, :600], 10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy
@pytest.mark.parametrize("value", [torch.nan, -torch.inf, 1e30])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 200, 9), slice(None)])
def test_wild_coordinates_give_the_definitions_indices(value, rows):
    xyz = torch.rand(1, 300, 3, generator=torch.Generator().manual_seed(0))
    xyz[0, rows] = value
    assert_samples_match(xyz, 4)
    assert_samples_match_in_small_buckets(xyz, 3)
    assert_balls_match(xyz, xyz[:, :4], 0.2, 8)
    assert_neighbours_match(xyz[:, :4], xyz, 3)


def test_the_searches_pass_the_check_of_their_first_use():
    verification.compare_searches(torch.device(DEVICE))


@pytest.mark.parametrize(("narrow", "training"), [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.usefixtures("bfloat16_arithmetic")
def test_the_fused_layer_passes_the_check_of_its_first_use(narrow, training, bfloat16):
    case = Case(1 if narrow else 20, 32, 32, 32, 8, narrow, training, bfloat16)
    verification.compare_abstraction(torch.device(DEVICE), *case)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.usefixtures("bfloat16_arithmetic")
def test_opcheck(bfloat16):
    layer, *inputs = (x.to(DEVICE) for x in make_case(20, widths=(32, 32, 32), scenes=1))
    inputs[2] = inputs[2][:, :3]
    with use_backend("triton"), torch.autocast(DEVICE, torch.bfloat16, bfloat16):
        calls = record_calls(layer, *inputs)
    assert len(calls) == 9
    for name, (arguments, *_) in calls.items():
        torch.library.opcheck(getattr(torch.ops.votelab, name).default, arguments)


def assert_layer_matches(case, input_gradients, training=True, centres=None):
    layer, xyz, features, at = (x.to(DEVICE) for x in make_case(**case))
    inputs = [xyz, features, at[:, :centres]]
    # The oracle runs on the CPU, where a forced back end could not.
    with use_backend("triton") if INTERPRETED else nullcontext():
        assert_same_as_plain(layer.train(training), inputs, input_gradients)


@pytest.mark.parametrize("case", CASES)
def test_outputs_statistics_and_gradients_match_the_plain_layer(case):
    shape, input_gradients = CASES[case]
    # The interpreter is slow. Far from zero, though, few rows would leave too much to rounding.
    centres = 7 if INTERPRETED and "shift" not in shape else None
    assert_layer_matches({"scenes": 2} | shape, input_gradients, centres=centres)


@pytest.mark.parametrize("case", ["narrow inputs", "wide inputs"])
def test_gradients_with_frozen_statistics_match_the_plain_layer(case):
    assert_layer_matches(*CASES[case], training=False, centres=2)


@pytest.mark.parametrize(
    ("channels", "widths", "num_neighbours", "centres"),
    [(128, (128, 128, 256), 32, 2), (13, (64, 96, 32), 100, 1), (20, (32, 32, 32), 1, 37)],
)
def test_the_ends_of_the_range_of_shapes_match_the_plain_layer(
    channels, widths, num_neighbours, centres
):
    shape = {"channels": channels, "widths": widths, "num_neighbours": num_neighbours, "scenes": 2}
    assert_layer_matches(shape, channels > 13, centres=centres)


@pytest.mark.parametrize("channels", [1, 40])
def test_folded_inference_matches_the_plain_layer(channels):
    layer, *inputs = make_case(channels, scenes=2, num_neighbours=12)
    with torch.no_grad():
        with plain_layers():
            expected = layer.eval()(*inputs)
        found = on_triton(layer.to(DEVICE), *inputs)
    torch.testing.assert_close(found.cpu(), expected, atol=2e-5, rtol=1e-5)


@pytest.fixture
def bfloat16_arithmetic(monkeypatch):
    """The interpreter truncates to bfloat16, and multiplies the bits as if they were integers."""
    if not INTERPRETED:
        return
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle
    from triton.runtime.interpreter import interpreter_builder as builder

    def narrow(x, kind):
        if kind.scalar != tl.bfloat16:
            return builder.cast_impl(x, kind)
        bits = torch.tensor(x.data).bfloat16().view(torch.uint16)
        return TensorHandle(bits.numpy(), tl.bfloat16)

    def widen(x):
        if x.dtype != tl.bfloat16:
            return x
        return TensorHandle((x.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    dot = builder.create_dot
    monkeypatch.setattr(builder, "create_fp_trunc", narrow)
    monkeypatch.setattr(builder, "create_dot", lambda a, b, *rest: dot(widen(a), widen(b), *rest))


@pytest.mark.parametrize("channels", [1, 40])
@pytest.mark.usefixtures("bfloat16_arithmetic")
def test_bfloat16_is_as_accurate_as_the_plain_layer_under_autocast(channels):
    layer, *inputs = make_case(channels, widths=(64, 64, 32), scenes=1)
    with plain_layers():
        exact = run(copy.deepcopy(layer).double(), [x.double() for x in inputs], channels > 1)

    def error(device):
        moved = copy.deepcopy(layer).to(device)
        moved.forward = torch.autocast(device, torch.bfloat16)(moved.forward)
        found = run(moved, [x.to(device) for x in inputs], channels > 1)
        return max((found[k].cpu() - exact[k]).norm() / exact[k].norm() for k in exact)

    with plain_layers():
        plain = error("cpu")
    with use_backend("triton"):
        assert 1e-3 < error(DEVICE) < plain


@pytest.mark.skipif(INTERPRETED, reason="needs a CUDA device")
def test_a_cuda_graph_captures_sampling_and_a_training_step():
    layer = make_case(1)[0].cuda()
    points = torch.rand(2, 10_000, 4, device="cuda")

    def step():
        xyz, features = points.split(3, dim=2)
        centres = gather_rows(xyz, furthest_point_sample(xyz, 64))
        return torch.autograd.grad(layer(xyz, features, centres).sum(), list(layer.parameters()))

    step()  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    points.uniform_()
    graph.replay()
    torch.testing.assert_close(replayed, step())
