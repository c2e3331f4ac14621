"""Points in, boxes out."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self, overload

import numpy as np
import torch

from ...models import DetectionModel
from ...pointnet2 import Backend
from ...scenes.scans import Scan, ScanOptions, load_scan
from ...scenes.tiles import split_into_tiles
from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from ...utils.nms import Suppression
from ..checkpoints import Card, read_checkpoint, restore
from ..devices import Precision, place, uses_bfloat16
from .judge import FAINTEST_JUDGED, Judge
from .postprocessing import PostProcessing
from .predictor import Predictor, TileEvidence
from .views import views_of

Points = np.ndarray | torch.Tensor | str | os.PathLike[str]

# A chair under a table shares little of its volume. Two labels on one object share most of it.
ONE_BOX_AN_OBJECT = Suppression(across_classes=0.5)
MOST_PASSES = 64


class Detector(Predictor):
    """Finds objects in scans. It keeps no state between calls, so threads may share it."""

    def __init__(self, model: DetectionModel, card: Card, precision: Precision = "fp32") -> None:
        super().__init__(model, card, uses_bfloat16(precision, next(model.parameters()).device))
        self.suppression = ONE_BOX_AN_OBJECT
        self._is_bundled = False

    @classmethod
    def load(
        cls,
        path: Path | str | None = None,
        device: str | torch.device = "cpu",
        *,
        precision: Precision = "fp32",
        backend: Backend = "auto",
        imports: Collection[str] = (),
    ) -> Self:
        """From any checkpoint, or the bundled one. `imports` names modules that it may import."""
        checkpoint = read_checkpoint(path)
        model = place(restore(checkpoint, imports), device, backend)
        detector = cls(model, checkpoint.card, precision)
        detector._is_bundled = path is None
        return detector

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @overload
    def __call__(
        self,
        scan: Points,
        options: ScanOptions = ...,
        *,
        conf_thresh: float | None = ...,
        passes: int = ...,
    ) -> BoxSet: ...

    @overload
    def __call__(
        self,
        scan: list[Points],
        options: ScanOptions = ...,
        *,
        conf_thresh: float | None = ...,
        passes: int = ...,
    ) -> list[BoxSet]: ...

    def __call__(
        self,
        scan: Points | list[Points],
        options: ScanOptions = ScanOptions(),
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
        threshold = self._threshold(conf_thresh, passes)
        judge = self._judge(min(threshold, FAINTEST_JUDGED))
        read = self._read(scan, options, judge)
        # The first pose that is judged is the assumed one, and nearly always the right one.
        if self._is_bundled and passes == 1 and (found := judge.found_in(read)) is not None:
            assert found.scores is not None
            return replace(found.take(found.scores > threshold), transform=read.transform)
        return self.detect(read, threshold, passes)

    def read(self, source: Points, options: ScanOptions) -> Scan:
        return self._read(source, options, self._judge(FAINTEST_JUDGED))

    def _judge(self, threshold: float) -> Judge:
        """Other weights are no judge: the papers' VoteNet is as sure of a room on its side."""
        return Judge(
            lambda scan: (self if self._is_bundled else _bundled(self.device)).detect(
                scan, threshold
            )
        )

    def _read(self, source: Points, options: ScanOptions, judge: Judge) -> Scan:
        if isinstance(source, torch.Tensor):
            source = source.detach().cpu()
            source = (source.float() if source.dtype == torch.bfloat16 else source).numpy()
        if not isinstance(source, np.ndarray | str | os.PathLike):
            raise InputError(f"A scan is an array, a tensor or a file name, not {source!r:.40}.")
        readable = source if isinstance(source, np.ndarray) else Path(source)
        scale = self.card.scale
        return load_scan(readable, options, scale=scale, judge=judge if scale == 1 else None)

    def _threshold(self, conf_thresh: float | None, passes: int) -> float:
        threshold = self.card.conf_thresh if conf_thresh is None else conf_thresh
        if not (0 <= threshold <= 1 and 1 <= passes <= MOST_PASSES):
            raise InputError(
                f"Give --conf_thresh from 0 to 1, and --passes from 1 to {MOST_PASSES}."
            )
        return threshold

    def detect(
        self,
        scan: Scan,
        conf_thresh: float | None = None,
        passes: int = 1,
        evidence: list[TileEvidence] | None = None,
    ) -> BoxSet:
        """Detect in a scan that has been read. `evidence` is given each tile's first pass."""
        steps = PostProcessing(
            suppression=self.suppression,
            conf_thresh=self._threshold(conf_thresh, passes),
            per_class=False,
            score_by_class=self.model.scores_by_class,
        )
        tiles = split_into_tiles(scan.xyz, self.card.scale)
        views = [views_of(self.card, scan.xyz, scan.colors, [t], range(passes)) for t in tiles]
        found = self.locate_in_tiles(views, steps, passes, evidence)
        return replace(found, transform=scan.transform)


@cache
def _bundled(device: torch.device) -> Detector:
    return Detector.load(device=device)
