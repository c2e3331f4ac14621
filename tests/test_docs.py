"""The manual's Python runs, its links lead somewhere, and imports go the way that it says."""

import ast
import re

import pytest
from commands import ROOT
from manual import blocks

MAY_IMPORT = {
    "engine": {"models", "pointnet2", "scannet", "sunrgbd", "synthetic", "scenes"},
    "models": {"pointnet2", "sparse"},
    "sparse": {"pointnet2"},
    **{source: {"scenes"} for source in ("scannet", "sunrgbd", "synthetic")},
    "scenes": set(),
    "pointnet2": set(),
    "utils": set(),
}


def python_blocks(page):
    return blocks(page, "python")


def test_arm3d_trains_alone_in_another_detector():
    names = {}
    exec(python_blocks("extending.md")[-1], names)
    assert all(parameter.grad is not None for parameter in names["arm3d"].parameters())
    assert names["features"].grad.abs().sum() > 0


def test_the_sparse_example_runs():
    names = {}
    exec(python_blocks("tr3d.md")[0], names)
    assert names["features"].shape == (len(names["sites"]), 64) and names["y"].sites.stride == 4


def test_the_library_example_runs():
    names = {}
    exec("\n".join(python_blocks("detecting.md")), names)
    assert names["found"].boxes.shape == (len(names["found"].labels), 7)
    best = names["detector"](names["points"]).boxes[0]
    assert abs(names["boxes"] - best).max(axis=1).min() < 1e-4


def test_the_export_example_writes_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_blocks("exports.md")[0], {})
    written = {file.name for file in tmp_path.rglob("*.*")}
    assert written == {"room.csv", "chairs.points.ply", "room.json", "_classes.json"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_to_files_and_their_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    reached = set()
    for file in (ROOT / folder).rglob("*.py"):
        depth = len(file.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                reached |= {name.split(".")[0] for name in names}
    assert reached <= MAY_IMPORT[folder] | {"utils"}
