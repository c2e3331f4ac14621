"""reproduce.py on a user's own table, and on one that release 0.1.0 began."""

import csv
import json
import re
import statistics
import tarfile
from pathlib import Path
from unittest import mock

import pytest
from commands import ROOT, call, history
from manual import among_outside_modules, blocks, commands, forget_outside_modules
from PIL import Image

from votelab.engine.tables import runs
from votelab.engine.tables.catalogue import TABLES
from votelab.engine.tables.curves import draw_curves
from votelab.engine.tables.formats import Cell, table_texts
from votelab.engine.tables.plan import plan_runs
from votelab.engine.tables.table_file import read_table
from votelab.utils.drawing import png
from votelab.utils.errors import InputError

SMALL = ["--train_scenes", 2, "--val_scenes", 1, "--num_point", 3000]
AWKWARD = ["../../up", "=1+1", "_a $\\bad{$ 椅子", "[x] *y* | <b>\nz"]


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with among_outside_modules(tmp_path):
        yield tmp_path


def planned(text, flags=""):
    Path("mine.toml").write_text(text, "utf-8")
    plan = plan_runs(read_table(Path("mine.toml")), flags.split(), 1, Path("tables"))
    return {row: config for row, (config,) in plan.items()}


def folders(text, flags=""):
    return [config.run.log_dir for config in planned(text, flags).values()]


@pytest.mark.slow
def test_the_manuals_table_is_trained_once_and_has_its_runs_figures(folder, capsys):
    Path("my_table.toml").write_text(*blocks("papers.md", "toml"))
    (command,) = commands("papers.md", "my_table")
    command += [*SMALL, "--max_epoch", 1, "--seeds", 2]
    call(*command)
    places = [*map(Path, re.findall(r", seed \d, in (.+)", capsys.readouterr().out))]
    with Path("tables/my_table-synthetic.csv").open() as file:
        cells = [cell for cell in csv.DictReader(file) if cell["column"] == "MB"]
    assert len(set(places)) == 2 * len(cells) == 8
    for cell, own in zip(cells, zip(places[::2], places[1::2], strict=True), strict=True):
        sizes = [(place / "checkpoint.tar").stat().st_size / 2**20 for place in own]
        assert float(cell["mean"]) == pytest.approx(statistics.mean(sizes))
        assert history(own[0])[0]["loss"] != history(own[1])[0]["loss"]
    assert Image.open("tables/my_table-synthetic.png").width > 1000

    call(*command)
    assert capsys.readouterr().out.count("finished earlier") == 8


@pytest.mark.slow
def test_a_short_trial_is_not_taken_for_the_full_run(folder, monkeypatch):
    monkeypatch.delitem(TABLES["arm3d-1"].rows, "VoteNet + ARM3D")
    command = ["reproduce", "arm3d-1", "--dataset", "synthetic", "--seeds", 1, *SMALL]
    call(*command, "--max_epoch", 1, "--learning_rate", 0.002)
    with pytest.raises(SystemExit, match=r"learning_rate was 0\.002, now 0\.001"):
        call(*command, "--max_epoch", 1)

    epoch = mock.Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr("votelab.engine.training.loop.Run._train_epoch", epoch)
    with pytest.raises(SystemExit, match="130"):
        call(*command, "--learning_rate", 0.002)
    assert epoch.called


def test_runs_that_release_0_1_0_finished_are_not_trained_again(folder, monkeypatch):
    with tarfile.open(ROOT / "tests/released/0.1.0-table.tar.xz") as files:
        files.extractall(folder, filter="data")
    stored = folder / "tables/runs/synthetic/votenet/seed0"
    command = ["reproduce", *json.loads((stored / "run.json").read_text())["command"][1:]]
    monkeypatch.setattr(runs, "train", mock.Mock(side_effect=InputError("it was trained")))
    call(*command)
    size = json.loads((stored / "result.json").read_text())["costs"]["MB"]
    assert f"| VoteNet | {size:.1f} |" in Path("tables/arm3d-1-synthetic.md").read_text()
    with pytest.raises(SystemExit, match="it was trained"):
        call(*command, "--no_height")


def test_a_row_wins_over_the_files_flags_and_so_does_the_command_line():
    text = """
        learning_rate = 0.1
        batch_size = 2
        num_pairs = 4
        [rows]
        plain = ""
        related = "--relation 3drm --learning_rate 0.2"
        paper = { recipe = "paper", height = false }
    """
    plain, related, paper = planned(text, "--batch_size 3").values()
    assert [config.schedule.learning_rate for config in (plain, related)] == [0.1, 0.2]
    assert {config.schedule.batch_size for config in (plain, related, paper)} == {3}
    assert related.model.config.relation.config.num_pairs == 4
    assert (plain.recipe, paper.schedule.optimizer, paper.inputs.height) == (
        "modern",
        "adam",
        False,
    )


