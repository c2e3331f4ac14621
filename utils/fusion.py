"""One set of boxes from several passes over the same scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .boxes import SIDES_SWAPPED, BoxSet
from .metrics import pairwise_iou
from .nms import Suppression, suppress


def joined(parts: Sequence[BoxSet]) -> BoxSet:
    """Of detections that share their classes and their frame."""
    names = "boxes", "class_ids", "scores", "facing"
    columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
    return replace(parts[0], **columns)


def survivors(found: BoxSet, rule: Suppression) -> np.ndarray:
    """The rows that NMS keeps, best first."""
    boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.class_ids))
    return suppress(boxes, scores, labels, rule).numpy()


def fuse(passes: Sequence[BoxSet], rule: Suppression) -> BoxSet:
    """Average the boxes that NMS would merge. A pass that missed an object scores it zero."""
    found = joined(passes)
    boxes, labels, scores = found.boxes, found.class_ids, found.scores
    assert scores is not None
    if not len(boxes):
        return found
    origin = np.repeat(np.arange(len(passes)), [len(one) for one in passes])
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
    by_pass = np.zeros((len(leaders), len(passes)))
    np.add.at(sums, group, boxes * scores[:, None])
    np.add.at(by_class, (group, labels), scores)
    np.maximum.at(by_pass, (group, origin), scores)
    means = sums / by_class.sum(axis=1, keepdims=True)
    fused = found.take(leaders).moved_to(means)
    return replace(fused, class_ids=by_class.argmax(1), scores=by_pass.mean(1))
