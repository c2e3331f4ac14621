"""What a run starts from: its scenes, its card and perhaps another model's weights."""

import logging
from dataclasses import replace

import numpy as np

from ...models import DetectionModel
from ...scenes.replay import with_replay
from ...scenes.scene import SceneSet, Split
from ...utils.class_names import class_numbers
from ...utils.errors import InputError
from ...utils.settings import flags_of
from ..checkpoints import Card, Checkpoint, read_checkpoint, restore
from ..checkpoints.card import name_of
from ..config import TrainConfig
from ..datasets import SOURCES, open_scenes

log = logging.getLogger(__name__)

LEAST_KEPT = 0.25  # of the initial weights: with less, they are for another network
MOST_RESCALING = 2  # between the objects of one network
REPLAY_ROOMS = 1_000_000  # so many that none comes twice


def open_split(config: TrainConfig, split: Split) -> SceneSet:
    count = config.train_scenes if split == "train" else config.val_scenes
    return open_scenes(SOURCES[config.dataset], config.data, split, count)


def read_initial_weights(source: str) -> Checkpoint:
    return read_checkpoint(None if source == "bundled" else source)


def make_card(config: TrainConfig, scenes: SceneSet, initial: Card | None = None) -> Card:
    single_views = SOURCES[config.dataset].single_views
    pads = config.inputs.pad_views or not config.augmentation.mosaic  # as training does
    card = Card(
        model=flags_of(config.model),
        inputs=replace(config.inputs, pad_views=pads),
        classes=scenes.classes,
        mean_sizes=tuple(map(tuple, scenes.mean_sizes.tolist())),
        oriented=scenes.oriented,
        scale=scenes.scale,
        # Single views all look one way, unless they are turned in training.
        quarter_turns=not single_views or config.augmentation.quarter_turns > 0,
        dataset=config.dataset,
        label_version=scenes.label_version,
        recipe=config.recipe,
        conf_thresh=config.model.cls.conf_thresh,
    )
    if initial is not None:
        card = _with_classes_of(initial, card, config.keep_classes)
    if config.inputs.align_walls and not card.oriented:
        if "align_walls" in config.run.given and config.run.config is None:
            raise InputError("--align_walls has no effect without turned boxes. Leave it out.")
        card = replace(card, inputs=replace(card.inputs, align_walls=False))
    return card


def _with_classes_of(initial: Card, card: Card, keep: bool) -> Card:
    """Every class of the initial weights stays in the network, reported or not."""
    theirs = initial.classes + initial.other_classes
    known = class_numbers(card.classes, theirs)
    if not keep and (known < 0).all():
        return card
    if keep:
        _require_one_scale(card.scale / initial.scale)
        card = replace(card, oriented=card.oriented or initial.oriented, scale=initial.scale)
    # A size template's residuals mean the same only with the same template.
    their_sizes = np.array(initial.mean_sizes) * (card.scale / initial.scale)
    sizes = np.where(known[:, None] >= 0, their_sizes[known], card.mean_sizes)
    rest = [row for row in range(len(theirs)) if row not in known]
    kept = [row for row in rest if keep and row < len(initial.classes)]
    return replace(
        card,
        classes=card.classes + tuple(theirs[row] for row in kept),
        other_classes=tuple(theirs[row] for row in rest[len(kept) :]),
        mean_sizes=tuple(map(tuple, np.vstack([sizes, their_sizes[rest]]).tolist())),
    )


def _require_one_scale(ratio: float) -> None:
    if not 1 / MOST_RESCALING <= ratio <= MOST_RESCALING:
        raise InputError(
            f"These objects are {ratio:.2g} times the size of those that the weights know, and a "
            "network finds objects of one scale. Leave out --keep_classes, and run both networks."
        )


def rehearsing(scenes: SceneSet, card: Card) -> SceneSet:
    """The scenes under the card's classes, with simulated rooms that hold the kept ones."""
    simulate = next(source.simulate for source in SOURCES.values() if source.simulate)
    rooms, kept = simulate("train", REPLAY_ROOMS), card.classes[len(scenes.classes) :]
    numbers = class_numbers(kept, rooms.classes)
    if missing := [name for name, number in zip(kept, numbers, strict=True) if number < 0]:
        log.warning("The simulator has no %s to rehearse, so they may fade.", ", ".join(missing))
    return with_replay(scenes, rooms, card.classes, card.oriented)


def transfer(initial: Checkpoint, network: DetectionModel, config: TrainConfig) -> None:
    source = restore(initial, config.run.imports)
    fresh, state = network.adapt_from(source), network.state_dict()
    kept = sum(tensor.numel() for name, tensor in state.items() if name not in fresh)
    if kept < LEAST_KEPT * sum(tensor.numel() for tensor in initial.weights.values()):
        raise InputError(
            f"{config.init_from} holds {initial.card.name(config.run.imports)}, and little of it "
            f"fits this run's {name_of(config.model)}. Leave out --recipe and the flags that "
            "change the network, or leave out --init_from."
        )
    modules = dict.fromkeys(".".join(name.split(".")[:2]) for name in fresh)
    added = f" These start afresh: {', '.join(modules)}." if fresh else ""
    log.info("Kept %d of %d tensors.%s", len(state) - len(fresh), len(state), added)
