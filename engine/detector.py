"""Points in, boxes out."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Self, overload

import numpy as np
import torch
from tqdm import tqdm

from ..models import Network, Output
from ..scenes.inputs import Frame, sample_points, with_features
from ..scenes.scans import Scan, ScanOptions, load_scan
from ..scenes.tiles import split_into_tiles
from ..utils.boxes import SIDES_SWAPPED, BoxSet, turn
from ..utils.errors import InputError
from ..utils.fusion import fuse, joined, survivors
from ..utils.metrics import Objects
from ..utils.nms import Suppression
from .card import Card
from .checkpoints import read_checkpoint, restore
from .devices import Precision, autocast, pick_device, uses_bfloat16
from .protocol import Protocol, select

Source = np.ndarray | torch.Tensor | str | os.PathLike[str]

# A chair under a table shares little of its volume. Two labels on one object share most of it.
ONE_BOX_AN_OBJECT = Suppression(across_classes=0.5)
FAINTEST_IN_A_PASS = 0.05
MOST_PASSES = 64


class Evidence(NamedTuple):
    """How the network came to one tile's boxes, in the scan's frame."""

    seeds: np.ndarray  # (V, 3), the seed of each vote
    votes: np.ndarray  # (V, 3)
    centres: np.ndarray  # (D, 3) of the detections
    partners: np.ndarray  # (D, P, 4): each partner's centre and attention; P is 0 without any


class Detector:
    """Finds objects in scans. It keeps no state between calls, so threads may share it."""

    def __init__(self, model: Network, card: Card, precision: Precision = "fp32") -> None:
        self.model, self.card = model.eval(), card
        self.device = next(model.parameters()).device
        self.suppression = ONE_BOX_AN_OBJECT
        self.bfloat16 = uses_bfloat16(precision, self.device)

    @classmethod
    def load(
        cls,
        path: Path | str | None = None,
        device: str | torch.device = "cpu",
        *,
        precision: Precision = "fp32",
        imports: Collection[str] = (),
    ) -> Self:
        """From any checkpoint, or the bundled one. `imports` names modules that it may import."""
        checkpoint = read_checkpoint(path)
        return cls(restore(checkpoint, imports).to(pick_device(device)), checkpoint.card, precision)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @overload
    def __call__(
        self,
        scan: Source,
        options: ScanOptions = ...,
        *,
        conf_thresh: float | None = ...,
        passes: int = ...,
    ) -> BoxSet: ...

    @overload
    def __call__(
        self,
        scan: list[Source],
        options: ScanOptions = ...,
        *,
        conf_thresh: float | None = ...,
        passes: int = ...,
    ) -> list[BoxSet]: ...

    def __call__(
        self,
        scan: Source | list[Source],
        options: ScanOptions = ScanOptions(),  # noqa: B008 (it is frozen)
        *,
        conf_thresh: float | None = None,
        passes: int = 1,
    ) -> BoxSet | list[BoxSet]:
        """Detect in an (N, 3+) array or tensor, in a file, or in each of a list of them.

        Boxes come best first, in metres with z up. Where the scan is in another frame, the result's
        `transform` leads from it to the boxes'. Several `passes` fuse as many samplings and turns.
        """
        if isinstance(scan, list | tuple):
            return [self(one, options, conf_thresh=conf_thresh, passes=passes) for one in scan]
        return self.detect(self.read(scan, options), conf_thresh, passes)

    def read(self, source: Source, options: ScanOptions) -> Scan:
        if isinstance(source, torch.Tensor):
            source = source.detach().cpu()
            source = (source.float() if source.dtype == torch.bfloat16 else source).numpy()
        if not isinstance(source, np.ndarray | str | os.PathLike):
            raise InputError(f"A scan is an array, a tensor or a file name, not {source!r:.40}.")
        readable = source if isinstance(source, np.ndarray) else Path(source)
        judge = partial(count_sure_objects, device=self.device) if self.card.scale == 1 else None
        return load_scan(readable, options, scale=self.card.scale, judge=judge)

    def detect(
        self,
        scan: Scan,
        conf_thresh: float | None = None,
        passes: int = 1,
        evidence: list[Evidence] | None = None,
    ) -> BoxSet:
        """Detect in a scan that has been read. `evidence` is given each tile's first pass."""
        threshold = self.card.conf_thresh if conf_thresh is None else conf_thresh
        if not (0 <= threshold <= 1 and 1 <= passes <= MOST_PASSES):
            raise InputError(
                f"Give --conf_thresh from 0 to 1, and --passes from 1 to {MOST_PASSES}."
            )
        protocol = Protocol(
            suppression=self.suppression,
            conf_thresh=threshold,
            per_class=False,
            # Most phantoms are unsure of their class. The papers' head is scored as published.
            doubt_class=self.card.model.head == "direct",
        )
        boxes, labels, scores = self.locate(scan, protocol, range(passes), evidence)
        return BoxSet(boxes, [self.classes[label] for label in labels], scores, scan.transform)

    def locate(
        self,
        scan: Scan,
        protocol: Protocol,
        passes: Sequence[int],
        evidence: list[Evidence] | None = None,
    ) -> Objects:
        """Look at each tile once for each of the numbers in `passes`, and merge what is found."""
        tiles, rule = split_into_tiles(scan.xyz, self.card.scale), protocol.suppression
        faint = replace(protocol, conf_thresh=min(protocol.conf_thresh, FAINTEST_IN_A_PASS))
        parts = []
        for tile in tqdm(tiles, unit=" tiles", leave=False, disable=None) if tiles[1:] else tiles:
            rows = tile.rows()
            xyz, colors = scan.xyz[rows], None if scan.colors is None else scan.colors[rows]
            if len(passes) == 1:
                found = self._look(xyz, colors, protocol, passes[0], evidence)
            else:
                found = fuse([self._look(xyz, colors, faint, n, evidence) for n in passes], rule)
                assert found.scores is not None
                found = found.take(found.scores > protocol.conf_thresh)
            parts.append(found.take(tile.owns(found.boxes[:, :3])))

        found = joined(parts)
        if len(tiles) * len(passes) == 1:
            return found
        # Two tiles may both own an object on their seam.
        groups = [found]
        if protocol.per_class:
            groups = [found.take(found.labels == label) for label in range(len(self.classes))]
        return joined([group.take(survivors(group, rule)) for group in groups])

    @torch.inference_mode()
    def _look(
        self,
        xyz: np.ndarray,
        colors: np.ndarray | None,
        protocol: Protocol,
        number: int,
        evidence: list[Evidence] | None,
    ) -> Objects:
        """One pass. Its draws depend on its number alone."""
        card, rng = self.card, np.random.default_rng(number)
        sampled, rows, frame = sample_points(xyz, card.inputs, card.scale, rng)
        keys = torch.tensor([rng.integers(2**32)], device=self.device)
        colors = colors[rows] if card.inputs.use_color and colors is not None else None
        points = torch.from_numpy(with_features(sampled, colors, card.inputs)).to(self.device)
        # Quarter turns keep axis-aligned boxes so. The paper recipe never turns SUN RGB-D so.
        quarters = 0 if (card.dataset, card.recipe) == ("sunrgbd", "paper") else number % 4
        angle = points.new_tensor(quarters * np.pi / 2)
        points = turn(points, angle) if quarters else points

        with autocast(self.device, self.bfloat16):
            output = self.model(points[None], keys=keys)
        boxes, labels, scores, proposals = select(output.proposals, 0, points[:, :3], protocol)
        if quarters:
            boxes = turn(boxes, -angle.cpu())
            boxes = boxes[:, SIDES_SWAPPED] if quarters % 2 else boxes  # the yaw stays
        if evidence is not None and number == 0:
            evidence.append(_evidence(output, frame, proposals.numpy()))
        return Objects(frame.boxes_out(boxes.numpy()), labels.numpy(), scores.numpy())


def count_sure_objects(scan: Scan, device: torch.device) -> float:
    """Roughly how many objects the bundled weights are sure of. A room on its side has few.

    Other weights are no judge of this: the papers' VoteNet is as sure of a room on its side.
    """
    return float(np.sum(_bundled(device).detect(scan, conf_thresh=0.3).scores ** 4))


@cache
def _bundled(device: torch.device) -> Detector:
    return Detector.load(device=device)


def _evidence(output: Output, frame: Frame, chosen: np.ndarray) -> Evidence:
    places = output.seeds.xyz, output.votes.xyz, output.proposals.center
    seeds, votes, centres = (frame.points_out(xyz[0].cpu().numpy()) for xyz in places)
    partners, relations = np.empty((len(chosen), 0, 4)), output.relations
    if relations is not None and relations.partners is not None and relations.weights is not None:
        rows, weights = relations.partners[0].cpu(), relations.weights[0].float().cpu()
        partners = np.dstack([centres[rows.numpy()[chosen]], weights.numpy()[chosen]])
    return Evidence(
        seeds.repeat(len(votes) // len(seeds), axis=0), votes, centres[chosen], partners
    )
