"""TR3D's head: every site predicts a box and a score for each class. With its targets and loss."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...pointnet2 import knn
from ...utils.boxes import aabb
from ...utils.class_names import class_numbers
from ...utils.errors import InputError, require_at_least
from ...utils.iou import box_iou
from ...utils.targets import IGNORED, Targets
from ..interface import Task
from ..layers import OutputLayer
from ..losses import Mean

PRIOR_LOGIT = -4.59512  # of a score of 0.01
INITIAL_SPREAD = 0.01  # of the output layers' weights
FOCAL_ALPHA = 0.25
MOST_EXPONENT = 8.0  # no side or ratio of sides overflows
LEAST_SITES = 27  # that a level has in any scene, since one site generates so many
IGNORED_REACH = 0.32  # metres around an ignored point in which no site is taught as background
# A class whose usual box has a side this long, seen from above, belongs to the coarse level. That
# gives ScanNet's published table.
LARGE = 0.9


class Predictions(NamedTuple):
    """Of every site: the fine level's, scene after scene, and then the coarse level's."""

    locations: Tensor  # (N, 3)
    codes: Tensor  # (N, 6), or (N, 8) for oriented boxes
    logits: Tensor  # (N, C)
    counts: tuple[list[int], list[int]]  # each level's sites in each scene

    def rows_by_scene(self) -> list[tuple[Tensor, Tensor]]:
        """Each scene's rows on the fine level and on the coarse."""
        fine, coarse = self.counts
        rows = torch.arange(len(self.logits), device=self.logits.device).split(fine + coarse)
        return list(zip(rows[: len(fine)], rows[len(fine) :], strict=True))


class Positives(NamedTuple):
    rows: Tensor  # (P,) into the sites
    scenes: Tensor  # (P,)
    objects: Tensor  # (P,) into their scenes' boxes


class SiteLayers(nn.Module):
    """From a site's features to its box code and class logits."""

    def __init__(self, width: int, task: Task) -> None:
        super().__init__()
        self.num_classes = len(task.classes)
        names = ["x", "y", "z", "a", "b", "c"]
        if task.oriented:  # whose sizes are coded in another way
            names[3:] = "turned a", "turned b", "turned c", "sine", "cosine"
        self.box = OutputLayer(width, names)
        self.classes = OutputLayer(width, task.output_names("class"))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.box(features), self.classes(features)[..., : self.num_classes]


class AnchorFreeHead(SiteLayers):
    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The head's targets."""

        sites_per_object: int = 6
        """An object claims so many of the sites nearest its centre."""
        nearest_object_only: bool = True
        """A site learns only the object nearest to it, as in the authors' code. MMDetection3D's
        lets it learn the nearest of those that claim it."""
        large_classes: tuple[str, ...] = ()
        """Classes to learn on the coarse level. Otherwise it gets those 0.9 m long or more."""
        small_classes: tuple[str, ...] = ()
        """Classes to learn on the fine level, however long they are."""

        def __post_init__(self) -> None:
            require_at_least(1, self, "sites_per_object")
            if self.sites_per_object >= LEAST_SITES:
                raise InputError(f"--sites_per_object must be below {LEAST_SITES}.")

    levels: Tensor

    def __init__(self, width: int, task: Task, config: Config) -> None:
        super().__init__(width, task)
        self.config = config
        self.register_buffer("levels", _class_levels(task, config), persistent=False)
        nn.init.normal_(self.box.weight, std=INITIAL_SPREAD)
        nn.init.normal_(self.classes.weight, std=INITIAL_SPREAD)
        nn.init.constant_(self.classes.bias, PRIOR_LOGIT)

    def assign_targets(self, predicted: Predictions, targets: Targets) -> Positives:
        found = []
        for scene, rows in enumerate(predicted.rows_by_scene()):
            objects = (targets.labels[scene] >= 0).nonzero()[:, 0]
            centres, labels = targets.boxes[scene, objects, :3], targets.labels[scene, objects]
            for level, of_level in enumerate(rows):
                locations = predicted.locations[of_level]
                sites, owners = self._claim(locations, centres, self.levels[labels] == level)
                found.append((of_level[sites], torch.full_like(sites, scene), objects[owners]))
        return Positives(*map(torch.cat, zip(*found, strict=True)))

    def _claim(self, locations: Tensor, centres: Tensor, claims: Tensor) -> tuple[Tensor, Tensor]:
        """One level's positive sites and their objects. `claims` (M,) marks the level's objects."""
        if not claims.any():
            return claims.nonzero()[:, 0], claims.nonzero()[:, 0]
        _, nearest = knn(centres[None, claims], locations[None], self.config.sites_per_object + 1)
        sites, places = nearest[0].long().unique(return_inverse=True)
        distances = (locations[sites, None] - centres).square().sum(dim=-1)  # (S, M)
        reach = torch.zeros_like(distances[0])
        reach[claims] = distances.T[claims].gather(1, places).amax(dim=1)
        claimed = distances < reach
        owners = distances.masked_fill(~claimed, torch.inf).argmin(dim=1)
        positive = claimed.any(dim=1)
        if self.config.nearest_object_only:
            positive &= owners == distances.argmin(dim=1)
        return sites[positive], owners[positive]

    def loss(
        self, predicted: Predictions, positives: Positives, targets: Targets, xyz: Tensor
    ) -> dict[str, Mean]:
        """`xyz` (B, N, 3) are the input points."""
        (rows, scenes, objects), logits = positives, predicted.logits
        is_true = torch.zeros_like(logits, dtype=torch.bool)
        is_true[rows, targets.labels[scenes, objects]] = True
        class_errors = focal_loss(logits, is_true) * (is_true | _known(predicted, targets, xyz))

        boxes = decode(predicted.locations[rows], predicted.codes[rows])
        truth = targets.boxes[scenes, objects].to(boxes)
        count, sites = logits.new_tensor([max(len(rows), 1), len(logits)], dtype=torch.float32)
        return {
            "class": Mean(class_errors.sum(), count),
            "box": Mean(distance_iou_loss(boxes, truth).sum(), count),
            "positive_share": Mean(is_true.sum(), sites, weight=0),
        }


