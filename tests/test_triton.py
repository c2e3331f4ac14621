"""What can be known of the Triton kernels without a GPU."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from votelab.pointnet2 import SetAbstraction, ball_query, furthest_point_sample, knn, use_backend

triton = pytest.importorskip("triton", reason="needs Triton")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="needs Triton's compiler"),
]

SHARED_MEMORY = 99 * 1024  # of a consumer card, the least since sm_80

# Points, centres, input channels, widths and neighbours.
LAYERS = {
    "sa1": (40_000, 2048, 1, (64, 64, 128), 64),
    "sa2": (2048, 1024, 128, (128, 128, 256), 32),
    "sa3": (1024, 512, 256, (128, 128, 256), 16),
    "sa4": (512, 256, 256, (128, 128, 256), 16),
    "aggregation": (1024, 256, 256, (128, 128, 128), 16),
    "largest": (1024, 256, 13, (256, 256, 256), 128),
}
VOTENET = [(name, precision) for name in list(LAYERS)[:5] for precision in ("tf32", "bf16")]


@pytest.mark.skipif(torch.cuda.is_available(), reason="they run on the GPU instead")
def test_the_kernels_match_their_definitions_in_the_interpreter():
    # Triton reads the flag when it is imported, so this takes a process of its own.
    command = [sys.executable, "-m", "pytest", Path(__file__).with_name("test_triton_kernels.py")]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def compiled(request, monkeypatch):
    """Every launch compiles its kernel for the target, and lists it here instead of running it."""
    target = triton.backends.compiler.GPUTarget("cuda", request.param, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
    kernels, run = [], triton.JITFunction.run

    def compile_only(*arguments, warmup, **options):
        kernels.append(run(*arguments, warmup=True, **options))

    monkeypatch.setattr(triton.runtime.jit, "driver", SimpleNamespace(active=driver))
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    with use_backend("triton"):
        yield kernels


@pytest.mark.parametrize("compiled", [75, 80, 90], ids="sm_{}".format, indirect=True)
@pytest.mark.parametrize("size", [1, 1024, 40_000, 400_000])
def test_searches_compile_with_no_fused_multiply_add(compiled, size):
    xyz = torch.zeros(1, size, 3)
    furthest_point_sample(xyz, min(size, 2048))
    ball_query(0.2, min(size, 64), xyz, xyz[:, :2048])
    knn(xyz[:, :2048], xyz, min(size, 32))
    assert len(compiled) >= 3
    for kernel in compiled:
        assert kernel.metadata.shared <= SHARED_MEMORY, kernel.name
        assert "FFMA" not in kernel.asm["sass"], kernel.name


@pytest.mark.parametrize(("name", "precision"), [*VOTENET, ("largest", "tf32")])
def test_layers_compile_for_tensor_cores_and_fit_shared_memory(compiled, name, precision):
    points, centres, channels, widths, num_neighbours = LAYERS[name]
    layer = SetAbstraction(channels, widths, 0.2, num_neighbours)
    xyz = torch.zeros(1, points, 3)
    inputs = xyz, torch.zeros(1, points, channels), xyz[:, :centres]
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        out = layer(*inputs)
        with torch.no_grad():
            layer.eval()(*inputs)
    out.sum().backward()
    assert {"measure", "maximise", "correlate", "propagate"} < {k.name for k in compiled}
    for kernel in compiled:
        assert kernel.metadata.shared <= SHARED_MEMORY, kernel.name
        if kernel.name in ("maximise", "correlate"):
            assert f".f32.{precision}.{precision}" in kernel.asm["ptx"], kernel.name
