"""The kernels as PyTorch sees them: opcheck, export, compilation and the older tracers."""

import copy
import io
import subprocess
import sys
from functools import cache

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from votelab import pointnet2
from votelab.engine import Detector
from votelab.engine.devices import place
from votelab.pointnet2 import cpu, reference
from votelab.pointnet2.boxes import box_counts
from votelab.pointnet2.orthogonal import orthogonalise
from votelab.pointnet2.pooling import weighted_sum

# test_sparse.py checks the sparse ones.
OPERATORS = sorted(op for op in torch.ops.votelab if op != "name" and not op.startswith("sparse_"))


class Layers(torch.nn.Module):
    """Every layer that has a kernel, with set abstraction on narrow inputs and on wide ones."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.narrow = pointnet2.SetAbstraction(0, (32, 32, 32), 0.4, 6)
        self.wide = pointnet2.SetAbstraction(32, (32, 64, 32), 0.6, 4)
        self.patches = pointnet2.PatchEmbedding(32, 8, 0.4, 6, pooled_features=3)
        self.block = pointnet2.ResidualBlock(8, 8, 0.6)
        self.pooling = pointnet2.Pooling(8, 8, 0.6)
        self.up = pointnet2.FeaturePropagation(40, [8])

    def forward(self, xyz):
        centres = pointnet2.gather_rows(xyz, pointnet2.furthest_point_sample(xyz, 12))
        coarse = centres[:, :5]
        features = self.narrow(xyz, xyz[..., :0], centres)
        x = self.patches(xyz, centres, features, xyz)
        neighbours = pointnet2.ball_query(0.6, 4, centres, centres)
        x = self.block(centres, self.pooling(centres, x, centres, neighbours), neighbours)
        x = self.up(centres, x, coarse, self.wide(centres, features, coarse))
        x = x + box_counts(xyz, torch.nn.functional.pad(centres, (0, 4), value=0.7), 2)
        return pointnet2.attend(x, x, x) + pointnet2.distribute(x, x, x)


def cloud(seed, scenes=2, points=60):
    return torch.rand(scenes, points, 3, generator=torch.Generator().manual_seed(seed))


def record_calls(layers, *inputs):
    """The arguments of each call of our operators, in a step of training and then in inference."""
    calls = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), settings=None):
            if operator.namespace == "votelab":
                name = operator.overloadpacket.__name__
                forward = not name.endswith("_backward") and layers.training

                def copied(x):
                    return x.detach().clone().requires_grad_(forward and x.requires_grad)

                calls.setdefault(name, []).append(tree_map_only(torch.Tensor, copied, arguments))
            return operator(*arguments, **settings or {})

    with Recorder():
        layers.train()(*inputs).square().sum().backward()
        with torch.no_grad():
            layers.eval()(*inputs)
        orthogonalise(inputs[0], bfloat16=False)
    return calls


@cache
def calls_on_the_cpu():
    return record_calls(Layers(), cloud(0))


def test_there_is_an_operator_for_each_kernel():
    assert sorted(name.removeprefix("fused_") for name in OPERATORS) == sorted(cpu.__all__)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(name):
    for arguments in calls_on_the_cpu()[name][:2]:
        torch.library.opcheck(getattr(torch.ops.votelab, name).default, arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sample_farthest", "query_balls", "find_nearest"])
def test_opcheck_of_the_plain_searches(name):
    _, *arguments = calls_on_the_cpu()[name][0]
    torch.library.opcheck(getattr(torch.ops.votelab, name).default, ("torch", *arguments))


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("rows", [2, 127, 129, 1000])  # around a tile's edge
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_norm_equals_pytorchs_in_float64(dtype, rows, relu):
    torch.manual_seed(rows)
    x, d_h = (torch.randn(rows, 19) * 2 + 5).to(dtype), torch.randn(rows, 19).to(dtype)
    ours, results = pointnet2.BatchNorm(19), []
    for parameter in ours.parameters():
        parameter.data.normal_()
    for norm, precision in (copy.deepcopy(ours).double(), torch.float64), (ours, dtype):
        given = x.to(precision).requires_grad_()
        h = norm(given, relu)
        gradients = torch.autograd.grad(h, [given, *norm.parameters()], d_h.to(precision))
        results.append([h, *gradients, *norm.buffers()])
    for exact, found in zip(*results, strict=True):
        rounding = torch.finfo(found.dtype).eps
        torch.testing.assert_close(found.double(), exact, rtol=rounding + 1e-4, atol=1e-4)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 1, 1), (95, 126, 33), (200, 7, 64)])
def test_a_dense_layer_and_its_gradients_equal_pytorchs(rows, inputs, outputs):
    torch.manual_seed(0)
    layer, x = pointnet2.Dense(inputs, outputs, bias=True).eval(), torch.randn(2, rows, inputs)
    for values in layer.norm.state_dict().values():
        values.uniform_(0.5, 2)
    for module in layer, pointnet2.Linear(inputs, outputs, bias=False):
        with torch.no_grad():
            inferred = module(x)
            with pytest.raises(RuntimeError, match="channels"):
                module(torch.zeros(2, inputs + 1))
        results = []
        for plain in (False, True):
            with pointnet2.plain_layers(plain):
                out = module(x.requires_grad_())
            results.append([out, *torch.autograd.grad(out, [x, *module.parameters()], inferred)])
        for found, expected in zip([inferred, *results[0]], [out, *results[1]], strict=True):
            assert (found - expected).abs().max() <= 1e-5 * expected.abs().max()


@pytest.mark.parametrize(("points", "inputs", "width"), [(3, 1, 5), (101, 35, 33), (200, 64, 96)])
def test_whole_layers_in_inference_equal_their_definitions(points, inputs, width):
    torch.manual_seed(0)
    xyz, features = cloud(1, points=points), torch.randn(2, points, inputs)
    centres, wide = cloud(2, points=7), torch.randn(2, points, width)
    around, own = (pointnet2.ball_query(0.3, 5, xyz, places) for places in (centres, xyz))
    for layer, arguments in [
        (pointnet2.Pooling(inputs, width, 0.3), (xyz, features, centres, around)),
        (pointnet2.ResidualBlock(width, inputs, 0.3), (xyz, wide, own)),
        (pointnet2.Dense(inputs + width, 19, bias=True), (features, wide)),
    ]:
        for name, values in layer.state_dict().items():
            if "norm" in name:
                values.uniform_(0.5 if "var" in name else -1, 2)
        with torch.no_grad():
            found = layer.eval()(*arguments)
            with pointnet2.plain_layers():
                torch.testing.assert_close(found, layer(*arguments), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 2, 2), (193, 126, 34), (50, 7, 64)])
def test_a_linear_map_under_autocast_is_exact_to_bfloat16s_rounding(rows, inputs, outputs):
    torch.manual_seed(0)
    layer, results = pointnet2.Linear(inputs, outputs), []
    layer.weight.data, layer.bias.data = (x.data.bfloat16().float() for x in layer.parameters())
    x, d_out = (torch.randn(3, rows, width).bfloat16().float() for width in (inputs, outputs))
    for mixed in False, True:
        with pointnet2.plain_layers(not mixed), torch.autocast("cpu", enabled=mixed):
            out = layer(x.requires_grad_())
        results.append([out, *torch.autograd.grad(out, [x, *layer.parameters()], d_out)])
    assert out.dtype == torch.bfloat16
    for exact, found in zip(*results, strict=True):
        torch.testing.assert_close(found.float(), exact, rtol=2**-8, atol=1e-4)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(2, 2, 2), (97, 126, 34), (700, 6, 200)])
@pytest.mark.parametrize(("mixed", "error"), [(False, 1e-4), (True, 1e-2)])
def test_a_dense_layer_in_training_equals_its_parts_in_turn(rows, inputs, outputs, mixed, error):
    torch.manual_seed(0)
    whole, x = pointnet2.Dense(inputs, outputs, bias=True), torch.randn(2, rows, inputs)
    for parameter in whole.norm.parameters():
        parameter.data.normal_()
    parts, d_h, results = copy.deepcopy(whole), torch.randn(2, rows, outputs), []
    for layer in whole, parts:
        with torch.autocast("cpu", enabled=mixed):
            h = whole(x.requires_grad_()) if layer is whole else parts.norm(parts.linear(x), True)
        gradients = torch.autograd.grad(h, [x, *layer.parameters()], d_h)
        results.append([h, *gradients, *layer.buffers()])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() <= error * (expected.norm() + rows**0.5)


@pytest.mark.slow
@pytest.mark.parametrize(("queries", "keys"), [(5, 131), (131, 5)])
def test_attention_between_two_clouds_equals_its_definition(queries, keys):
    torch.manual_seed(0)
    for function, senders in (pointnet2.attend, keys), (pointnet2.distribute, queries):
        inputs = [torch.randn(2, n, 6, requires_grad=True) for n in (queries, keys, senders)]
        results = []
        for plain in False, True:
            with pointnet2.plain_layers(plain):
                out = function(*inputs)
            results.append([out, *torch.autograd.grad(out.square().sum(), inputs)])
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("width", [1, 32, 45])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_weighted_sum_and_its_gradient_equal_pytorchs(dtype, width):
    torch.manual_seed(0)
    values, weights = torch.randn(2, 9, width, dtype=dtype, requires_grad=True), torch.rand(2, 7, 3)
    neighbours, results = torch.randint(9, (2, 7, 3), dtype=torch.int32), []
    for plain in False, True:
        with pointnet2.plain_layers(plain):
            out = weighted_sum(values, neighbours, weights)
        results.append([out, *torch.autograd.grad(out, values, values[:, :7])])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("shape", [(1, 1), (96, 3), (33, 70), (64, 64), (129, 40)])
@pytest.mark.parametrize(("bfloat16", "error"), [(False, 1e-4), (True, 0.1)])
def test_orthogonalising_equals_its_definition_in_float64(shape, bfloat16, error):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) / 100
    matrices[2] = 0
    found, exact = orthogonalise(matrices, bfloat16), orthogonalise(matrices.double(), False)
    assert (found - exact).norm() < error * exact.norm() and not found[2].any()
    assert 0.6 < torch.linalg.svdvals(found[:2]).median() < 1.25


@pytest.mark.slow
def test_a_compiled_step_has_the_eager_gradients_and_statistics(monkeypatch):
    if torch.__version__ < (2, 13):
        monkeypatch.setattr("torch._dynamo.config.capture_dynamic_output_shape_ops", True)
    eager = Layers()
    twin = copy.deepcopy(eager)
    for layers in eager, torch.compile(twin, backend="aot_eager", fullgraph=True):
        for seed in 0, 1:  # whose balls have different numbers of distinct neighbours
            layers(cloud(seed)).square().sum().backward()
    torch.testing.assert_close(twin.state_dict(), eager.state_dict())
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (twin, eager)))


@pytest.mark.slow
def test_the_compiler_stays_out_of_the_kernels_where_a_graph_breaks(monkeypatch):
    traced, pack_balls = [], cpu.pack_balls

    def noting(*arguments):
        traced.append(torch.compiler.is_dynamo_compiling())
        return pack_balls(*arguments)

    monkeypatch.setattr(cpu, "pack_balls", noting)
    layer, xyz = Layers().narrow, cloud(0)
    found = torch.compile(layer, backend="eager")(xyz, xyz[..., :0], xyz)
    assert traced == [False]
    torch.testing.assert_close(found, layer(xyz, xyz[..., :0], xyz))


@pytest.mark.slow
@pytest.mark.parametrize("gradients", [False, True])
def test_a_saved_export_takes_other_numbers_of_scenes_and_points(gradients):
    layers, file = Layers().eval(), io.BytesIO()
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    with torch.set_grad_enabled(gradients):
        torch.export.save(torch.export.export(layers, (cloud(0),), dynamic_shapes=[sizes]), file)
        other = cloud(1, scenes=3, points=97)
        torch.testing.assert_close(torch.export.load(file).module()(other), layers(other))


@pytest.mark.slow
def test_compilation_follows_the_chosen_backend():
    used = []

    def note_backends(graph, inputs):
        calls = [node for node in graph.graph.nodes if "votelab" in str(node.target)]
        return lambda *inputs: used.append({node.args[0] for node in calls}) or graph(*inputs)

    def compiled(layer):
        return torch.compile(layer, backend=note_backends, fullgraph=True)

    xyz, layer = cloud(0), pointnet2.PatchEmbedding(3, 8, 0.4, 6).eval()
    compiled(layer)(xyz, xyz, xyz)
    with pointnet2.use_backend("torch"):
        compiled(layer)(xyz, xyz, xyz)
    pinned = place(layer, "cpu", "torch")
    compiled(lambda xyz: pinned(xyz, xyz, xyz))(xyz)
    assert used == [{"numba"}, {"torch"}, {"torch"}]
    assert pointnet2.backend_name(xyz.device) == "numba"


@pytest.mark.filterwarnings("ignore")  # the tracers' own, and that they are deprecated
def test_torchscript_and_its_onnx_exporter_stop_with_the_way_out():
    model, points = Detector.load().model, torch.rand(1, 4096, 4)
    with pytest.raises(RuntimeError, match=r"Use torch\.export\.export"):
        torch.jit.trace(model, points)
    with pytest.raises(RuntimeError, match=r"Use torch\.export\.export"):
        torch.onnx.export(model, (points,), io.BytesIO(), dynamo=False)


@pytest.mark.slow
def test_running_the_layers_does_not_import_the_compiler():
    program = """
import sys, torch, votelab.pointnet2 as p
xyz = torch.rand(1, 30, 3)
p.ResidualBlock(3, 8, 0.5)(xyz, xyz, p.ball_query(0.5, 4, xyz, xyz)).sum().backward()
print("torch._dynamo" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("width", [0, 4])  # at 0 every ball falls to one thread
def test_threads_that_share_a_scenes_balls_find_the_same_neighbours(monkeypatch, threads, width):
    monkeypatch.setattr(cpu.neighbours, "thread_count", lambda: threads)
    xyz = cloud(0, scenes=1, points=2000) * torch.tensor([width, 1, 1])
    expected = reference.query_balls(xyz, xyz[:, :700], 0.2, 12)
    assert torch.equal(pointnet2.ball_query(0.2, 12, xyz, xyz[:, :700]), expected)
