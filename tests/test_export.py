"""Whole networks, exported and compiled, on scans other than the one that was traced."""

import io
from functools import cache

import pytest
import torch
from test_docs import python_blocks

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.training import parse_flags
from votelab.engine.training.start import make_card

pytestmark = pytest.mark.slow
each_network = pytest.mark.parametrize("name", ["bundled", "modern", "paper --relation arm3d"])


@cache
def network(name):
    if name == "bundled":
        return Detector.load().model
    torch.manual_seed(0)
    config = parse_flags(["--recipe", *name.split()])
    return make_card(config, synthetic.open_split("train")).build().eval()


def scan(seed, points):
    """(1, N, 4): points of a simulated room, with their heights."""
    xyz = torch.tensor(synthetic.open_split("val")[seed].xyz, dtype=torch.float32)
    xyz = xyz[torch.randperm(len(xyz), generator=torch.Generator().manual_seed(0))[:points]]
    return torch.cat([xyz, xyz[:, 2:]], dim=1)[None]


def assert_same_proposals(traced, model, points):
    found, expected = traced(points).proposals, model(points).proposals
    torch.testing.assert_close(found.boxes, expected.boxes)
    torch.testing.assert_close(found.class_logits, expected.class_logits)


@each_network
@pytest.mark.parametrize("gradients", [False, True])
def test_an_export_gives_the_eager_results_at_another_size(name, gradients):
    model, sizes = network(name), [{1: torch.export.Dim.DYNAMIC}]
    with torch.set_grad_enabled(gradients):
        exported = torch.export.export(model, (scan(0, 5000),), dynamic_shapes=sizes)
        torch.export.save(exported, file := io.BytesIO())
        assert_same_proposals(torch.export.load(file).module(), model, scan(1, 9001))


@each_network
@torch.no_grad()
def test_compilation_in_one_graph_gives_the_eager_results(name):
    model = network(name)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for seed in 0, 1:
        assert_same_proposals(compiled, model, scan(seed, 5000))


def test_the_manuals_export_runs():
    names = {}
    exec(python_blocks("kernels.md")[0], names)
    assert names["boxes"].shape[::2] == (1, 7)
