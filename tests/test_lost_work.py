"""No command replaces what it did not write, or trusts a file that it has not verified."""

import json
import shutil
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import recorded
import safetensors.torch
import torch
from commands import (
    TINY,
    call,
    checkpoint,
    history,
    metrics,
    on_two_processes,
    rooms_with,
    write_rooms,
)
from safetensors.torch import load_file

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.checkpoints.integrity import checksum
from votelab.engine.demo import DemoOptions, demo
from votelab.engine.demo.names import claim_outputs
from votelab.engine.training.step import Step
from votelab.utils.errors import InputError
from votelab.utils.outputs import OutputFolder

LABELS = '{"boxes": [{"label": "chair", "center": [1, 1, 0.4], "size": [0.5, 0.5, 0.8]}]}'
ONE_ROOM = ["--val_scenes", 1, "--num_point", 3000]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_rooms(folder / "mine", rooms_with("chair", 2), rename={"chair": "chair"})
    train(folder / "log", "--max_epoch", 2)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    """A run of two epochs, with its data beside it."""
    return shutil.copytree(finished, tmp_path, dirs_exist_ok=True) / "log"


def train(folder, *flags):
    data = ["--dataset", "custom", "--data_dir", folder.parent / "mine"]
    call("train", *data, *TINY, "--log_dir", folder, *flags)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_refused(message, folder, command, *flags):
    before = contents(folder)
    with pytest.raises(SystemExit, match=message):
        command(*flags)
    assert contents(folder) == before


def overwrite(file, start, new):
    stored = bytearray(file.read_bytes())
    stored[start : start + len(new) or None] = new
    file.write_bytes(stored)


def spoil_a_tensor(file):
    """With zeros, which only a checksum can tell from sound numbers."""
    with zipfile.ZipFile(file) as archive:
        largest = max(
            archive.infolist(), key=lambda entry: ("/data/" in entry.filename, entry.file_size)
        )
    overwrite(file, largest.header_offset + 1000, bytes(4096))


def edit_header(file, edit):
    with safetensors.safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["votelab"])
    edit(header)
    tensors = safetensors.torch.load(file.read_bytes())
    file.write_bytes(safetensors.torch.save(tensors, {"votelab": json.dumps(header)}))


def as_first_release(folder):
    """Release 0.1.0 wrote the same files, but without receipts and checksums."""
    for receipts in list(folder.rglob(".votelab")):
        shutil.rmtree(receipts)
    for file in folder.glob("*.safetensors"):
        edit_header(file, lambda header: header.pop("checksum"))
    for file in folder.glob("*.tar"):
        stored = torch.load(file, weights_only=True)
        del stored["checksum"], stored["training"]["labels"]
        torch.save(stored, file)


def test_overwrite_with_a_refused_flag_changes_nothing(run):
    weights = shutil.copy(run / "model.safetensors", "weights")
    assert_refused("has none", run, train, run, "--overwrite", "--use_color")
    assert_refused("no votelab run", run, train, run, "--overwrite", "--checkpoint_path", weights)


def test_overwrite_that_is_interrupted_in_its_first_epoch_changes_nothing(run, monkeypatch):
    step, before = Step.__call__, contents(run)
    monkeypatch.setattr(Step, "__call__", lambda *a: signal.raise_signal(signal.SIGINT) or step(*a))
    with pytest.raises(SystemExit, match="130"):
        train(run, "--overwrite", "--seed", 1)
    assert contents(run) == before


def test_overwrite_with_a_scan_that_only_validation_refuses_changes_nothing(run):
    for scan in run.parent.glob("mine/train/*.npy"):
        xyz = np.load(scan)
        np.save(scan, np.hstack([xyz, np.random.default_rng(0).random(xyz.shape)]))
    flags = ["--overwrite", "--use_color", "--save_every", 0, "--max_epoch", 1]
    assert_refused("has none", run, train, run, *flags)


@pytest.mark.parametrize("old", [False, True])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, old, capsys):
    expected = safetensors.torch.load((run / "model.safetensors").read_bytes())
    if old:
        as_first_release(run)
    spoil_a_tensor(run / "checkpoint.tar")
    train(run, "--max_epoch", 2)
    assert "damaged" in capsys.readouterr().out
    for name in ("model.safetensors", "checkpoint.tar"):
        weights = Detector.load(run / name).model.state_dict()
        torch.testing.assert_close(dict(weights), expected, atol=0, rtol=0)
    Detector.load(run / "checkpoint.previous.tar")


