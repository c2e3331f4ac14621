"""From a scene's proposals to its detections."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...models import Proposals
from ...utils.nms import Suppression, suppress
from ...utils.occupancy import occupied

LEAST_POINTS = 5


@dataclass(frozen=True, kw_only=True)
class PostProcessing:
    suppression: Suppression = Suppression()
    conf_thresh: float = 0.05  # objectness must be above it
    drop_empty: bool = True
    per_class: bool = True  # a detection for every class, not only for the likeliest
    score_by_class: bool = False  # objectness is first multiplied by the top class's probability
    # Each class scores every box through its own sigmoid, and has its own NMS on their footprints.
    independent_classes: bool = False

    def __str__(self) -> str:
        rule = self.suppression
        if self.independent_classes:
            return (
                f"a detection for each class score above {self.conf_thresh}, "
                f"class-wise bird's-eye NMS at {rule.measure} {rule.threshold}"
            )
        shapes = {"rotated": "rotated 3D", "aabb": "axis-aligned 3D", "aabb_from_above": "2D"}
        return ", ".join(
            [
                f"empty boxes {'dropped' if self.drop_empty else 'kept'}",
                f"{'class-wise' if rule.across_classes is None else 'class-blind'} "
                f"{shapes[rule.shape]} NMS at {rule.measure} {rule.threshold}",
                f"objectness above {self.conf_thresh}",
                "a detection for every class" if self.per_class else "the top class only",
            ]
        )


PUBLISHED = PostProcessing(suppression=Suppression(shape="aabb"))
# TR3D's, as published.
BY_CLASS = PostProcessing(
    suppression=Suppression(threshold=0.5),
    conf_thresh=0.01,
    drop_empty=False,
    independent_classes=True,
)


def detections(
    proposals: Proposals, xyz: Tensor, steps: PostProcessing
) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
    """Boxes (D, 7), class numbers, scores and facing on the CPU, from one scene's proposals.

    Scores are float64, which keeps confident detections apart.
    """
    if steps.independent_classes:
        return _detections_by_class(proposals, steps)
    kept, margins = select(proposals, xyz, steps)
    boxes, class_logits = proposals.boxes[kept].cpu(), proposals.class_logits[kept].cpu()
    boxes[:, 3:6].abs_()  # a size template's residual can be below -1
    objectness, facing = margins.cpu().double().sigmoid(), np.full(len(kept), np.nan)
    if proposals.facing is not None:
        facing[:] = proposals.facing[kept].cpu().numpy()
    if not steps.per_class:
        return boxes, class_logits.argmax(dim=1).numpy(), objectness.numpy(), facing
    scores = (objectness[:, None] * class_logits.double().softmax(dim=1)).flatten().numpy()
    classes = class_logits.shape[1]
    class_ids = np.tile(np.arange(classes), len(boxes))
    return boxes.repeat_interleave(classes, dim=0), class_ids, scores, facing.repeat(classes)


def _detections_by_class(
    proposals: Proposals, steps: PostProcessing
) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
    boxes, scores = proposals.boxes.cpu(), proposals.class_logits.cpu().double().sigmoid()
    footprints = boxes.clone()
    footprints[:, 2], footprints[:, 5] = 0, 1
    likely = (scores > steps.conf_thresh) & boxes.isfinite().all(dim=1, keepdim=True)
    kept = []
    for number, rows in enumerate(column.nonzero()[:, 0] for column in likely.T):
        labels = torch.full_like(rows, number)
        survivors = suppress(footprints[rows], scores[rows, number], labels, steps.suppression)
        kept.append(torch.stack([rows, labels])[:, survivors])
    rows, labels = torch.cat(kept, dim=1)
    facing = torch.full((len(boxes),), torch.nan) if proposals.facing is None else proposals.facing
    return boxes[rows], labels.numpy(), scores[rows, labels].numpy(), facing.cpu()[rows].numpy()


def select(proposals: Proposals, xyz: Tensor, steps: PostProcessing) -> tuple[Tensor, Tensor]:
    """The rows of one scene's proposals that stay, best first, and the logits of their scores."""
    boxes, margins = proposals.boxes, proposals.objectness_margin
    if steps.score_by_class:
        top_probability = proposals.class_logits.softmax(dim=1).amax(dim=1)
        margins = (margins.double().sigmoid() * top_probability).logit().to(margins)
    # Only better boxes suppress, so applying the threshold first changes nothing.
    likely = (margins.sigmoid() > steps.conf_thresh) & boxes.isfinite().all(dim=1)
    kept = likely.nonzero()[:, 0]
    if steps.drop_empty:
        kept = kept[occupied(boxes[kept], xyz, LEAST_POINTS)]
    top_classes = proposals.class_logits[kept].argmax(dim=1)
    kept = kept[suppress(boxes[kept], margins[kept], top_classes, steps.suppression)]
    return kept, margins[kept]
