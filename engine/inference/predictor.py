"""Running a network on the views of scans, and merging what it finds in each scan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from ...models import DetectionModel, Proposals
from ...models.interface import Evidence
from ...scenes.tiles import within
from ...utils.arrays import keep_freed_memory
from ...utils.boxes import BoxSet
from ...utils.fusion import fuse, joined, survivors
from ..checkpoints import Card
from ..devices import autocast
from .postprocessing import PostProcessing, detections
from .threads import side_by_side
from .views import View

FAINTEST_IN_A_PASS = 0.05


class TileEvidence(NamedTuple):
    """How the network came to one tile's boxes, in the scan's frame."""

    seeds: np.ndarray  # (V, 3), the seed of each vote
    votes: np.ndarray  # (V, 3)
    centres: np.ndarray  # (K, 3) of the proposals
    partners: np.ndarray  # (K, P, 4): each partner's centre and attention; P is 0 without any


class _Seen(NamedTuple):
    scan: int
    view: View
    found: BoxSet


class Predictor:
    def __init__(self, model: DetectionModel, card: Card, bfloat16: bool = False) -> None:
        self.model, self.card, self.bfloat16 = model.eval(), card, bfloat16
        self.device = next(model.parameters()).device
        keep_freed_memory()

    def locate(
        self, scans: Iterable[Iterable[View]], steps: PostProcessing, *, batch_size: int = 1
    ) -> Iterator[BoxSet]:
        """The boxes of each scan, from one view of each of its tiles. Scans share batches."""
        views = ((number, view) for number, scan in enumerate(scans) for view in scan)
        batches = iter(lambda: list(islice(views, batch_size)), [])
        seen = (one for batch in batches for one in self._predict(batch, steps, None))
        for _, of_scan in groupby(seen, key=lambda one: one.scan):
            parts = [_of_tile([one], steps) for one in of_scan]
            yield parts[0] if len(parts) == 1 else _without_doubles(joined(parts), steps)

    def locate_in_tiles(
        self,
        tiles: Sequence[Iterable[View]],
        steps: PostProcessing,
        passes: int,
        evidence: list[TileEvidence] | None,
    ) -> BoxSet:
        """One scan's boxes, from each tile's passes. `evidence` is given that of the first."""
        each = steps
        if passes > 1:  # an object that is faint in one pass may be clear in the others
            each = replace(steps, conf_thresh=min(steps.conf_thresh, FAINTEST_IN_A_PASS))

        def in_tile(views: Iterable[View]) -> tuple[BoxSet, list[TileEvidence]]:
            own: list[TileEvidence] = []
            seen: list[_Seen] = []
            for view in views:
                wanted = None if evidence is None or seen else own
                seen += self._predict([(0, view)], each, wanted)
            return _of_tile(seen, steps), own

        results = (side_by_side if self.device.type == "cpu" else map)(in_tile, tiles)
        if len(tiles) > 1:
            results = tqdm(results, total=len(tiles), unit=" tiles", leave=False, disable=None)
        parts, explained = zip(*results, strict=True)
        if evidence is not None:
            evidence += chain.from_iterable(explained)
        return parts[0] if len(parts) * passes == 1 else _without_doubles(joined(parts), steps)

    @torch.inference_mode()
    def _predict(
        self,
        batch: Sequence[tuple[int, View]],
        steps: PostProcessing,
        evidence: list[TileEvidence] | None,
    ) -> list[_Seen]:
        by_size, seen = defaultdict(list), {}
        for place, (_, view) in enumerate(batch):
            by_size[len(view.input.points)].append(place)
        for places in by_size.values():
            inputs = [batch[place][1].input for place in places]
            clouds = [one.points for one in inputs]
            points = (torch.stack(clouds) if len(clouds) > 1 else clouds[0][None]).to(self.device)
            keys = torch.tensor([one.key for one in inputs], device=self.device)
            with autocast(self.device, self.bfloat16):
                output = self.model(points, keys=keys)
            explained = None if evidence is None else self.model.explain(output)
            for row, place in enumerate(places):
                scan, view = batch[place]
                proposals = output.proposals.of_scene(row)
                boxes, class_ids, scores, facing = detections(proposals, points[row, :, :3], steps)
                boxes_out, facing = view.boxes_out(boxes), view.facing_out(facing)
                found = BoxSet(boxes_out, class_ids, self.card.classes, scores, facing=facing)
                seen[place] = _Seen(scan, view, found)
                if evidence is not None and explained is not None:
                    evidence.append(_in_the_scan(explained, row, proposals, view))
        return [seen[place] for place in range(len(batch))]


def _of_tile(passes: Sequence[_Seen], steps: PostProcessing) -> BoxSet:
    _, view, found = passes[0]
    if len(passes) > 1:
        found = fuse([one.found for one in passes], steps.suppression)
        assert found.scores is not None
        found = found.take(found.scores > steps.conf_thresh)
    return found.take(within(found.boxes[:, :3], view.low, view.high))


def _without_doubles(found: BoxSet, steps: PostProcessing) -> BoxSet:
    """Two tiles may both own an object on their seam."""
    groups = [found]
    if steps.per_class:
        groups = [found.take(found.class_ids == number) for number in range(len(found.classes))]
    return joined([group.take(survivors(group, steps.suppression)) for group in groups])


def _in_the_scan(evidence: Evidence, row: int, proposals: Proposals, view: View) -> TileEvidence:
    places = evidence.seeds[row], evidence.votes[row], proposals.center
    seeds, votes, centres = (view.input.frame.points_out(xyz.cpu().numpy()) for xyz in places)
    partners = np.empty((len(centres), 0, 4))
    if evidence.partners is not None and evidence.attention is not None:
        rows, attention = evidence.partners[row].cpu(), evidence.attention[row].float().cpu()
        partners = np.dstack([centres[rows.numpy()], attention.numpy()])
    return TileEvidence(seeds, votes, centres, partners)
