"""Format version 1 (release 0.1.0) in today's terms.

What that release had as constants are settings now. They are spelt out here, so that its files keep
their meaning whatever the defaults become. The tensors' names have not changed.
"""

import math
from typing import Any

Flags = dict[str, Any]

BACKBONES: dict[str, Flags] = {
    "pointnet2": {
        "level_centres": (2048, 1024, 512, 256),
        "level_widths": (128, 256, 256, 256),
        "level_radii": (0.2, 0.4, 0.8, 1.2),
        "level_neighbours": (64, 32, 16, 16),
        "aggregation": "set_abstraction",
        "cluster_neighbours": 16,
    },
    "compact": {
        "level_centres": (2048, 1024, 256, 64),
        "level_widths": (64, 96, 128, 128),
        "level_radii": (0.2, 0.28, 0.55, 1.1),
        "level_neighbours": (48, 16, 16, 16),
        "block_radii": (0.45, 0.9, 1.9),
        "block_widths": (96, 192, 192),
        "blocks": (1, 2, 1, 1, 1),
        "density_radii": (),
        "density_neighbours": (),
        "aggregation": "pooling",
        "cluster_neighbours": 32,
    },
}
HEADS: dict[str, Flags] = {
    "binned": {
        "objectness_weight": 5.0,
        "center_weight": 10.0,
        "bin_weight": 1.0,
        "residual_weight": 10.0,
        "relation_weight": 1.0,
        "seed_class_weight": 0.0,
        "seed_balance": 0.0,
    },
    "direct": {
        "objectness_weight": 4.0,
        "center_weight": 1.0,
        "size_weight": 0.5,
        "yaw_weight": 0.3,
        "iou_weight": 1.5,
        "relation_weight": 0.5,
        "seed_class_weight": 1.0,
        "seed_balance": 0.6,
    },
}
VOTING: dict[str, Flags] = {
    "binned": {"vote_spread": 1.0, "vote_weight": 10.0},
    "direct": {"vote_spread": 0.05, "vote_weight": 2.0},
}
SHARED: Flags = {
    "attention_gates": False,
    "cluster_radius": 0.3,
    "consensus_radius": 0.0,
    "refinement": "none",
    "facing_weight": 0.0,
    "proposal_width": 128,
    "head_width": 128,
    "class_weight": 1.0,
}
INPUTS: Flags = {"pad_views": True, "fixed_size": True, "as_stored": False}
PAIRS: Flags = {"num_pairs": 8, "pairing": "random", "relation_kinds": "both"}
ARM3D: Flags = {"objectness_module": True, "relation_attention": True, "replace_objectness": True}
RELATION_LOSS = ("semantic_weights", "spatial_weights", "spatial_label", "relation_loss")
# A run kept its lists as text, with commas.
LISTS = {"attention_after": int, "lr_decay_steps": int, "lr_decay_rates": float}
LISTS |= dict.fromkeys(("color_mean", "semantic_weights", "spatial_weights"), float)
# It did not keep which flags the user gave. A command that leaves these out means another run.
CHOSEN = ["dataset", "model", "relation", "attention", "init_from", "seed"]
# S3DIS was read as custom data. These classes tell it apart, since any other's were sorted.
S3DIS_CLASSES = ["table", "chair", "sofa", "bookcase", "board"]


def upgrade_card(card: Flags, settings: Flags) -> Flags:
    """`settings` are those of its run, if it has one. They hold the relation loss's."""
    loss = {flag: value for flag, value in _plain(settings).items() if flag in RELATION_LOSS}
    return card | {
        "model": _model(_plain(card["model"]), card["recipe"], card["inputs"]["use_color"]) | loss,
        "inputs": _plain(card["inputs"]) | INPUTS,
        "dataset": _dataset(card["dataset"], card["classes"]),
        "quarter_turns": (card["dataset"], card["recipe"]) != ("sunrgbd", "paper"),
    }


def upgrade_training(training: Flags) -> Flags:
    settings = upgrade_flags(training["settings"])
    scenes = int(settings["training scenes"].split()[0])
    if settings["dataset"] == "synthetic":
        settings["train_scenes"] = scenes
    settings["max_epoch"] = _default_epochs(settings, scenes)
    settings["dataset"] = _dataset(settings["dataset"], settings["classes"].split(","))
    return training | {"settings": settings, "given": CHOSEN}


def upgrade_flags(flags: Flags) -> Flags:
    """A run's flags, from its checkpoint or from its run.json."""
    flags = _plain(flags)
    added: Flags = {
        "keep_classes": False,
        "freeze": (),
        "freeze_norms": False,
        "output_rate": 1.0,
        "mosaic": False,
        "slow_parts": (),
        "clip_norm": 0.0,
        "shift": 0.0,
        "drop_points": 0.0,
        **INPUTS,
    }
    if flags["dataset"] == "synthetic" and not (flags["train_scenes"] or flags.get("data_dir")):
        added["train_scenes"] = 2_000
    return _model(flags, flags["recipe"], flags["use_color"]) | added


def _dataset(name: str, classes: list[str]) -> str:
    return "s3dis" if name == "custom" and classes == S3DIS_CLASSES else name


def _plain(flags: Flags) -> Flags:
    """With lists as lists, and switches named for what they turn on."""
    plain = {}
    for flag, value in flags.items():
        if flag in LISTS and isinstance(value, str):
            value = tuple(LISTS[flag](word) for word in value.split(",") if word)
        if flag.startswith("no_"):
            flag, value = flag.removeprefix("no_"), not value
        plain[flag] = value
    return plain


def _model(old: Flags, recipe: str, color: bool) -> Flags:
    detector, head, relation = old["model"], old["head"], old["relation"]
    new = old | SHARED | BACKBONES[old["backbone"]] | HEADS[head] | _assigner(old)
    new["seed_fps_in_eval"] = recipe == "paper"
    if old["backbone"] == "compact":  # it read colours at the centres alone
        new["pool_color"] = not color
    if detector == "boxnet":
        del new["vote_factor"]
    else:
        new |= VOTING[head]

    # Every card had the flags of both relation modules. An outside module may be a subclass of one.
    new["replace_objectness"] = True
    own = {"arm3d": PAIRS | ARM3D, "3drm": PAIRS}.get(relation, {})
    for flag, default in (PAIRS | ARM3D).items():
        if flag not in own and (":" not in relation or new[flag] == default):
            del new[flag]
    return new


def _assigner(old: Flags) -> Flags:
    if old["head"] == "direct":
        return {"assigner": "seed", "positive_distance": 0.3, "positive_reach": 0.2}
    if old["model"] == "boxnet":
        return {"assigner": "surface"}
    negative = 0.6 if old["model"] == "votenet" else 0.0
    return {"assigner": "nearest", "positive_distance": 0.3, "negative_distance": negative}


def _default_epochs(settings: Flags, scenes: int) -> int:
    """The length of a run was not kept, since its command gave it or these rules did."""
    if settings["recipe"] == "paper":
        return 250 if settings["model"] == "mlcvnet" else 180
    if settings["dataset"] == "synthetic":
        return math.ceil(6_000 / scenes)
    if settings["dataset"] == "custom":
        return max(60, math.ceil((2_000 if settings["init_from"] else 4_000) / scenes))
    return 180
