"""One set of boxes from several looks at the same scene."""

from collections.abc import Sequence

import numpy as np
import torch

from .boxes import SIDES_SWAPPED
from .metrics import Objects, pairwise_iou
from .nms import Suppression, suppress


def joined(parts: Sequence[Objects]) -> Objects:
    return Objects(*map(np.concatenate, zip(*parts, strict=True)))


def survivors(found: Objects, rule: Suppression) -> np.ndarray:
    """The rows that NMS keeps, best first."""
    boxes, labels, scores = map(torch.from_numpy, found)
    return suppress(boxes, scores, labels, rule).numpy()


def fuse(looks: Sequence[Objects], rule: Suppression) -> Objects:
    """Average the boxes that NMS would merge. A look that missed an object scores it zero."""
    boxes, labels, scores = found = joined(looks)
    assert scores is not None
    if not len(boxes):
        return looks[0]
    look = np.repeat(np.arange(len(looks)), [len(one.labels) for one in looks])
    leaders = survivors(found, rule)
    limit = np.where(labels[:, None] == labels[leaders], rule.threshold, rule.across_classes or 1)
    iou = pairwise_iou(boxes, boxes[leaders])
    group = (iou * (iou > limit)).argmax(axis=1)
    group[leaders] = np.arange(len(leaders))

    # Name each box's sides as its leader does, so that their numbers can be averaged.
    quarters = np.round((boxes[:, 6] - boxes[leaders[group], 6]) / (np.pi / 2))
    boxes = np.where(quarters[:, None] % 2 == 1, boxes[:, SIDES_SWAPPED], boxes)
    boxes[:, 6] -= quarters * np.pi / 2

    sums, by_class = np.zeros((len(leaders), 7)), np.zeros((len(leaders), labels.max() + 1))
    by_look = np.zeros((len(leaders), len(looks)))
    np.add.at(sums, group, boxes * scores[:, None])
    np.add.at(by_class, (group, labels), scores)
    np.maximum.at(by_look, (group, look), scores)
    return Objects(sums / by_class.sum(axis=1, keepdims=True), by_class.argmax(1), by_look.mean(1))
