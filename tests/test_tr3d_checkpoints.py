"""TR3D's published files: their three namings and two containers, made up from a manifest."""

import json
import sys
from collections import Counter, OrderedDict
from functools import cache
from types import ModuleType

import numpy as np
import pytest
import recorded
import torch
from building import ROOMS, configured
from commands import call, checkpoint, write_rooms

from votelab import scannet, sunrgbd
from votelab.engine import Detector
from votelab.engine.checkpoints import read_checkpoint, restore
from votelab.engine.inference import make_input
from votelab.scenes import s3dis
from votelab.utils.errors import InputError

NAMINGS = {
    "SamsungLabs": ("head.bbox_conv", "head.cls_conv"),
    "MMDetection3D's files": ("head.conv_reg", "head.conv_cls"),
    "MMDetection3D's code": ("bbox_head.conv_reg", "bbox_head.conv_cls"),
}


class HistoryBuffer:
    """Pickles as mmengine's does: with arrays, and with methods that `getattr` looks up."""

    __module__ = "mmengine.logging.history_buffer"

    def mean(self):
        raise NotImplementedError

    mean.__module__ = __module__

    def __getstate__(self):
        arrays = {"_log_history": np.array([0.5, 0.4]), "_count_history": np.array([], np.int64)}
        return arrays | {"statistics_methods": {"mean": HistoryBuffer.mean}}


@cache
def narrow_weights(dataset):
    """The recorded tensors, cut to one block a stage and to 64 channels, for smaller files."""
    return {
        name: x[tuple(slice(64 if size > 64 else None) for size in x.shape)].clone()
        for name, x in recorded.weights(f"tr3d/tr3d_{dataset}").items()
        if not name.startswith("backbone.layer") or name.split(".")[2] == "0"
    }


def state_dict(dataset="scannet", naming="SamsungLabs"):
    weights = OrderedDict()
    for name, tensor in narrow_weights(dataset).items():
        for old, new in zip(NAMINGS["SamsungLabs"], NAMINGS[naming], strict=True):
            name = name.replace(old, new)
        weights[name] = tensor
    return weights


def save_as_mmcv(path, weights, classes=scannet.CLASSES, **meta):
    meta = {
        "CLASSES": classes,
        "config": "voxel_size = 0.01\n",
        "epoch": 12,
        "PALETTE": None,
    } | meta
    torch.save({"meta": meta, "state_dict": weights, "optimizer": {"state": {}}}, path)
    return path


def save_as_mmengine(path, weights, classes=scannet.CLASSES, **more):
    hub = {
        "log_scalars": OrderedDict({"train/loss": HistoryBuffer()}),
        "runtime_info": OrderedDict(best_score=np.float32(0.7)),
    }
    contents = {"meta": {"dataset_meta": {"classes": classes}, "cfg": ""}, "state_dict": weights}
    contents |= {"message_hub": hub, "param_schedulers": [{"milestones": Counter([8, 11])}]}
    with pytest.MonkeyPatch.context() as patch:
        for name in "mmengine", "mmengine.logging", HistoryBuffer.__module__:
            patch.setitem(sys.modules, name, ModuleType(name))
        sys.modules[HistoryBuffer.__module__].HistoryBuffer = HistoryBuffer
        torch.save(contents | more, path)
    return path


def save_bare(path, weights):
    torch.save({f"module.{name}": tensor for name, tensor in weights.items()}, path)
    return path


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("save", [save_as_mmcv, save_as_mmengine, save_bare])
def test_every_naming_opens_in_every_container(naming, save, tmp_path):
    allowed = set(torch.serialization.get_safe_globals())
    card, weights, _ = read_checkpoint(save(tmp_path / "a.pth", state_dict(naming=naming)))
    assert (card.dataset, card.classes, card.name()) == ("scannet", scannet.CLASSES, "tr3d")
    points = make_input(card, np.eye(3), colors=np.eye(3) / 4).points
    assert points.tolist() == np.hstack([np.eye(3), np.eye(3) / 4]).tolist()
    theirs = state_dict()
    assert torch.equal(weights["head.box.weight"], theirs["head.bbox_conv.kernel"].T)
    assert torch.equal(weights["head.classes.bias"], theirs["head.cls_conv.bias"][0])
    assert set(torch.serialization.get_safe_globals()) == allowed and "mmengine" not in sys.modules


def test_a_container_that_would_run_anything_else_is_refused(tmp_path):
    class WritesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    path = save_as_mmengine(tmp_path / "a.pth", state_dict(), hook=WritesAFile())
    with pytest.raises(InputError, match="not a checkpoint of plain tensors"):
        read_checkpoint(path)
    assert not (tmp_path / "written").exists()