def decode(locations: Tensor, codes: Tensor) -> Tensor:
    """(..., 7) boxes from the sites' (..., 3) locations and their (..., 6 or 8) codes."""
    centres, sizes = locations + codes[..., :3], codes[..., 3:6].clamp(max=MOST_EXPONENT).exp()
    if codes.shape[-1] == 6:
        return torch.cat([centres, sizes, torch.zeros_like(sizes[..., :1])], dim=-1)
    # The last two are a vector: its angle is twice the yaw, and its length the log of dy / dx.
    # Neither has a gradient at zero, where the footprint is a square.
    is_square = codes[..., 6:].abs().amax(dim=-1) < 1e-12
    sine, cosine = codes[..., 6].where(~is_square, 0), codes[..., 7].where(~is_square, 1e-12)
    ratio = torch.hypot(sine, cosine).clamp(max=MOST_EXPONENT).exp()
    a, b, c = sizes.unbind(dim=-1)
    dx, dz = (a + b) / (1 + ratio), b + c  # the published weights were trained with b in both
    rest = torch.stack([dx, ratio * dx, dz, torch.atan2(sine, cosine) / 2], dim=-1)
    return torch.cat([centres, rest], dim=-1)


def focal_loss(logits: Tensor, is_true: Tensor) -> Tensor:
    """Of each logit, with γ = 2 (Lin et al., 2017)."""
    wrongness = logits.where(~is_true, -logits)
    weights = torch.where(is_true, FOCAL_ALPHA, 1 - FOCAL_ALPHA)
    return weights * wrongness.sigmoid().square() * functional.softplus(wrongness)


def distance_iou_loss(boxes: Tensor, truth: Tensor) -> Tensor:
    """1 - IoU + ρ² / d² (Zheng et al., 2020), where d is the diagonal of both boxes' bounds."""
    (low, high), (true_low, true_high) = aabb(boxes), aabb(truth)
    diagonal = (high.maximum(true_high) - low.minimum(true_low)).square().sum(dim=-1)
    return 1 - box_iou(boxes, truth) + squared_distance(boxes, truth) / diagonal.clamp(min=1e-12)


def squared_distance(boxes: Tensor, truth: Tensor) -> Tensor:
    """Between the centres. For oriented boxes, the authors' code takes dx in the place of z."""
    return (boxes[..., :3] - truth[..., :3]).square().sum(dim=-1)


def _known(predicted: Predictions, targets: Targets, xyz: Tensor) -> Tensor:
    """(N, C), false where a site may be on an object of that class which has no box."""
    known = torch.empty_like(predicted.logits, dtype=torch.bool)
    for scene, rows in enumerate(map(torch.cat, predicted.rows_by_scene())):
        known[rows] = targets.labelled_classes[scene]
        if len(ignored := xyz[scene, targets.point_boxes[scene, :, 0] == IGNORED]):
            distances, _ = knn(predicted.locations[None, rows], ignored[None], 1)
            known[rows[distances[0, :, 0] < IGNORED_REACH]] = False
    return known


def _class_levels(task: Task, config: AnchorFreeHead.Config) -> Tensor:
    """(C,) 0 for the fine level and 1 for the coarse."""
    levels = torch.tensor([int(max(size[:2]) >= LARGE) for size in task.mean_sizes])
    for level, flag in enumerate(("small_classes", "large_classes")):
        names = getattr(config, flag)
        for name, number in zip(names, class_numbers(names, task.classes), strict=True):
            if number < 0:
                raise InputError(f"--{flag} {name} is none of {', '.join(task.classes)}.")
            levels[number] = level
    return levels
