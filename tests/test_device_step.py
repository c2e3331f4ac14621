"""What makes a step fast on a GPU: it never waits for the device, so it can be captured."""

import pytest
import torch
from building import batch_of, configured, network_of
from torch.utils._python_dispatch import TorchDispatchMode

from votelab.engine.training.step import Step

FLAGS = ["--recipe paper --relation arm3d", "--model mlcvnet --relation 3drm --pairing nearest"]
# Each reads a value back, or has a result whose shape depends on values.
WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "bincount"}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def make_step(flags, device, capture=False):
    config = configured(f"--num_point 3000 --precision fp32 {flags} {'--capture' * capture}")
    step = Step(network_of(config).to(device), config)
    return step, [batch_of(config, [scene]).to(torch.device(device)) for scene in range(4)]


@pytest.mark.parametrize("flags", FLAGS)
def test_no_operation_of_a_step_needs_a_value_on_the_host(flags):
    seen = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), settings=None):
            seen.add(operation.overloadpacket.__name__)
            if operation is torch.ops.aten.index.Tensor:
                assert all(i is None or i.dtype != torch.bool for i in arguments[1])
            return operation(*arguments, **settings or {})

    step, batches = make_step(flags, "cpu")
    with Recorder():
        step(batches[:1], 1e-3)
    assert "mm" in seen and not seen & WAITS


@needs_cuda
@pytest.mark.parametrize("flags", FLAGS)
def test_a_step_on_a_gpu_never_synchronises(flags):
    step, batches = make_step(flags, "cuda")
    step(batches[:1], 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        terms = step(batches[1:2], 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not terms["skipped"]


@needs_cuda
@pytest.mark.parametrize("flags", FLAGS)
def test_captured_steps_have_the_losses_and_gradients_of_eager_ones(flags):
    def results(capture):
        step, batches = make_step(flags, "cuda", capture)
        losses = torch.stack([step([batch], 0)["loss"] for batch in batches])
        return losses, torch.cat([p.grad.flatten() for p in step.network.parameters()])

    for captured, eager in zip(results(True), results(False), strict=True):
        assert (captured - eager).norm() < 1e-3 * eager.norm()
