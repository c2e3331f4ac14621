"""The defaults of a run. A recipe fills in a configuration whose data and parts are chosen."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

from ..models import TR3D, BoxNet, DetectionModel
from ..scenes.augmentation import Augmentation
from ..scenes.inputs import InputConfig
from ..utils.parts import Part
from ..utils.settings import flags_of, updated
from . import tr3d_recipes
from .checkpoints import Card
from .config import RecipeName, Schedule, TrainConfig
from .datasets import Source
from .fine_tuning import fine_tune

Recipe = Callable[[TrainConfig, Source, Card | None], TrainConfig]

SCANNET_INPUTS = InputConfig(
    num_point=40_000,
    point_pool=50_000,
    color_scale=255 / 256,
    color_mean=(109.8 / 256, 97.2 / 256, 83.8 / 256),
)
SUNRGBD_RELATIONS = {"semantic_weights": (0.25, 0.75), "spatial_weights": (0.1, 0.9)}
MODERN_NETWORK = {
    "backbone": "compact",
    "aggregation": "pooling",
    "head": "direct",
    "assigner": "seed",
    "density_radii": (0.5, 1.0),
    "density_neighbours": (24, 64),
    "num_target": 128,
    "cluster_sampling": "foreground_fps",
    "cluster_neighbours": 32,
    "consensus_radius": 0.3,
    "seed_class_weight": 2.0,
    "seed_balance": 0.75,
    "facing_weight": 0.1,
    "vote_spread": 0.05,
    "vote_weight": 2.0,
    "relation_weight": 0.5,
}
SIMULATED_SCENES = 3_200
MODERN_AUGMENTATION = Augmentation(flip_y=0.5, quarter_turns=0.5, resize=0.1, mosaic=True)
MODERN_SCHEDULE = Schedule(
    max_epoch=None,
    batch_size=4,
    optimizer="muon",
    learning_rate=0.008,
    weight_decay=0.05,
    lr_schedule="trapezoid",
    lr_decay_steps=(),
    lr_decay_rates=(),
    bn_momentum=0.05,
    bn_decay_rate=1.0,
)


def paper(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """Data that the papers did not use gets ScanNet's settings, since it is mostly whole rooms."""
    parts, schedule = flags_of(config.model), Schedule()
    on_scannet = source.published_protocol and not source.single_views
    if parts["model"] == "mlcvnet":
        schedule = Schedule(max_epoch=250, learning_rate=0.01, lr_decay_steps=(120, 160, 200))
    elif on_scannet and (parts["model"], parts.get("relation")) == ("votenet", "arm3d"):
        schedule = Schedule(half_batch_epochs=80)
    return replace(
        config,
        model=_network(config, source, {"seed_fps_in_eval": True}),
        inputs=_inputs(InputConfig() if source.single_views else SCANNET_INPUTS, weights),
        augmentation=(
            Augmentation(turn=30, resize=0.15, recolor=1)
            if source.single_views
            else Augmentation(flip_y=0.5, turn=5)
        ),
        schedule=schedule,
    )


def modern(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """Brief for simulated rooms or a few scans, and never too short for a large set."""
    inputs = InputConfig(
        num_point=16_384, voxel_size=0.05, whole_rooms=True, pad_views=False, align_walls=True
    )
    budget, fewest = (SIMULATED_SCENES, 1) if source.simulated else (4_000, 60)
    # Weights of this recipe bring their own network, which later defaults must not add to.
    has_its_network = weights is not None and weights.recipe == "modern"
    # Simulating takes half as long as this network's step, which gains little from more threads.
    run = replace(config.run, loading_share=0.5) if source.simulated else config.run
    return replace(
        config,
        run=run,
        model=_network(config, source, {} if has_its_network else MODERN_NETWORK),
        inputs=_inputs(inputs, weights),
        augmentation=MODERN_AUGMENTATION,
        schedule=replace(
            MODERN_SCHEDULE, max_epoch=source.epochs, scene_budget=budget, min_epochs=fewest
        ),
    )


RECIPES: dict[RecipeName, Recipe] = {"paper": paper, "modern": modern, "fine_tune": fine_tune}
# Detectors that have recipes of their own under those names.
OWN_RECIPES = {TR3D: tr3d_recipes}


def recipe_for(model: Part[DetectionModel], name: RecipeName) -> Recipe:
    return getattr(own, name) if (own := own_recipes(model)) else RECIPES[name]


def default_recipe(model: Part[DetectionModel], source: Source) -> RecipeName:
    """The published one, wherever the detector has one for the data."""
    own = own_recipes(model)
    return "paper" if own and source.name in own.BENCHMARKS else source.default_recipe


def own_recipes(model: Part[DetectionModel]) -> ModuleType | None:
    return next((own for cls, own in OWN_RECIPES.items() if issubclass(model.cls, cls)), None)


def _network(config: TrainConfig, source: Source, flags: dict[str, Any]) -> Part[DetectionModel]:
    """The settings are for the VoteNet family. Any other detector keeps its own defaults."""
    if not isinstance(config.model.config, BoxNet.Config):
        return config.model
    return updated(config.model, flags | (SUNRGBD_RELATIONS if source.single_views else {}))


def _inputs(inputs: InputConfig, weights: Card | None) -> InputConfig:
    return inputs if weights is None else inputs.with_channels_of(weights.inputs)
