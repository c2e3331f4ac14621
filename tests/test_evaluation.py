import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import open_dataset
from commands import call, metrics, rooms_with, write_rooms

from votelab.engine.checkpoints import BUNDLED, read_checkpoint, write_weights
from votelab.engine.datasets import SOURCES
from votelab.engine.evaluation.options import ProtocolFlags
from votelab.engine.inference.postprocessing import PUBLISHED
from votelab.scenes.augmentation import Augmentation
from votelab.scenes.batches import Batches
from votelab.scenes.inputs import InputConfig
from votelab.scenes.labels.box_file import read_box_file, write_box_file
from votelab.utils.boxes import BoxSet


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def with_arm3d(tmp_path_factory):
    """The bundled weights, with a new relation module that has some say in the boxes."""
    card, weights, _ = read_checkpoint(None)
    card = replace(card, model=card.model | {"relation": "arm3d", "objectness_module": False})
    card = replace(card, inputs=replace(card.inputs, whole_rooms=False))  # which are never batched
    torch.manual_seed(0)
    state, first = card.build().state_dict(), "head.mlp.0.linear.weight"
    weights[first] = torch.cat(
        [weights[first], 3 * state[first][:, card.model["proposal_width"] :]], dim=1
    )
    path = tmp_path_factory.mktemp("arm3d") / "model.safetensors"
    write_weights(path, card, state | weights)
    return path


def scores(folder, *flags):
    call("eval", "--dump_dir", folder, *flags)
    return metrics(folder)


@pytest.mark.slow
def test_scores_do_not_depend_on_the_batch_the_workers_or_the_files_name(with_arm3d, tmp_path):
    flags = ["--val_scenes", 9, "--checkpoint_path"]
    first = scores(tmp_path, *flags, with_arm3d, "--batch_size", 8, "--workers", 0)
    assert first["0.5"]["mAP"] > 0.1
    renamed = shutil.copy(with_arm3d, tmp_path / "3drm_spatial.tar")
    assert scores(tmp_path, *flags, renamed, "--batch_size", 8, "--workers", 2) == first
    second = scores(tmp_path, *flags, with_arm3d, "--batch_size", 1, "--workers", 2)
    for iou in ("0.25", "0.5"):
        for name, row in first[iou]["classes"].items():
            assert second[iou]["classes"][name] == pytest.approx(row, abs=1e-4)


def test_saved_predictions_score_as_the_model_did(tmp_path):
    model = scores(tmp_path, "--val_scenes", 3, "--save_predictions")
    files = scores(
        tmp_path, "--val_scenes", 3, "--dataset", "synthetic", "--predictions", "predictions"
    )
    assert files["0.25"] == model["0.25"] and files["protocol"]["name"] == "as given"


def test_labels_given_as_predictions_score_one_and_names_stay_text(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 2), rename={"chair": "<script>$^$"})
    result = scores(
        tmp_path, *data, "--predictions", "data/val", "--ap_iou_thresholds", "0.25,0.99"
    )
    assert result["0.99"]["mAP"] == result["0.25"]["AR"] == 1
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;$^$" in page and "<script>" not in page and "://" not in page


def test_a_floor_of_nine_rooms_scores_like_one_and_trains_by_tiles(tmp_path):
    data = write_rooms(
        tmp_path / "data", rooms_with("chair", 1, least=6), rename={"chair": "chair"}
    )
    assert scores(tmp_path, *data)["0.25"]["mAP"] > 0.7
    for scan in (tmp_path / "data").glob("*/*.npy"):
        xyz, truth = np.load(scan), read_box_file(scan.with_suffix(".json"))
        steps = [(np.ptp(xyz, axis=0) + 0.3) * (x, y, 0) for x in range(3) for y in range(3)]
        boxes = np.concatenate([truth.boxes + np.pad(step, (0, 4)) for step in steps])
        np.save(scan, np.concatenate([xyz + step for step in steps]))
        write_box_file(scan.with_suffix(".json"), BoxSet.named(boxes, truth.labels * 9))
    assert scores(tmp_path, *data)["0.25"]["mAP"] > 0.7

    floor = open_dataset("custom", tmp_path / "data", "train")
    settings = {"inputs": InputConfig(), "scale": 1, "seed": 0, "augmentation": Augmentation()}
    tiles = [Batches(scenes=floor, **settings)((epoch, [0])) for epoch in range(8)]
    for tile in tiles:
        assert (
            tile.points[..., :2].abs().max() <= 3.25
            and tile.targets.boxes[..., :2].abs().max() <= 3.25
        )
        assert set(tile.targets.point_boxes.unique().tolist()) > {-1}
    assert len({int((tile.targets.labels >= 0).sum()) for tile in tiles}) > 1