def test_with_no_sound_checkpoint_the_weights_are_left_alone(run):
    for file in run.glob("*.tar"):
        spoil_a_tensor(file)
    assert_refused("checkpoint.tar is damaged", run, train, run, "--max_epoch", 3)


@pytest.mark.parametrize(
    ("old", "start", "new", "cause"),
    [
        (False, -50_000, b"\1", "checksum"),
        (False, -8192, bytes(8192), "checksum"),
        (True, -8192, bytes(8192), "ends in zeros"),
        (True, -50_000, b"\xff" * 8, "not finite"),
    ],
    ids=["a byte", "zeros", "old zeros", "old NaN"],
)
def test_damaged_weights_are_refused_and_their_run_mends_them(run, old, start, new, cause):
    weights = run / "model.safetensors"
    sound = weights.read_bytes()
    if old:
        as_first_release(run)
    overwrite(weights, start, new)
    with pytest.raises(SystemExit, match=f"is damaged: .*{cause}"):
        call("demo", "--checkpoint_path", weights)
    train(run, "--max_epoch", 2)
    assert weights.read_bytes() == sound


def test_the_authors_checkpoints_are_checked_as_far_as_they_can_be(tmp_path):
    file, weights = tmp_path / "theirs.tar", recorded.weights("models/votenet_scannet")
    for zipped in (False, True):  # before PyTorch 1.6, and since
        torch.save({"model_state_dict": weights}, file, _use_new_zipfile_serialization=zipped)
        assert len(Detector.load(file).classes) == 18
    spoil_a_tensor(file)
    with pytest.raises(InputError, match="damaged: its checksum"):
        Detector.load(file)
    weights["vgen.conv1.weight"][0] = torch.nan
    torch.save({"model_state_dict": weights}, file)
    with pytest.raises(InputError, match="not finite"):
        Detector.load(file)


def test_a_card_with_an_unknown_field_is_refused_by_its_name(run):
    def add_field(header):
        card = json.loads(header["card"])
        card["model"]["novelty"] = 1
        header["card"] = json.dumps(card)
        header["checksum"] = checksum(header["card"], load_file(weights))

    weights = run / "model.safetensors"
    edit_header(weights, add_field)
    for script in ("demo", "eval", "train"):
        with pytest.raises(SystemExit, match=r"\(novelty\). Upgrade"):
            call(script, "--init_from" if script == "train" else "--checkpoint_path", weights)


def test_an_epoch_with_no_good_step_is_not_published(tmp_path, monkeypatch):
    flags, simulate = ["train", *TINY, "--save_every", 0, "--max_epoch"], synthetic.simulate_room
    call(*flags, 1)

    def spoilt(seed, capture=0):
        room = simulate(seed, capture)
        room.boxes[:] = np.nan
        return room

    monkeypatch.setattr(synthetic, "simulate_room", spoilt)
    with pytest.raises(SystemExit, match="No step of epoch 2"):
        call(*flags, 2)
    assert len(history(tmp_path / "log")) == 1
    progress = checkpoint(tmp_path / "log")["training"]["progress"]
    assert (progress["epoch"], progress["step"]) == (1, 0)


def test_a_folder_with_only_the_best_weights_is_refused(run):
    for file in [*run.glob("*.tar"), run / "model.safetensors"]:
        file.unlink()
    assert_refused("holds weights but no checkpoint", run, train, run)


@pytest.mark.parametrize(
    "name", ["run.json", "metrics.jsonl", "checkpoint.tar", "best.safetensors"]
)
def test_training_refuses_to_replace_a_users_file(run, name):
    folder = run.with_name("other")
    folder.mkdir()
    (folder / name).write_text(LABELS)
    for flags in ([], ["--overwrite"]):
        assert_refused(f"{name} would be replaced.*--log_dir", folder, train, folder, *flags)


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "predictions/room_0000001.json"])
def test_evaluation_refuses_to_replace_a_users_file(tmp_path, name):
    (tmp_path / "predictions").mkdir()
    (tmp_path / name).write_text(LABELS)
    flags = ["eval", *ONE_ROOM, "--save_predictions", "--dump_dir", "."]
    assert_refused(f"{name} would be replaced.*--dump_dir", tmp_path, call, *flags)


