"""Which device and kernels are chosen on machines unlike this one. The cards are faked."""

import copy
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from votelab.engine import devices
from votelab.engine.devices import DeviceOptions, default_workers, describe, pick_device, place
from votelab.pointnet2 import SetAbstraction, backend_name, backends, cpu, use_backend, verification
from votelab.pointnet2.fused import Case
from votelab.pointnet2.operators import dispatch
from votelab.utils.errors import InputError

CPU, CARD, SECOND_CARD = map(torch.device, ["cpu", "cuda:0", "cuda:1"])
WIDE = Case(20, 32, 32, 32, 8, narrow=False, training=True, bfloat16=False)
NARROW = WIDE._replace(channels=1, narrow=True)
INFERENCE = WIDE._replace(training=False)


@pytest.fixture
def machine(monkeypatch):
    """Two sound cards. Their "Triton" kernels are Numba's, and are verified on CPU tensors."""
    machine = SimpleNamespace(
        capabilities=[(8, 6), (8, 6)],
        free=2**34,
        current=0,
        comparisons=[],
        kernels=SimpleNamespace(**{name: getattr(cpu, name) for name in cpu.__all__}),
    )

    @contextmanager
    def on_card(device):
        machine.current = device.index
        yield
        machine.current = 0

    def on_cpu(family, compare):
        def comparison(device, *case):
            machine.comparisons.append((family, device))
            compare(CPU, *case)

        return comparison

    for name, fake in {
        "is_available": lambda: True,
        "device_count": lambda: len(machine.capabilities),
        "device": on_card,
        "get_device_capability": lambda device: machine.capabilities[device.index],
        "is_bf16_supported": lambda **_: machine.capabilities[machine.current] >= (8, 0),
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda number: (machine.free, 2**34),
    }.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(devices, "_compute_on", lambda device: None)
    monkeypatch.setattr(backends, "_default_backend", "auto")
    monkeypatch.setattr(verification, "find_spec", lambda name: True)
    monkeypatch.setattr(verification, "_faults", {})
    monkeypatch.setattr(verification, "_verified", set())
    for family, compare in verification.COMPARISONS.items():
        monkeypatch.setitem(verification.COMPARISONS, family, on_cpu(family, compare))
    monkeypatch.setattr(
        dispatch,
        "load_backend",
        lambda name: machine.kernels if name == "triton" else backends.load_backend(name),
    )
    devices._best_device.cache_clear()
    backends._warn_once.cache_clear()
    yield machine
    devices._best_device.cache_clear()


def chosen(device=CARD, case=WIDE):
    """The back ends of the searches and of the fused layer."""
    tensor = SimpleNamespace(device=device, dtype=torch.float32)
    return backend_name(device), backends.kernel_backend("abstraction", tensor, tuple(case))