def test_predictions_in_a_frame_of_their_own_are_moved_to_the_labels(tmp_path):
    data = write_rooms(tmp_path / "data", rooms_with("chair", 1))
    (labels,) = (tmp_path / "data/val").glob("*.json")
    truth = read_box_file(labels)
    x, y, *rest, yaw = truth.boxes.T
    quarter_turn = np.array([[0, -1, 0, 30], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    turned = np.column_stack([30 - y, x, *rest, yaw + np.pi / 2])
    write_box_file(
        tmp_path / labels.name, BoxSet.named(turned, truth.labels, transform=quarter_turn)
    )
    assert scores(tmp_path, *data, "--predictions", ".")["0.5"]["mAP"] == 1


def test_repeats_give_the_mean_and_spread_of_single_samplings(tmp_path):
    singles = [scores(tmp_path, "--val_scenes", 2, "--seed", seed)["0.5"]["mAP"] for seed in (0, 1)]
    both = scores(tmp_path, "--val_scenes", 2, "--repeats", 2)["0.5"]
    assert both["mAP"] == pytest.approx(sum(singles) / 2)
    assert both["mAP_std"] == pytest.approx(abs(singles[0] - singles[1]) / 2**0.5)


def test_the_authors_flags_mean_what_they_did():
    spelt_out = ProtocolFlags(use_3d_nms=True, use_cls_nms=True, per_class_proposal=True)
    assert (
        spelt_out.steps(SOURCES["scannet"])
        == ProtocolFlags().steps(SOURCES["sunrgbd"])
        == PUBLISHED
    )
    assert ProtocolFlags().steps(SOURCES["custom"]).suppression.shape == "rotated"
    theirs = ProtocolFlags(use_2d_nms=True).steps(SOURCES["scannet"])
    assert "class-blind 2D" in str(theirs) and not theirs.per_class


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("eval", "--checkpoint_path lgo/checkpoint.tar", "no checkpoint file lgo"),
        ("eval", "--checkpoint_path cut.tar", "cut short"),
        ("eval", "--checkpoint_path code.tar", "not a checkpoint of plain tensors"),
        ("eval", "--checkpoint_path other.tar", "neither a votelab checkpoint"),
        ("eval", "--checkpoint_path newer.tar", "newer votelab"),
        ("eval", "--dataset synthetic --predictions .", "lacks 100 of 100"),
        ("eval", "--dataset scannet", "scannet"),
        ("eval", "--device tpu", "no device tpu"),
        ("eval", "--conf_thresh 50", "from 0 to 1"),
        ("train", "--lr_decay_steps 2 --lr_decay_rates 0.1", "without --lr_schedule steps"),
        ("train", "--relation arm4d", "arm4d is unknown"),
        ("train", "--batch_size 0", "--batch_size 0 is too small"),
        ("train", "--batch 8", "--batch"),
        ("train", "--dataset kitti", "invalid choice 'kitti'"),
        ("train", "--use_color --train_scenes 1 --workers 1", "has none"),
        ("demo", "missing.ply", "missing.ply"),
        ("demo", "--conf_thresh 50", "from 0 to 1"),
        ("reproduce", "arm3d-9", "no table arm3d-9"),
    ],
)
def test_a_mistake_gets_one_line(script, flags, message, tmp_path):
    (tmp_path / "cut.tar").write_bytes(BUNDLED.read_bytes()[:5000])
    torch.save({"model_state_dict": ProtocolFlags()}, tmp_path / "code.tar")
    torch.save({"weights": torch.zeros(1)}, tmp_path / "other.tar")
    torch.save({"card": "", "format_version": 99}, tmp_path / "newer.tar")
    with pytest.raises(SystemExit, match=message) as stop:
        call(script, *flags.split())
    assert stop.value.code.startswith("error: ") and "\n" not in stop.value.code
