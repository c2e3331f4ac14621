"""The recipe for a run that starts from trained weights."""

from dataclasses import replace
from typing import Any

from ..scenes.augmentation import Augmentation
from ..utils.settings import flags_of, updated
from .checkpoints import Card
from .config import Schedule, TrainConfig
from .datasets import Source

SCHEDULE = Schedule(
    max_epoch=None,
    scene_budget=1_000,
    min_epochs=10,
    batch_size=4,
    optimizer="muon",
    learning_rate=0.001,
    output_rate=5.0,
    lr_schedule="cosine",
    lr_decay_steps=(),
    lr_decay_rates=(),
    bn_momentum=0.05,
    bn_decay_rate=1.0,
)


def fine_tune(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """The weights' own network and input, learning gently. What is added starts as an identity."""
    assert weights is not None
    parts, added = flags_of(config.model), dict[str, Any]()
    if weights.model.get("attention") == "none":
        added["attention_gates"] = parts.get("attention", "none") != "none"
    if parts.get("relation") != weights.model.get("relation"):
        added["replace_objectness"] = False
    if not weights.inputs.use_color:
        added["pool_color"] = True
    return replace(
        config,
        model=updated(config.model, added),
        inputs=weights.inputs,
        augmentation=Augmentation(
            flip_y=0.5, turn=3, quarter_turns=0.5 * weights.quarter_turns, resize=0.15
        ),
        schedule=SCHEDULE,
    )
