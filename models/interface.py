"""All that the engine knows of a detector."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..utils.class_names import class_key
from ..utils.targets import Targets
from .adaptation import copy_weights
from .layers import OutputLayer
from .losses import Mean, log_probability

Role = Literal["hidden", "output", "embedding", "norm"]
NARROW = 16  # a matrix with a shorter side embeds a few inputs, or is a gate


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a detector is built for. Lengths are metres, for objects the size of furniture."""

    channels: tuple[str, ...]  # a name for each input column after xyz: "color" or "height"
    classes: tuple[str, ...]
    # Classes of the initial weights that are not reported. A detector that goes on predicting them
    # need not learn anew that a door is no wardrobe.
    other_classes: tuple[str, ...] = ()
    mean_sizes: tuple[tuple[float, ...], ...]  # of `classes`, then of `other_classes`
    oriented: bool  # whether boxes have a yaw

    def output_names(self, kind: str, each: int = 1) -> list[str]:
        """Names for an `OutputLayer` that has so many outputs for each class, reported or not."""
        classes = self.classes + self.other_classes
        return [f"{kind}:{class_key(name)}" for name in classes for _ in range(each)]


class Proposals(NamedTuple):
    boxes: Tensor  # (B, K, 7)
    objectness_logits: Tensor  # (B, K, 2): background, object
    class_logits: Tensor  # (B, K, C)
    facing: Tensor | None = None  # (B, K), where each front points, like yaw; NaN for no front

    def of_scene(self, row: int) -> "Proposals":
        """Without the batch's axis, and in float32."""
        facing = None if self.facing is None else self.facing[row].float()
        boxes, objectness_logits, class_logits = (values[row].float() for values in self[:3])
        return Proposals(boxes, objectness_logits, class_logits, facing)

    @property
    def center(self) -> Tensor:
        return self.boxes[..., :3]

    @property
    def objectness_margin(self) -> Tensor:
        """(B, K). It ranks as the probability does, which would tie at 1 in float32."""
        return self.objectness_logits[..., 1] - self.objectness_logits[..., 0]

    def objectness_among(self, classes: Tensor) -> Tensor:
        """(B, K, 2) logits that a proposal is an object of any class that (B, C) `classes` marks.

        Training on these, and not on the objectness itself, leaves unlabelled objects alone.
        """
        inside = log_probability(self.class_logits, classes[:, None])
        outside = log_probability(self.class_logits, ~classes[:, None])
        spilt = functional.softplus(self.objectness_margin + outside)
        return self.objectness_logits + torch.stack([spilt, inside], dim=-1)


class Output(NamedTuple):
    """The least that a detector returns. Its own type may hold whatever else its loss needs."""

    proposals: Proposals


class Evidence(NamedTuple):
    """How a detector came to its proposals, for the demo's page."""

    seeds: Tensor  # (B, V, 3), the seed of each vote
    votes: Tensor  # (B, V, 3)
    partners: Tensor | None = None  # (B, K, P), into the proposals
    attention: Tensor | None = None  # (B, K, P), that each partner gets


class DetectionModel(nn.Module):
    """A detector. `train.py --model` builds it from its task and an instance of its `Config`."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The detector. Each field is a flag, and is stored in the checkpoint."""

        def for_scoring(self) -> Self:
            """The settings that `eval.py` uses, where a published protocol changes some."""
            return self

    # Whether a detection's score is also multiplied by the probability of its class. False
    # positives tend to have flat class probabilities.
    scores_by_class = True
    # Whether each class logit gives a score of its own, through a sigmoid. `eval.py` then follows
    # TR3D's protocol, and the objectness margin must be the highest of them.
    independent_classes = False
    conf_thresh = 0.5  # the score above which the demo shows a detection

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__()
        self.task, self.config = task, config

    def forward(self, points: Tensor, keys: Tensor | None = None) -> Any:
        """Detect in (B, N, 3 + F) points. The result has `proposals`, as `Output` does.

        `keys` (B,) are integers that fix each scene's random draws, whatever its batch.
        """
        raise NotImplementedError

    def loss(self, output: Any, targets: Targets) -> dict[str, Mean]:
        """Each term by name. The engine logs them all, and minimises their weighted sum."""
        raise NotImplementedError

    def explain(self, output: Any) -> Evidence | None:
        return None

    def parameter_roles(self) -> dict[str, Role]:
        """By parameter name. Biases and gates count as norms; only wide matrices are hidden."""
        roles: dict[str, Role] = {}
        for name, parameter in self.named_parameters():
            owner = self.get_submodule(name.rpartition(".")[0])
            if isinstance(owner, OutputLayer):
                roles[name] = "output"
            elif parameter.dim() < 2:
                roles[name] = "norm"
            elif (
                isinstance(owner, nn.Embedding)
                or parameter.dim() > 2
                or min(parameter.shape) < NARROW
            ):
                roles[name] = "embedding"
            else:
                roles[name] = "hidden"
        return roles

    def adapt_from(self, source: "DetectionModel") -> list[str]:
        """Take over another model's weights, matching classes and input channels by name.

        Returns the names of the tensors that it had nothing for.
        """
        return copy_weights(source, self)