def test_a_runs_folder_follows_from_its_flags_and_never_from_its_name():
    rows = "".join(f"{json.dumps(name)} = '--attention se --max_epoch 2'\n" for name in AWKWARD)
    (shared,) = set(folders(f"[rows]\n{rows}"))
    assert shared.parts[:3] == ("tables", "runs", "synthetic") and len(shared.parts) == 5
    assert folders("max_epoch = 2\n[rows.other]\nattention = 'se'", "--device cpu") == [shared]
    assert folders("[rows]\nother = '--attention se --max_epoch 3'") != [shared]


def test_editing_an_outside_class_makes_a_new_run_and_adding_one_does_not():
    def folder_with(code):
        forget_outside_modules()
        Path("mine.py").write_text(f"from torch import nn\n{code}")
        return folders("[rows]\nmine = '--attention mine:Block'")

    code = "def gain(): return 1\nclass Block(nn.Identity): scale = gain()\n"
    first = folder_with(code)
    assert folder_with(f"{code}# A comment.\nclass Other(Block): pass") == first
    assert folder_with(code.replace("return 1", "return 20")) != first
    assert folder_with(code.replace("= gain()", "= -gain() * 3")) != first


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("max_epoch = 1", "", "has no rows"),
        ("[[rows]]\nname = 'a'", "", "has no rows"),
        ("seeds = 0\n[rows]\na = ''", "", "seeds = 0"),
        ("columns = ['mAP']\n[rows]\na = ''", "", "Give a list from mAP@0.25"),
        ("[rows]\na = 1", "", "row 'a' is 1"),
        ("[rows]\na = '--data_dir \"x'", "", "No closing quotation"),
        ("[rows.lr0.1]\nlearning_rate = 0.1", "", "Quote a name that has a dot"),
        ("[rows]\na = ''\nb = '--attention sea'", "", "Row 'b': --attention sea is unknown"),
        ("[rows]\na = ''\nb = '--num_pairs 2'", "", "Row 'b': --num_pairs has no effect"),
        ("num_pairs = 2\n[rows]\na = ''", "", "--num_pairs has no effect"),
        ("[rows]\na = '--log-dir=/x'", "", "--log_dir is set for each run"),
        ("[rows]\na = ''", "--seed 1", "--seed is set for each run"),
        ("[rows]\na = '--head binned'", "--head direct", "--head is set by the table's rows"),
    ],
)
def test_a_mistake_is_refused_before_any_training(text, flags, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        call("reproduce", "mine.toml", *flags.split())
    assert not Path("tables").exists()


def test_columns_by_class_are_told_apart():
    Path("mine.toml").write_text("columns = ['AP@0.5', 'mAP@0.5']\n[rows]\na = ''")
    result = {"0.5": {"mAP": 0.5, "classes": {"bed": {"AP": 0.25}}}}
    expected = {"bed, AP@0.5": 25, "mean, AP@0.5": 50, "mAP@0.5": 50}
    assert read_table(Path("mine.toml")).columns(result) == expected


def test_row_names_stay_text():
    texts = table_texts("# title", {name: {"mAP": Cell([1, 3], None)} for name in AWKWARD})
    assert texts[".md"].startswith("\\# title") and len(texts[".md"].splitlines()) == 8
    assert r"| \[x\] \*y\* \| \<b\> z | 2.0 ± 1.4 |" in texts[".md"]
    assert "\n{[}x] {*}y{*} \\textbar{} \\textless{}b\\textgreater{} z & " in texts[".tex"]
    assert r"\_a \$\textbackslash{}bad\{\$" in texts[".tex"] and "\n'=1+1," in texts[".csv"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_curves_are_means_over_seeds_under_their_rows_names():
    seeds = [
        [{"epoch": 0, "loss": loss}, {"epoch": 1, "loss": 1, "mAP@0.25": loss / 8}]
        for loss in (2, 4)
    ]
    figure = draw_curves(dict.fromkeys(AWKWARD, seeds))
    png(figure)
    loss, score = (axes.lines[0].get_xydata().tolist() for axes in figure.axes)
    assert (loss, score) == ([[1, 3], [2, 1]], [[2, 0.375]])
    assert [text.get_text() for text in figure.legends[0].get_texts()][:3] == AWKWARD[:3]
