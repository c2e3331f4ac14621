"""Triton's kernels are compared with their definitions before a device relies on them.

Whether they compile, launch and compute rightly depends on the card, its driver, Triton's version
and the system's C compiler. Running them is the one test that covers all of these.
"""

import copy
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor

from ..utils.errors import InputError
from . import operators, reference
from .backends import Family, plain_layers, trust_kernels, use_backend
from .fused import Case
from .modules import SetAbstraction

# Set abstraction multiplies in TF32 and bfloat16, which came with Ampere.
LEAST_CAPABILITY = {"searches": (7, 5), "abstraction": (8, 0)}
FALLBACKS = {
    "searches": "its searches on the CPU and its layers in plain PyTorch",
    "abstraction": "set abstraction in plain PyTorch",
}
# Relative errors that are allowed beyond rounding. A value within rounding of a ReLU's corner or
# of a ball's maximum can send a gradient another way, so gradients get more room.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 3e-2


class Fault(NamedTuple):
    cause: str
    fallback: str


class Mismatch(Exception):
    """A kernel ran, and its result differs from its definition's."""


_faults: dict[tuple[Family, torch.device], Fault] = {}
_verified: set[tuple[Family, torch.device, tuple[int, ...]]] = set()
_lock = threading.Lock()


def find_fault(family: Family, device: torch.device, case: tuple[int, ...]) -> Fault | None:
    """Why a device must not use a family of Triton's kernels. Each case is tried only once."""
    if family != "searches" and (fault := find_fault("searches", device, ())):
        return fault
    with _lock:
        if (family, device) not in _faults and (family, device, case) not in _verified:
            if cause := _unsuitable(family, device) or _failure(family, device, case):
                _faults[family, device] = Fault(cause, FALLBACKS[family])
            else:
                _verified.add((family, device, case))
        return _faults.get((family, device))


def _unsuitable(family: Family, device: torch.device) -> str | None:
    if torch.version.hip is not None:
        return "the Triton kernels are written for NVIDIA's cards"
    found, least = torch.cuda.get_device_capability(device), LEAST_CAPABILITY[family]
    if found < least:
        return "its compute capability is {}.{}, and the kernels need {}.{}".format(*found, *least)
    return None if find_spec("triton") else "Triton is not installed"


def _failure(family: Family, device: torch.device, case: tuple[int, ...]) -> str | None:
    if torch.cuda.is_current_stream_capturing():
        raise InputError("Run a step before capturing it: kernels are verified on first use.")
    try:
        # A new thread is free of the caller's autocast, inference mode and tracing.
        with ThreadPoolExecutor(1, initializer=trust_kernels) as thread:
            thread.submit(COMPARISONS[family], device, *case).result()
    except Mismatch as mismatch:
        return f"Triton's kernel gave wrong {mismatch}"
    except torch.OutOfMemoryError:
        raise  # no fault of the kernels, and the plain layers would need more
    except Exception as error:  # Triton's compiler, the C compiler and the driver have their own
        last_line = str(error).strip().rpartition("\n")[2].strip().rstrip(".")
        return f"Triton failed ({type(error).__name__}: {last_line:.200})"
    return None


def compare_searches(device: torch.device) -> None:
    rng = torch.Generator().manual_seed(0)
    # Each size has its own sampling kernel. One scene lies on a lattice, where ties abound.
    for size in (1000, 10_000):
        xyz = torch.rand(2, size, 3, generator=rng, dtype=torch.float32)
        xyz[1] = (xyz[1] * 16).round() / 16
        picks = operators.sample_farthest("triton", xyz.to(device), 32)
        _require_equal("farthest points", picks, reference.sample_farthest(xyz, 32))

    xyz = xyz[:, :1000]
    centres = xyz[:, -7:] + 1 / 32
    for count in (16, 64):
        found = operators.query_balls("triton", xyz.to(device), centres.to(device), 0.25, count)
        _require_equal("balls", found, reference.query_balls(xyz, centres, 0.25, count))
    nearest = operators.find_nearest("triton", centres.to(device), xyz.to(device), 3)
    for found, expected in zip(nearest, reference.find_nearest(centres, xyz, 3), strict=True):
        _require_equal("nearest neighbours", found, expected)