@pytest.mark.slow
def test_evaluation_replaces_its_own_files_until_one_is_corrected(tmp_path):
    flags = ["eval", *ONE_ROOM, "--save_predictions", "--dump_dir", "."]
    call(*flags)
    call(*flags, "--seed", 1)
    assert metrics(tmp_path)["protocol"]["seed"] == 1
    (saved,) = tmp_path.glob("predictions/*.json")
    saved.write_text(saved.read_text().replace("chair", "sofa", 1))
    assert_refused("changed since", tmp_path, call, *flags)


@pytest.mark.slow
def test_a_folder_of_the_first_release_resumes_and_is_evaluated_into_again(run):
    flags = ["eval", *ONE_ROOM, "--save_predictions", "--dump_dir", run]
    call(*flags)
    as_first_release(run)
    train(run, "--max_epoch", 3)
    call(*flags, "--seed", 1)
    assert len(history(run)) == 3 and metrics(run)["protocol"]["seed"] == 1


@pytest.mark.slow
def test_predictions_that_two_processes_saved_are_ours_to_replace(tmp_path):
    flags = ["eval", "--val_scenes", 3, "--device", "cpu", "--save_predictions", "--dump_dir", "."]
    on_two_processes(*flags)
    (tmp_path / "metrics.json").unlink()  # so that only their receipts can vouch for them
    call(*flags)
    assert len(list(tmp_path.glob("predictions/*.json"))) == 3


def test_a_finished_run_says_that_nothing_was_trained(run, capsys):
    train(run, "--max_epoch", 2)
    said = capsys.readouterr().out
    assert "Nothing was trained" in said and "Done" not in said

    file = next(run.parent.glob("mine/train/*.json"))
    labels = json.loads(file.read_text())
    labels["boxes"][0]["center"][0] += 0.02
    file.write_text(json.dumps(labels))
    assert_refused(
        "Nothing was trained.*labels that have changed", run, train, run, "--max_epoch", 2
    )


@pytest.mark.slow
def test_two_demos_at_once_keep_both_results(tmp_path, monkeypatch):
    scans = [tmp_path / name / "scan.npy" for name in "ab"]
    for seed, scan in enumerate(scans):
        scan.parent.mkdir()
        np.save(scan, synthetic.simulate_room(seed).xyz)
    together = Barrier(2, timeout=120)

    def claim_in_step(*arguments):
        together.wait()
        return claim_outputs(*arguments)

    monkeypatch.setattr("votelab.engine.demo.command.claim_outputs", claim_in_step)
    with ThreadPoolExecutor() as pool:
        list(pool.map(demo, [DemoOptions(scans=[scan]) for scan in scans]))
    results = list(tmp_path.glob("demo_results/*.json"))
    assert len({json.loads(file.read_text())["source"] for file in results}) == 2
    assert len(list(tmp_path.glob("demo_results/scan*"))) == 8


@pytest.mark.slow
def test_the_demo_keeps_corrected_results(tmp_path):
    call("demo")
    result = tmp_path / "demo_results/simulated_room.json"
    result.write_text(corrected := result.read_text().replace('"label": "', '"label": "my ', 1))
    for _ in range(2):
        call("demo")
    assert result.read_text() == corrected
    stems = {file.stem for file in result.parent.glob("*.json")}
    assert stems == {"simulated_room", "simulated_room-2"}


@pytest.mark.slow
def test_an_edited_table_is_kept(tmp_path):
    flags = ["reproduce", "arm3d-1", "--dataset", "synthetic", "--seeds", 1, *TINY]
    flags += ["--train_scenes", 2, "--max_epoch", 1]
    call(*flags)
    (table,) = tmp_path.glob("tables/*.tex")
    table.write_text("my caption")
    for _ in range(2):
        call(*flags)
    assert table.read_text() == "my caption" and len(list(tmp_path.glob("tables/*.tex"))) == 2
    result = next(tmp_path.rglob("result.json"))
    result.write_text("{}")
    assert_refused("result.json would be replaced", tmp_path, call, *flags)


def test_one_commands_file_is_not_anothers_to_replace(tmp_path):
    OutputFolder(tmp_path, "demo").write_text("metrics.json", LABELS)  # for metrics.ply
    with pytest.raises(InputError, match="would be replaced"):
        OutputFolder(tmp_path, "eval").write_text("metrics.json", "{}")
    assert (tmp_path / "metrics.json").read_text() == LABELS