def the_warning(caplog):
    (line,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "\n" not in line
    return line


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def spoil(machine, name, change):
    """Have a kernel return a changed first result."""
    kernel = getattr(machine.kernels, name)

    def spoilt(*arguments):
        found = kernel(*arguments)
        return change(found) if torch.is_tensor(found) else [change(found[0]), *found[1:]]

    setattr(machine.kernels, name, spoilt)


def test_a_sound_card_is_verified_once_for_each_case_and_in_silence(machine, caplog):
    assert DeviceOptions().activate() == CARD
    cases = [WIDE, NARROW, INFERENCE, WIDE._replace(bfloat16=True)]
    for case in cases * 2:
        assert chosen(case=case) == ("triton", "triton")
    assert machine.comparisons == [("searches", CARD)] + [("abstraction", CARD)] * len(cases)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_verifying_neither_feels_the_callers_modes_nor_draws_its_random_numbers(machine):
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert chosen() == ("triton", "triton")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("kernel", ["sample_farthest", "query_balls", "find_nearest"])
def test_a_search_with_one_wrong_value_is_caught(machine, caplog, kernel):
    spoil(machine, kernel, lambda x: x.put(torch.tensor([-1]), x.flatten()[-1:] + 1))
    assert chosen() == chosen() == ("numba", None)
    assert "gave wrong" in the_warning(caplog)
    assert describe(CARD, False) == "cuda:0 in float32, with searches on the CPU"


@pytest.mark.parametrize("factor", [1.1, torch.nan])
@pytest.mark.parametrize(
    ("kernel", "case"),
    [
        *((name, WIDE) for name in ("first_moments", "hidden", "pool")),
        *((f"{name}_backward", WIDE) for name in ("first_moments", "hidden", "pool")),
        ("first_moments_backward", NARROW),
        ("infer", INFERENCE),
        ("infer", INFERENCE._replace(bfloat16=True)),
    ],
)
def test_a_wrong_pass_of_the_fused_layer_is_caught(machine, caplog, kernel, case, factor):
    spoil(machine, kernel, lambda x: x * factor)
    assert chosen(case=case) == chosen(case=NARROW) == ("triton", None)
    kind = "gradients" if "backward" in kernel else "outputs"
    assert f"plain PyTorch: Triton's kernel gave wrong {kind}" in the_warning(caplog)


def test_no_c_compiler_costs_one_line(machine, caplog):
    error = RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")
    machine.kernels.sample_farthest = raising(error)
    assert DeviceOptions().activate() == CARD
    assert chosen() == ("numba", None)
    assert "Failed to find C compiler" in the_warning(caplog)


def test_running_out_of_memory_is_not_held_against_the_kernels(machine):
    sound, machine.kernels.pool = machine.kernels.pool, raising(torch.OutOfMemoryError())
    with pytest.raises(torch.OutOfMemoryError):
        chosen()
    machine.kernels.pool = sound
    assert chosen() == ("triton", "triton")


@pytest.mark.parametrize(
    ("system", "expected", "reason"),
    [
        ("T4", ("triton", None), "is 7.5, and the kernels need 8.0"),
        ("P100", ("numba", None), "is 6.0, and the kernels need 7.5"),
        ("Windows", ("numba", None), "Triton is not installed"),
        ("ROCm", ("numba", None), "NVIDIA"),
    ],
)
def test_other_cards_keep_fast_searches(machine, caplog, monkeypatch, system, expected, reason):
    machine.capabilities = [{"T4": (7, 5), "P100": (6, 0)}.get(system, (9, 0))]
    monkeypatch.setattr(verification, "find_spec", lambda name: system != "Windows")
    monkeypatch.setattr(torch.version, "hip", "6.4" if system == "ROCm" else None)
    assert chosen() == chosen() == expected
    assert reason in the_warning(caplog)


def test_numba_searches_take_a_cards_tensors_to_the_cpu_and_back(machine, monkeypatch):
    class OnCard(torch.Tensor):
        device, is_cpu, is_cuda = CARD, False, True
        numpy = raising(TypeError("can't convert cuda:0 device type tensor to numpy"))

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    xyz = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [5, 0, 0]]]).as_subclass(OnCard)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device: (self.tolist(), device))
    assert dispatch.run_kernel("sample_farthest", "numba", xyz, 3) == ([[0, 2, 1]], CARD)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(InputError, match="--capture"):
        dispatch.run_kernel("sample_farthest", "numba", xyz, 3)


@pytest.mark.parametrize("options", [{"device": "cuda:1"}, {"gpu": 1}])
def test_the_chosen_card_decides_the_kernels_and_the_precision(machine, options):
    machine.capabilities = [(6, 0), (9, 0)]
    assert DeviceOptions(**options).activate() == SECOND_CARD
    assert (chosen(SECOND_CARD), chosen(CARD)) == (("triton", "triton"), ("numba", None))
    assert [devices.uses_bfloat16("auto", card) for card in (SECOND_CARD, CARD)] == [True, False]