def _require_equal(name: str, found: Tensor, expected: Tensor) -> None:
    if not torch.equal(found.cpu(), expected):
        raise Mismatch(name)


def compare_abstraction(device: torch.device, *settings: int) -> None:
    """Triton compiles a kernel for each shape and precision, so the layer's own are the ones tried.

    The kernels may be off by twice as much as the plain layer is at the same precision.
    """
    case = Case(*settings)
    layer, inputs = _random_layer(case)
    with use_backend("torch"), plain_layers():
        exact = _results(layer, inputs, case._replace(bfloat16=False), "cpu", torch.float64)
        plain = _results(layer, inputs, case, device, torch.float32)
    with use_backend("triton"):
        fused = _results(layer, inputs, case, device, torch.float32)
    for kind, tolerance in ("outputs", OUTPUT_TOLERANCE), ("gradients", GRADIENT_TOLERANCE):
        for truth, rounded, found in zip(exact[kind], plain[kind], fused[kind], strict=True):
            allowed = tolerance * truth.norm() + 2 * (rounded - truth).norm()
            if not (found - truth).norm() <= allowed:
                raise Mismatch(f"{kind} in set abstraction")


def _random_layer(case: Case) -> tuple[SetAbstraction, list[Tensor]]:
    """A layer and its inputs. The global generator, which training owns, is left as it was."""
    rng = torch.Generator().manual_seed(0)
    with torch.random.fork_rng(devices=[]):
        widths = case.first_width, case.second_width, case.third_width
        layer = SetAbstraction(case.channels, widths, 0.3, case.num_neighbours)
    for name, tensor in layer.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2, generator=rng)
        else:
            tensor.normal_(0, tensor.shape[1] ** -0.5 if tensor.dim() == 2 else 0.5, generator=rng)
    # About half of the balls are full, and the others repeat their first neighbour.
    xyz = torch.rand(2, 12 * case.num_neighbours + 16, 3, generator=rng)
    features = torch.randn(*xyz.shape[:2], case.channels, generator=rng)
    return layer, [xyz, features, xyz[:, :16]]


def _results(
    layer: SetAbstraction,
    inputs: list[Tensor],
    case: Case,
    device: torch.device | str,
    dtype: torch.dtype,
) -> dict[str, list[Tensor]]:
    """Outputs, running statistics and gradients of a copy of the layer, in float64 on the CPU."""
    layer = copy.deepcopy(layer).to(device, dtype).train(bool(case.training))
    inputs = [x.to(device, dtype, copy=True).requires_grad_(not case.narrow) for x in inputs]
    autocast = torch.autocast(torch.device(device).type, torch.bfloat16, bool(case.bfloat16))
    with torch.set_grad_enabled(bool(case.training)), autocast:
        out = layer(*inputs)
    gradients: tuple[Tensor, ...] = ()
    if case.training:
        leaves = [x for x in (*inputs, *layer.parameters()) if x.requires_grad and x.numel()]
        # Gradients of one sign add up in the norms' moments, so that their part counts too.
        d_out = torch.rand(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
        # The device's autograd thread may be the caller, which is waiting for this one.
        with torch.autograd.set_multithreading_enabled(False):
            gradients = torch.autograd.grad(out, leaves, d_out)
    results = {"outputs": (out, *layer.buffers()), "gradients": gradients}
    return {kind: [x.detach().cpu().double() for x in found] for kind, found in results.items()}


COMPARISONS: dict[Family, Callable[..., None]] = {
    "searches": compare_searches,
    "abstraction": compare_abstraction,
}
