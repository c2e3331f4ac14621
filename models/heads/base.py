"""What the heads share: an MLP from each proposal's features to its objectness, box and class."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import cast

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense
from ...utils.errors import require_at_least
from ...utils.targets import Targets
from ..adaptation import Axis, copy_weights
from ..interface import Proposals, Task
from ..layers import OutputLayer
from ..losses import Mean, cross_entropy, mean_where
from ..proposals import Prior
from .assigners import Assignment


class Head(nn.Module):
    """A subclass says how a box's size and yaw are coded, and how boxes and scores are trained."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        head_width: int = 128
        """The width of the head's hidden layers."""
        class_weight: float = 1.0
        """The weight of the loss on each proposal's class."""

        def __post_init__(self) -> None:
            require_at_least(1, self, "head_width")
            require_at_least(0, self, *(field.name for field in fields(self)))

    scores_by_class = True
    absolute_outputs: tuple[str, ...] = ("objectness",)  # the kinds that no prior is added to
    matches_centres = False  # whether its loss looks among the scene's objects for the nearest

    def __init__(self, inputs: Sequence[str], task: Task, objectness: bool, config: Config) -> None:
        """`inputs` names each feature. Without `objectness`, another module predicts it."""
        super().__init__()
        self.task, self.config, self.predicts_objectness = task, config, objectness
        outputs = [
            ["objectness"] * 2 * objectness,
            ["offset"] * 3,
            self.code_names(),
            task.output_names("class"),
        ]
        self.sections = [len(names) for names in outputs]
        self.mlp = nn.Sequential(
            Dense(len(inputs), config.head_width, bias=True),
            Dense(config.head_width, config.head_width, bias=True),
            OutputLayer(config.head_width, [name for names in outputs for name in names]),
        )
        self.named_axes = {"mlp.0.linear.weight": Axis(1, inputs)}

    def code_names(self) -> list[str]:
        """A name for each number of the code."""
        raise NotImplementedError

    def decode(self, code: Tensor) -> Tensor:
        """(..., code) → (..., 4): size and yaw."""
        raise NotImplementedError

    def relative_to(self, log_size: Tensor, code: Tensor) -> Tensor:
        """The code, if it is read as a change to an axis-aligned box of (..., 3) log sizes."""
        return code

    def box_loss(
        self, proposals: Proposals, code: Tensor, assigned: Assignment, targets: Targets
    ) -> dict[str, Mean]:
        """The terms for the objectness and the box."""
        raise NotImplementedError

    def forward(
        self, centres: Tensor, features: Tensor, objectness: Tensor | None, prior: Prior | None
    ) -> tuple[Proposals, Tensor]:
        """Proposals with every class that the network knows, and their boxes' code."""
        own_objectness, offset, code, class_logits = self.mlp(features).split(self.sections, -1)
        if prior is not None:
            offset, class_logits = offset + prior.offset, class_logits + prior.class_logits
            code = self.relative_to(prior.log_size, code)
        boxes = torch.cat([centres + offset, self.decode(code)], dim=-1)
        objectness = own_objectness if self.predicts_objectness else objectness
        assert objectness is not None
        return Proposals(boxes, objectness, class_logits), code

    def start_from_the_prior(self) -> None:
        """Make the untrained head change little of what it is given."""
        last = cast(OutputLayer, self.mlp[-1])
        last.weight.data.mul_(0.1)
        last.bias.data.zero_()

    def start_as(self, first: "Head") -> None:
        """Repeat the answer of `first`, given its features, and its proposals as the prior."""
        copy_weights(first, self)
        last = cast(OutputLayer, self.mlp[-1])
        for row, name in enumerate(last.named_axes["bias"].names):
            if name.partition(":")[0] not in self.absolute_outputs:
                last.weight.data[row], last.bias.data[row] = 0, 0

    def reported(self, proposals: Proposals) -> Proposals:
        """With the task's own classes alone. Objects of any other count as background."""
        if not self.task.other_classes:
            return proposals
        logits, count = proposals.class_logits, len(self.task.classes)
        reported = torch.arange(logits.shape[-1], device=logits.device)[None] < count
        return Proposals(proposals.boxes, proposals.objectness_among(reported), logits[..., :count])

    def loss(
        self, proposals: Proposals, code: Tensor, assigned: Assignment, targets: Targets
    ) -> dict[str, Mean]:
        proposals = self.reported(proposals)
        objectness = proposals.objectness_among(targets.labelled_classes)
        proposals = proposals._replace(objectness_logits=objectness)
        errors = cross_entropy(proposals.class_logits, assigned.labels)
        class_term = mean_where(errors, assigned.positive, self.config.class_weight)
        return self.box_loss(proposals, code, assigned, targets) | {"class": class_term}
