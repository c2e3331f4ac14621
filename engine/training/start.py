"""What a run starts from: its data, its card and perhaps another model's weights."""

import logging
from dataclasses import replace
from pathlib import Path

from ...models import Network
from ...scenes.scene import SceneSet, Split
from ..card import Card
from ..checkpoints import Checkpoint, read_checkpoint
from ..config import TrainConfig
from ..datasets import open_dataset

log = logging.getLogger(__name__)


def open_split(config: TrainConfig, split: Split) -> SceneSet:
    count = config.train_scenes if split == "train" else config.val_scenes
    v2 = config.use_sunrgbd_v2
    return open_dataset(config.dataset, config.data_dir, split, sunrgbd_v2=v2, count=count)


def make_card(config: TrainConfig, scenes: SceneSet) -> Card:
    return Card(
        model=config.model,
        inputs=replace(config.inputs, align_walls=config.inputs.align_walls and scenes.oriented),
        classes=scenes.classes,
        mean_sizes=tuple(map(tuple, scenes.mean_sizes.tolist())),
        oriented=scenes.oriented,
        scale=scenes.scale,
        dataset=config.dataset,
        label_version=scenes.label_version,
        recipe=config.recipe,
    )


def read_initial_weights(source: Path | str) -> Checkpoint:
    return read_checkpoint(None if str(source) == "bundled" else source)


def transfer(source: Checkpoint, network: Network, card: Card) -> list[str]:
    """Copy every tensor that still means the same. Returns the names of the others."""
    state, reset = network.state_dict(), []
    last, theirs = "head.mlp.2.", source.card
    same_head = theirs.model.head == card.model.head
    same_outputs = same_head and (theirs.classes, theirs.oriented) == (card.classes, card.oriented)
    for name, tensor in state.items():
        given = source.weights.get(name)
        outdated = not same_outputs and name.startswith((last, "seed_classes."))
        if given is not None and given.shape == tensor.shape and not outdated:
            tensor.copy_(given)
        else:
            reset.append(name)

    # The head's first rows (objectness, centre, and a direct head's size) know of no class.
    objectness, centre, code, _ = network.head.fields
    has_objectness = not any(name.startswith("relation.objectness") for name in source.weights)
    if same_head and not same_outputs and has_objectness == bool(objectness):
        rows = objectness + centre + code * (card.model.head == "direct")
        for name in (last + "weight", last + "bias"):
            state[name][:rows] = source.weights[name][:rows]
    log.info(
        "Kept %d of %d tensors. Reset: %s",
        len(state) - len(reset),
        len(state),
        ", ".join(reset) or "none",
    )
    return reset
