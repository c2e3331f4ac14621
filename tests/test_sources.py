"""The table of data sets, and training on the public ones from imitations of their downloads."""

from dataclasses import fields
from typing import get_args

import numpy as np
import pytest
import torch
from building import open_dataset
from commands import TINY, call, history
from downloads import write_scannet_rooms, write_sunrgbd_views

from votelab.engine.datasets import SOURCES, DataOptions, DatasetName, open_scenes
from votelab.scenes import batches
from votelab.scenes.preparation import PlanOptions
from votelab.utils.boxes import contains
from votelab.utils.errors import InputError


@pytest.fixture(scope="module", params=["scannet", "sunrgbd"])
def prepared(request, tmp_path_factory):
    """A data set's name, and its prepared folder."""
    name, root = request.param, tmp_path_factory.mktemp(request.param)
    if name == "scannet":
        write_scannet_rooms(root / "raw", ["scene0000_00", "scene0001_00", "scene0011_00"])
    else:
        write_sunrgbd_views(root / "raw", ["val", "train", "train"])
    folders = ["--source", root / "raw", "--data_dir", root / "data"]
    call("prepare", "--dataset", name, *folders, "--workers", 1)
    return name, root / "data"


def test_the_table_gives_the_choices_and_names_only_real_options():
    assert set(get_args(DatasetName)) == {"scannet", "sunrgbd", "s3dis", "synthetic", "custom"}
    flags = {field.name for field in fields(DataOptions) + fields(PlanOptions)}
    read = {option for source in SOURCES.values() for option in source.options}
    assert read == flags - {"data_dir"}


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"sunrgbd"}))
def test_another_data_sets_flag_is_refused(name):
    with pytest.raises(InputError, match=r"--use_sunrgbd_v2, which is for sunrgbd alone"):
        open_scenes(SOURCES[name], DataOptions(use_sunrgbd_v2=True), "train")


def test_the_simulator_gives_any_number_of_rooms():
    source, options = SOURCES["synthetic"], DataOptions()
    assert len(open_scenes(source, options, "val", 5000)) == 5000
    assert len(open_scenes(source, options, "val")) == len(source.open(options, "val")) == 100


def test_colours_stay_with_their_points(prepared):
    scene = open_dataset(*prepared, "train")[0]
    grown = torch.tensor(scene.boxes * (1, 1, 1, 1.01, 1.01, 1.01, 1))
    inside = contains(grown, torch.tensor(scene.xyz))[0].numpy()
    for rows, color in (inside, (220, 30, 30)), (~inside, (128, 128, 128)):
        np.testing.assert_allclose(np.median(scene.colors[rows], axis=0) * 255, color, atol=3)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper", "modern"])
@pytest.mark.parametrize("color", [[], ["--use_color"]], ids=["xyz", "rgb"])
def test_a_prepared_download_trains(prepared, tmp_path, monkeypatch, recipe, color):
    seen, make = [], batches.Batches.__call__

    def recording(self, request):
        seen.append((batch := make(self, request)).points)
        return batch

    monkeypatch.setattr(batches.Batches, "__call__", recording)
    name, folder = prepared
    flags = ["--dataset", name, "--data_dir", folder, "--recipe", recipe, *color]
    call("train", *flags, *TINY, "--max_epoch", 2, "--log_dir", tmp_path)
    first, second = (epoch["loss"] for epoch in history(tmp_path))
    assert np.isfinite([first, second]).all() and first != second
    assert {points.shape[-1] for points in seen} == {7 if color else 4}
    assert (torch.cat([points.flatten(0, 1) for points in seen]).std(dim=0) > 0.01).all()
