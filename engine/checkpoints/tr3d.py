"""TR3D's published checkpoints, from SamsungLabs or from MMDetection3D, in our names.

The network is read from the shapes of the tensors. The trainer's notes, where there are any, give
the classes and the size of a voxel.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from ... import scannet, sunrgbd
from ...models import DETECTOR, TR3D
from ...scenes import s3dis
from ...utils.class_names import class_key
from ...utils.errors import InputError
from ...utils.settings import flags_of, updated
from ..tr3d_recipes import BENCHMARKS, INPUTS
from .card import Card

log = logging.getLogger(__name__)

CLASSES = {"scannet": scannet.CLASSES, "sunrgbd": sunrgbd.CLASSES, "s3dis": s3dis.CLASSES}
# A class's size only chooses its level, if the weights are trained further.
SIZES = dict(zip(map(class_key, scannet.CLASSES), scannet.MEAN_SIZES.tolist(), strict=True))
SIZES["bookcase"] = SIZES["bookshelf"]
SMALL = (0.5, 0.5, 0.5)

# Each rule rewrites what the ones before it left.
RULES = {
    r"^(bbox_)?head\.(bbox_conv|conv_reg)\.": "head.box.",
    r"^(bbox_)?head\.(cls_conv|conv_cls)\.": "head.classes.",
    r"^(head\.\w+)\.kernel$": r"\1.weight",
    r"^backbone\.(conv|norm)1\.": r"backbone.stem.\1.",
    **{rf"^backbone\.layer{stage + 1}\.": f"backbone.stages.{stage}." for stage in range(4)},
    r"\.(conv|norm)1\.": r".first.\1.",
    r"\.(conv|norm)2\.": r".second.\1.",
    r"\.downsample\.": ".shortcut.",
    **{rf"^neck\.up_block_{level + 1}\.": f"neck.up.{level}." for level in range(2)},
    r"^neck\.(lateral|out)_block_": r"neck.\1.",
    r"\.0\.kernel$": ".conv.kernel",
    r"\.(1|norm)\.bn\.": ".norm.",
}


def our_name(name: str) -> str:
    name = name.removeprefix("module.")
    for pattern, replacement in RULES.items():
        name = re.sub(pattern, replacement, name)
    return name


def convert(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename their tensors, and lay them out as our layers do."""
    weights = {}
    for name, tensor in theirs.items():
        if (ours := our_name(name)).startswith("head."):
            weights[ours] = tensor.flatten() if ours.endswith("bias") else tensor.t().contiguous()
        elif not ours.endswith("num_batches_tracked"):
            weights[ours] = tensor.flatten(0, -2) if ours.endswith("kernel") else tensor
    return weights


def import_tr3d(contents: Mapping[str, Any]) -> tuple[Card, dict[str, Tensor]]:
    theirs, notes = contents.get("state_dict", contents), contents.get("meta")
    notes = notes if isinstance(notes, Mapping) else {}
    if not all(isinstance(name, str) and isinstance(x, Tensor) for name, x in theirs.items()):
        raise InputError("its weights are not all tensors")
    if any("img_backbone." in name for name in theirs):
        raise InputError("it is TR3D+FF, which needs images. Use the weights for points alone")
    try:
        weights = convert(theirs)
        flags, colors = _network_flags(weights), len(weights["backbone.stem.conv.kernel"]) // 27
        class_weight, oriented = weights["head.classes.weight"], len(weights["head.box.bias"]) == 8
    except (KeyError, IndexError, RuntimeError):
        raise InputError("it is a sparse network, but its tensors are not TR3D's") from None
    if colors != 3:
        raise InputError(f"it takes {colors} values for each point, and TR3D takes R, G and B")
    if "head.classes.bias" not in weights:
        log.warning("These weights lack the class bias, so their scores may be uncalibrated.")
        weights["head.classes.bias"] = class_weight.new_zeros(len(class_weight))
    if size := re.search(
        r"voxel_size\s*=\s*(\d*\.\d+)", str(notes.get("config", notes.get("cfg")))
    ):
        flags["grid_size"] = float(size[1])

    classes = _classes(notes, len(class_weight), oriented)
    dataset = next((name for name, known in CLASSES.items() if known == classes), "custom")
    sizes = (SIZES.get(class_key(name), SMALL) for name in classes)
    inputs = BENCHMARKS[dataset].inputs if dataset in BENCHMARKS else INPUTS
    card = Card(
        model=flags_of(updated(DETECTOR, flags)),
        inputs=replace(inputs, use_color=True),
        classes=classes,
        mean_sizes=tuple(
            map(tuple, sunrgbd.MEAN_SIZES.tolist() if dataset == "sunrgbd" else sizes)
        ),
        oriented=oriented,
        quarter_turns=dataset != "sunrgbd",
        dataset=dataset,
        recipe="paper",
        conf_thresh=TR3D.conf_thresh,
    )
    return card, weights


def _network_flags(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    stages = [f"backbone.stages.{stage}." for stage in range(4)]
    blocks = [name for name in weights if name.endswith(".first.conv.kernel")]
    return {
        "model": "tr3d",
        "stage_blocks": tuple(sum(name.startswith(stage) for name in blocks) for stage in stages),
        "stage_widths": tuple(weights[f"{stage}0.first.conv.kernel"].shape[1] for stage in stages),
        "neck_width": weights["neck.out.0.conv.kernel"].shape[1],
    }


def _classes(notes: Mapping[str, Any], count: int, oriented: bool) -> tuple[str, ...]:
    """Those that the trainer wrote down, or else those of the data set with so many."""
    about_data = notes.get("dataset_meta")
    places = notes, about_data if isinstance(about_data, Mapping) else {}
    for names in (place.get(key) for place in places for key in ("CLASSES", "classes")):
        if isinstance(names, list | tuple) and len(names) == count:
            return tuple(map(str, names))
    for dataset, classes in CLASSES.items():
        if (len(classes), dataset == "sunrgbd") == (count, oriented):
            return classes
    raise InputError(
        f"its {count} classes are not ScanNet's, SUN RGB-D's or S3DIS's, and it does not name them"
    )
