"""Configurations, networks, batches and boxes, for tests below the level of the scripts."""

import numpy as np
import torch

from votelab import synthetic
from votelab.engine.datasets import SOURCES, DataOptions, open_scenes
from votelab.engine.training import parse_flags
from votelab.engine.training.start import make_card
from votelab.models import total_loss
from votelab.scenes.batches import Batches
from votelab.utils.boxes import BoxSet

ROOMS = synthetic.open_split("train")


def configured(flags=""):
    return parse_flags(flags.split())


def network_of(config, scenes=ROOMS):
    torch.manual_seed(0)
    return make_card(config, scenes).build(config.run.imports)


def batch_of(config, indices, scenes=ROOMS, epoch=0):
    batches = Batches(scenes=scenes, inputs=config.inputs, augmentation=config.augmentation)
    return batches((epoch, indices))


def loss_terms(network, output, targets):
    return total_loss(network.loss(output, targets))


def numbered(boxes, class_ids, scores=None):
    """Boxes whose classes are named by their numbers."""
    classes = tuple(map(str, range(np.max(class_ids, initial=0) + 1)))
    return BoxSet(boxes, class_ids, classes, scores)


def open_dataset(name, data_dir, split, *, sunrgbd_v2=False, count=None):
    options = DataOptions(data_dir=data_dir, use_sunrgbd_v2=sunrgbd_v2)
    return open_scenes(SOURCES[name], options, split, count)
