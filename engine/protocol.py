"""From a scene's proposals to its detections."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..models import Proposals
from ..utils.nms import Suppression, suppress
from ..utils.occupancy import occupied

LEAST_POINTS = 5


@dataclass(frozen=True, kw_only=True)
class Protocol:
    suppression: Suppression = Suppression()
    conf_thresh: float = 0.05  # objectness must be above it
    drop_empty: bool = True
    per_class: bool = True  # a detection for every class, not only for the likeliest
    doubt_class: bool = False  # objectness is first multiplied by the likeliest class's probability

    def __str__(self) -> str:
        rule = self.suppression
        shapes = {"rotated": "rotated 3D", "hull": "axis-aligned 3D", "hull_from_above": "2D"}
        return ", ".join(
            [
                f"empty boxes {'dropped' if self.drop_empty else 'kept'}",
                f"{'class-wise' if rule.across_classes is None else 'class-blind'} "
                f"{shapes[rule.shape]} NMS at {rule.measure} {rule.threshold}",
                f"objectness above {self.conf_thresh}",
                "a detection for every class" if self.per_class else "the top class only",
            ]
        )


PUBLISHED = Protocol(suppression=Suppression(shape="hull"))


class Detections(NamedTuple):
    boxes: Tensor  # (D, 7)
    labels: Tensor  # (D,)
    scores: Tensor  # (D,) float64, which keeps confident detections apart
    proposals: Tensor  # (D,) the proposal that each came from


def select(proposals: Proposals, scene: int, xyz: Tensor, protocol: Protocol) -> Detections:
    """The detections of one scene of a batch, on the CPU. `xyz` is its (N, 3) input points."""
    boxes, margins = proposals.boxes[scene], proposals.objectness_margin[scene]
    class_logits = proposals.class_logits[scene]
    if protocol.doubt_class:  # on the CPU, since not every device has float64
        sureness = class_logits.softmax(dim=1).amax(dim=1).cpu()
        margins = (margins.cpu().double().sigmoid() * sureness).logit().to(margins)
    # Only better boxes suppress, so applying the threshold first changes nothing.
    likely = (margins.sigmoid() > protocol.conf_thresh) & boxes.isfinite().all(dim=1)
    kept = likely.nonzero()[:, 0]
    if protocol.drop_empty:
        kept = kept[occupied(boxes[kept], xyz, LEAST_POINTS)]
    top_classes = class_logits.argmax(dim=1)
    kept = kept[suppress(boxes[kept], margins[kept], top_classes[kept], protocol.suppression)]

    boxes, objectness = boxes[kept].cpu(), margins[kept].cpu().double().sigmoid()
    boxes[:, 3:6].abs_()  # a size template's residual can be below -1
    if not protocol.per_class:
        return Detections(boxes, top_classes[kept].cpu(), objectness, kept.cpu())
    scores = objectness[:, None] * class_logits[kept].cpu().double().softmax(dim=1)
    rows, labels = torch.ones_like(scores).nonzero().T
    return Detections(boxes[rows], labels, scores.flatten(), kept.cpu()[rows])
