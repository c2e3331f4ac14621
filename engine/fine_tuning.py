"""The recipe for a run that starts from trained weights."""

from dataclasses import replace
from typing import Any

from ..scenes.augmentation import Augmentation
from ..scenes.scene import SceneSet
from ..utils.class_names import class_numbers
from ..utils.settings import flags_of, updated
from .checkpoints import Card
from .config import Schedule, TrainConfig
from .datasets import Source

SCHEDULE = Schedule(
    # What is learnt grows with the rate times the steps, but what noise makes the network forget
    # grows only with the rate times their root. So the run is slow and long.
    learning_rate=0.0005,
    max_epoch=None,
    scene_budget=2_000,
    min_epochs=10,
    # A new class starts from nothing in these layers, so they learn about as fast as from scratch.
    output_rate=15.0,
    batch_size=4,
    optimizer="muon",
    lr_schedule="cosine",
    lr_decay_steps=(),
    lr_decay_rates=(),
    # The statistics of a few scans would replace those of thousands.
    freeze_norms=True,
    bn_momentum=0.05,
    bn_decay_rate=1.0,
)
# With no new class to learn, a quicker or longer run forgets more than it gains.
REFINING = {"learning_rate": 0.0001, "output_rate": 1.0}
REFINING_SCENES = 800
REFINING_EPOCHS = 25  # more would learn a few scans by heart


def fine_tune(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """The weights' own network and input, learning gently. What is added starts as an identity."""
    assert weights is not None
    parts, added = flags_of(config.model), dict[str, Any]()
    if parts.get("attention", "none") not in ("none", weights.model.get("attention")):
        added["attention_gates"] = True
    if parts.get("relation") != weights.model.get("relation"):
        added["replace_objectness"] = False
    return replace(
        config,
        model=updated(config.model, added),
        inputs=weights.inputs,
        augmentation=Augmentation(
            flip_y=0.5,
            turn=3,
            quarter_turns=0.5 * weights.quarter_turns,
            resize=0.15,
            mosaic=not weights.inputs.pad_views,
        ),
        schedule=SCHEDULE,
    )


def refining(config: TrainConfig, scenes: SceneSet, weights: Card) -> TrainConfig:
    """With no new class to learn, the defaults that are there for one would only do harm."""
    known = class_numbers(scenes.classes, weights.classes + weights.other_classes) >= 0
    if config.recipe != "fine_tune" or not known.all():
        return config
    given = set(config.run.given)
    flags: dict[str, Any] = {flag: value for flag, value in REFINING.items() if flag not in given}
    if given.isdisjoint({"max_epoch", "scene_budget", "min_epochs"}):
        budget = min(config.schedule.scene_budget, REFINING_SCENES)
        brief = replace(config.schedule, scene_budget=budget)
        epochs = brief.epochs(len(scenes) * (1 + config.keep_classes))
        flags["max_epoch"] = min(epochs, REFINING_EPOCHS)
    return updated(config, flags)
