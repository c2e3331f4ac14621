"""The defaults of a run: the papers' released settings, or our own."""

import math
from dataclasses import replace
from typing import Literal

from ..models import LossConfig, ModelConfig
from ..scenes.augmentation import Augmentation
from ..scenes.inputs import InputConfig
from .config import Recipe, Schedule, TrainConfig
from .datasets import DatasetName

Model = Literal["votenet", "boxnet", "mlcvnet"]

SCANNET_INPUTS = InputConfig(
    num_point=40_000,
    point_pool=50_000,
    color_scale=255 / 256,
    color_mean=(109.8 / 256, 97.2 / 256, 83.8 / 256),
)
SUNRGBD_LOSS = LossConfig(semantic_weights=(0.25, 0.75), spatial_weights=(0.1, 0.9))


def default_config(
    dataset: DatasetName = "synthetic",
    recipe: Recipe | None = None,
    model: Model = "votenet",
    relation: str = "none",
) -> TrainConfig:
    recipe = recipe or ("paper" if dataset in ("scannet", "sunrgbd") else "modern")
    return (paper if recipe == "paper" else modern)(dataset, model, relation)


def paper(dataset: DatasetName, model: Model, relation: str) -> TrainConfig:
    """Data that the papers did not use gets ScanNet's settings, since it is mostly whole rooms."""
    schedule = Schedule()
    if model == "mlcvnet":
        schedule = Schedule(max_epoch=250, learning_rate=0.01, lr_decay_steps=(120, 160, 200))
    elif (dataset, model, relation) == ("scannet", "votenet", "arm3d"):
        schedule = Schedule(half_batch_epochs=80)
    single_views = dataset == "sunrgbd"
    return TrainConfig(
        dataset=dataset,
        recipe="paper",
        model=ModelConfig(model=model, relation=relation),
        inputs=InputConfig() if single_views else SCANNET_INPUTS,
        augmentation=(
            Augmentation(turn=30, resize=0.15, recolor=1)
            if single_views
            else Augmentation(flip_y=0.5, turn=5)
        ),
        loss=SUNRGBD_LOSS if single_views else LossConfig(),
        schedule=schedule,
    )


def modern(dataset: DatasetName, model: Model, relation: str) -> TrainConfig:
    base = paper(dataset, model, relation)
    return replace(
        base,
        recipe="modern",
        model=replace(
            base.model,
            backbone="compact",
            head="direct",
            num_target=128,
            cluster_sampling="foreground_fps",
        ),
        inputs=InputConfig(num_point=16_384, voxel_size=0.05, whole_rooms=True, align_walls=True),
        augmentation=Augmentation(flip_y=0.5, turn=3, quarter_turns=0.5, resize=0.15),
        schedule=Schedule(
            max_epoch=180 if dataset in ("scannet", "sunrgbd") else None,
            batch_size=4,
            optimizer="muon",
            learning_rate=0.012,
            weight_decay=0.05,
            lr_schedule="cosine",
            lr_decay_steps=(),
            lr_decay_rates=(),
            bn_momentum=0.05,
            bn_decay_rate=1.0,
        ),
    )


def suitable_epochs(config: TrainConfig, scenes: int) -> int:
    """Minutes on a CPU for simulated rooms or a few scans, and never too few for a large set."""
    if config.dataset == "synthetic":
        return math.ceil(6_000 / scenes)
    return max(60, math.ceil((2_000 if config.init_from else 4_000) / scenes))