def test_a_missing_class_bias_is_zero_with_a_warning(tmp_path, caplog):
    weights = state_dict(naming="MMDetection3D's files")
    del weights["head.conv_cls.bias"]
    model = restore(read_checkpoint(save_as_mmcv(tmp_path / "a.pth", weights)))
    assert not model.head.classes.bias.any() and "uncalibrated" in caplog.text


def with_classes(count):
    return {name: x[:, :count] if "cls_conv" in name else x for name, x in state_dict().items()}


def test_the_classes_are_the_files_own_or_those_of_the_data_set_with_so_many(tmp_path):
    path, names = tmp_path / "a.pth", ("crate", "pallet", "drum", "rack", "cart")
    card = read_checkpoint(save_as_mmcv(path, state_dict("sunrgbd"), None)).card
    assert (card.dataset, card.classes, card.oriented) == ("sunrgbd", sunrgbd.CLASSES, True)
    assert read_checkpoint(save_bare(path, with_classes(5))).card.classes == s3dis.CLASSES
    card = read_checkpoint(save_as_mmcv(path, with_classes(5), names, config="voxel_size=.02")).card
    assert (card.dataset, card.classes, card.model["grid_size"]) == ("custom", names, 0.02)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda w: w | {"img_backbone.conv1.weight": torch.ones(1)}, "needs images"),
        (lambda w: {k: x for k, x in w.items() if "neck" not in k}, "are not TR3D's"),
        (lambda w: w | {"backbone.conv1.kernel": torch.ones(27, 6, 64)}, "takes 6 values"),
        (lambda w: w | {"head.bbox_conv.bias": torch.full((1, 6), torch.nan)}, "not finite"),
        (lambda w: w | {"head.bbox_conv.bias": "text"}, "not all tensors"),
        (lambda w: with_classes(7), "does not name them"),
    ],
)
def test_another_network_is_refused_with_the_reason(change, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        read_checkpoint(save_as_mmcv(tmp_path / "a.pth", change(state_dict())))


@pytest.fixture
def published(tmp_path):
    return save_as_mmengine(tmp_path / "tr3d_scannet.pth", state_dict())


@pytest.mark.slow
def test_the_demo_needs_colours_and_takes_a_whole_floor_anywhere(published, tmp_path):
    room = ROOMS[0].xyz[::4].astype(np.float64)
    with pytest.raises(InputError, match="takes colours, and the scan has none"):
        Detector.load(published)(room)

    floor = np.vstack([room + np.array([9.0 * place, 0, 0]) for place in range(3)])
    floor += (500_000, 4_000_000, 80)
    np.save(tmp_path / "floor.npy", np.hstack([floor, np.full_like(floor, 128)]))
    flags = ["--checkpoint_path", published, "--conf_thresh", 0, "--formats", "json", "--up", "z"]
    call("demo", tmp_path / "floor.npy", *flags, "--dump_dir", tmp_path / "out")
    boxes = json.loads((tmp_path / "out/floor.json").read_text())["boxes"]
    along = np.array([box["center"][0] for box in boxes])
    assert np.ptp(along) > 18 and {box["label"] for box in boxes} <= set(scannet.CLASSES)


def test_published_weights_choose_the_model_and_keep_the_colours_that_the_data_has(published):
    for flags, recipe, use_color, as_stored in [
        ("--dataset synthetic", "fine_tune", False, False),
        ("--dataset custom --recipe modern", "modern", True, False),
        ("--dataset scannet", "fine_tune", True, True),
        ("--dataset s3dis --recipe paper", "paper", True, True),
    ]:
        config = configured(f"--init_from {published} {flags}")
        assert (config.model.name, config.recipe) == ("tr3d", recipe)
        assert (config.inputs.use_color, config.inputs.as_stored) == (use_color, as_stored)
    assert (config.schedule.slow_parts, config.schedule.weight_decay) == (("backbone",), 1e-3)


@pytest.mark.slow
def test_fine_tuning_starts_from_a_published_file(published, tmp_path):
    data = write_rooms(tmp_path / "data", [1], rename={"chair": "chair", "table": "bench"})
    flags = ["--no_use_color", "--attention", "se", "--relation", "arm3d", "--num_point", 3000]
    flags += ["--learning_rate", 1e-9, "--max_epoch", 1, "--workers", 0]
    call("train", *data, "--init_from", published, *flags, "--log_dir", tmp_path / "log")
    name, weights = "neck.out.0.conv.kernel", checkpoint(tmp_path / "log")["weights"]
    torch.testing.assert_close(weights[name], read_checkpoint(published).weights[name])
    card = read_checkpoint(tmp_path / "log/model.safetensors").card
    assert (card.recipe, card.inputs.as_stored) == ("fine_tune", False)