@pytest.mark.parametrize("reason", ["no kernel image", "90 MB", "too old", "without CUDA"])
def test_auto_leaves_an_unusable_card_and_says_why(machine, caplog, monkeypatch, reason):
    monkeypatch.setattr(devices.shutil, "which", lambda name: f"/usr/bin/{name}")
    if reason == "no kernel image":
        error = RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")
        monkeypatch.setattr(devices, "_compute_on", raising(error))
    elif reason == "90 MB":
        machine.free = 90 * 2**20
    elif reason == "too old":
        complaint = "CUDA initialization: The NVIDIA driver is too old. Please update\nit."
        monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(complaint))  # noqa: B028
    else:
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert pick_device("auto") == pick_device("auto") == CPU
    assert reason in the_warning(caplog)


def test_auto_is_silent_where_there_is_no_card(machine, caplog, monkeypatch):
    machine.capabilities = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: None)
    assert pick_device("auto") == CPU
    assert not caplog.records


def test_one_process_of_several_does_not_leave_its_card_alone(machine, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(InputError, match="cuda:2: the last card here is cuda:1"):
        pick_device("auto")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "mps"}, "supports no device mps. Give cpu, cuda"),
        ({"device": "cuda:x"}, "supports no device cuda:x"),
        ({"device": "cuda:256"}, "the last card here is cuda:1"),
        ({"device": "cpu", "backend": "triton"}, "needs a GPU"),
        ({"gpu": 1, "backend": "triton"}, "cannot run on cuda:1: its compute capability is 6.0"),
        ({"backend": "cupy"}, "no back end 'cupy'"),
    ],
)
def test_what_is_asked_for_by_name_is_refused_and_never_replaced(machine, options, message):
    machine.capabilities = [(8, 0), (6, 0)]
    with pytest.raises(InputError, match=message):
        DeviceOptions(**options).activate()


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_the_backend_flag_holds_in_every_thread_and_avoids_triton(machine, backend):
    assert DeviceOptions(backend=backend).activate() == CARD
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(chosen).result() == (backend, None)
    assert machine.comparisons == []


def test_a_placed_model_keeps_its_backend_in_any_thread_and_to_itself():
    class Reporter(torch.nn.Module):
        def forward(self, device):
            return backend_name(device)

    pinned, free = place(Reporter(), "cpu", "torch"), place(Reporter(), "cpu")
    with ThreadPoolExecutor(1) as thread:
        found = thread.map(lambda model: model(CPU), [pinned, free, copy.deepcopy(pinned)])
        assert list(found) == ["torch", "numba", "torch"]
    with pytest.raises(TypeError):
        pinned()
    assert free(CPU) == "numba"


@pytest.mark.slow
@pytest.mark.parametrize("trace", ["export", "compile"])
def test_a_first_use_may_come_while_a_model_is_traced(machine, monkeypatch, trace):
    choose = backends._choose

    def as_on_a_card(family, device, requested, case):
        return choose(family, CARD, requested, case)

    as_on_a_card.__dict__.update(choose.__dict__)
    layer, xyz = SetAbstraction(0, (32, 32, 32), 0.3, 8).eval(), torch.rand(1, 50, 3)
    inputs = xyz, xyz[..., :0].clone(), xyz[:, :9].clone()
    with use_backend("torch"):
        expected = layer(*inputs)
    monkeypatch.setattr(backends, "_choose", as_on_a_card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # the compiler would use it
    with torch.no_grad():
        if trace == "export":
            traced = torch.export.export(layer, inputs).module()
        else:
            traced = torch.compile(layer, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(traced(*inputs), expected)
    assert len(machine.comparisons) == 2 and not verification._faults


@pytest.mark.parametrize(
    ("affinity", "quota", "processes", "workers"),
    [(2, "max", 1, 1), (64, "200000", 1, 1), (64, "max", 1, 8), (2, "max", 4, 0)],
)
def test_workers_follow_the_cores_allowed(
    monkeypatch, tmp_path, affinity, quota, processes, workers
):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(affinity)), raising=False)
    monkeypatch.setattr(devices, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    devices.CPU_QUOTA.write_text(f"{quota} 100000\n")
    assert default_workers(CARD) == workers
