"""VoteNet's own command lines, on one real scene of each data set; and the papers' tables."""

import csv
import shutil
import signal

import pytest
from commands import ROOT, call, finish, history, metrics, spawn

from votelab.engine.tables.catalogue import TABLES, published
from votelab.engine.training import parse_flags

PROTOCOL = "--cluster_sampling seed_fps --use_3d_nms --use_cls_nms --per_class_proposal"
SMALL = ["--dataset", "synthetic", "--train_scenes", "2", "--val_scenes", "1"]
SMALL += ["--num_point", "2000", "--max_epoch", "1"]


@pytest.fixture
def prepared(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scannet").mkdir()
    for file in (samples / "scannet_prepared").iterdir():
        for scene in ("scene0609_02", "scene0000_00"):
            shutil.copyfile(file, tmp_path / "scannet" / file.name.replace("scene0609_02", scene))
    for folder in (samples / "sunrgbd_prepared").iterdir():
        for split in ("train", "val"):
            (copy := tmp_path / "sunrgbd" / folder.name.replace("val", split)).mkdir(parents=True)
            for file in folder.iterdir():
                shutil.copyfile(file, copy / file.name)


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["", "--relation arm3d --use_color"])
@pytest.mark.parametrize(("name", "points"), [("scannet", "--num_point 40000"), ("sunrgbd", "")])
def test_the_published_command_lines_run(prepared, tmp_path, name, points, extra):
    data = f"--dataset {name} {points} --data_dir {name}"
    call("train", *f"{data} --log_dir log_{name} --max_epoch 2 {extra}".split())
    assert len(history(tmp_path / f"log_{name}")) == 2
    call(
        "eval",
        *f"{data} --checkpoint_path log_{name}/checkpoint.tar --dump_dir a {PROTOCOL}".split(),
    )
    call(
        "eval",
        *f"--data_dir {name} --checkpoint_path log_{name}/model.safetensors --dump_dir b".split(),
    )
    assert metrics(tmp_path / "a") == metrics(tmp_path / "b")
    assert metrics(tmp_path / "a")["protocol"]["name"] == "published"


@pytest.mark.slow
def test_weights_for_v1_labels_on_v2_data_are_reported(prepared, capsys):
    data = ["--dataset", "sunrgbd", "--data_dir", "sunrgbd"]
    call("train", *data, "--recipe", "modern", "--max_epoch", 1)
    call("eval", *data, "--checkpoint_path", "log/checkpoint.tar", "--use_sunrgbd_v2")
    assert "for v1 labels and the data has v2" in capsys.readouterr().out


def test_a_voting_network_trained_on_scannet_scores_its_room(samples, prepared, tmp_path):
    call(
        "eval",
        "--checkpoint_path",
        samples / "trained/votenet_scannet.tar",
        "--data_dir",
        "scannet",
    )
    assert metrics(tmp_path / "eval_results")["0.25"]["classes"]["chair"]["AP"] > 0.9


@pytest.mark.parametrize("name", TABLES)
def test_every_row_has_valid_flags_and_published_figures(name):
    for rows in published(name).values():
        assert list(rows) == list(TABLES[name].rows)
    configs = {parse_flags(words).model for words in TABLES[name].rows.values()}
    assert len(configs) == len(TABLES[name].rows)


@pytest.mark.slow
def test_a_table_carries_on_after_being_killed(tmp_path):
    command = [ROOT / "reproduce.py", "arm3d-4", *SMALL, "--seeds", 2, "--dump_dir", tmp_path]
    process = spawn(*command)
    next(line for line in process.stdout if line.startswith("OBM only, seed 1"))
    process.kill()
    finish(process, -signal.SIGKILL)
    assert finish(spawn(*command)).count("finished earlier") == 3

    with (tmp_path / "arm3d-4-synthetic.csv").open() as file:
        cells = list(csv.DictReader(file))
    assert len(cells) == 8 and {(c["runs"], c["published"]) for c in cells} == {("2", "")}
    assert (tmp_path / "arm3d-4-synthetic.tex").read_text().count(r"$\pm$") == 9


@pytest.mark.slow
def test_published_figures_stand_beside_ours_on_their_own_data_set(prepared, tmp_path):
    call("reproduce", *["arm3d-1", "--data_dir", "scannet", "--max_epoch", "1", "--seeds", "1"])
    table = (tmp_path / "tables/arm3d-1-scannet.md").read_text()
    assert "| VoteNet + ARM3D, published | 14.2 | 0.14 |" in table
