"""Values recorded from the authors' code, and the made-up weights behind them."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent / "parity"
CASES = json.loads((FOLDER / "cases.json").read_text())
TOLERANCE = CASES["tolerance"]


def arrays(name):
    with np.load(FOLDER / name) as stored:
        return dict(stored)


def under(values, prefix):
    return {key.removeprefix(prefix): x for key, x in values.items() if key.startswith(prefix)}


def weights(name):
    """A state dict in the authors' naming, drawn as its manifest says and checked bit for bit."""
    manifest = json.loads((FOLDER / f"{name}.manifest.json").read_text())
    entries, state, checksum = manifest["tensors"], {}, 0
    for key in sorted(entries):
        source = entries[key].get("same_as", key)
        array = _draw(manifest["seed"], source, entries[source])
        state[key], checksum = torch.from_numpy(array), zlib.crc32(array.tobytes(), checksum)
    assert checksum == manifest["crc32"]
    return state


def _draw(seed, key, entry):
    shape = entry["shape"]
    if "counter" in entry:
        return np.zeros(shape, np.int64)

    def noise(stream):
        rng = np.random.Generator(np.random.PCG64([seed, zlib.crc32(stream.encode())]))
        return 2 * rng.random(shape) - 1

    values = noise(key) * entry["scale"] + entry.get("shift", 0.0)
    if entry.get("signed"):
        values[noise(f"{key}/sign") < -0.5] *= -1
    row = 0
    for count, gain in entry.get("row_gain", ()):
        values[row : row + count] *= gain
        row += count
    return values.astype(np.float32)


def assert_near(found, expected, tolerance, what=""):
    found = found.detach().cpu().numpy() if isinstance(found, torch.Tensor) else found
    assert np.shape(found) == np.shape(expected), what
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=what)


def gradient_errors(module, recorded, rename, skip=()):
    """The relative error of each recorded gradient norm. Every parameter must have one."""
    theirs = dict(zip(map(rename, recorded["grad_keys"]), recorded["grad_norms"], strict=True))
    ours = {name: p.grad.norm().item() for name, p in module.named_parameters()}
    assert ours.keys() == theirs.keys()
    floor = 1e-4 * np.linalg.norm(recorded["grad_norms"])
    kept = (name for name in ours if not name.endswith(skip))
    return np.array([abs(ours[name] - theirs[name]) / (theirs[name] + floor) for name in kept])
