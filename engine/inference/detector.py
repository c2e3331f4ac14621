"""Points in, boxes out."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self, overload

import numpy as np
import torch

from ...models import DetectionModel
from ...pointnet2 import Backend
from ...scenes.scans import DepthFusion, Scan, ScanOptions, load_scan
from ...scenes.segmenter import detached, with_points
from ...scenes.tiles import split_into_tiles
from ...utils.boxes import BoxSet
from ...utils.class_names import known_classes
from ...utils.errors import InputError
from ...utils.nms import Suppression
from ..checkpoints import Card, read_checkpoint, restore
from ..devices import Precision, place, uses_bfloat16
from .judge import FAINTEST_JUDGED, Judge
from .postprocessing import PostProcessing
from .predictor import Predictor, TileEvidence
from .views import views_of

Points = np.ndarray | torch.Tensor | DepthFusion | str | os.PathLike[str]

# A chair under a table shares little of its volume. Two labels on one object share most of it.
ONE_BOX_AN_OBJECT = Suppression(across_classes=0.5)
MOST_PASSES = 64


class Detector(Predictor):
    """Finds objects in scans. It keeps no state between calls, so threads may share it."""

    def __init__(self, model: DetectionModel, card: Card, precision: Precision = "fp32") -> None:
        bfloat16 = uses_bfloat16(precision, next(model.parameters()).device)
        super().__init__(model, card.for_any_scan(), bfloat16)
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
        classes: Sequence[str] | None = ...,
    ) -> BoxSet: ...

    @overload
    def __call__(
        self,
        scan: list[Points],
        options: ScanOptions = ...,
        *,
        conf_thresh: float | None = ...,
        passes: int = ...,
        classes: Sequence[str] | None = ...,
    ) -> list[BoxSet]: ...

    def __call__(
        self,
        scan: Points | list[Points],
        options: ScanOptions = ScanOptions(),
        *,
        conf_thresh: float | None = None,
        passes: int = 1,
        classes: Sequence[str] | None = None,
    ) -> BoxSet | list[BoxSet]:
        """Detect in an (N, 3+) array or tensor, a file, fused depth frames, or a list of them.

        Boxes come best first, in metres with z up. Where the scan is in another frame, the result's
        `transform` leads from it to the boxes'. Several `passes` fuse as many samplings and turns.
        `classes` keeps only the objects of those classes.
        """
        if isinstance(scan, list | tuple):
            options.check_pose_for(len(scan))
            return [
                self(one, options, conf_thresh=conf_thresh, passes=passes, classes=classes)
                for one in scan
            ]
        if classes is not None:
            classes = known_classes(
                [classes] if isinstance(classes, str) else list(classes), self.classes
            )
        threshold = self._threshold(conf_thresh, passes)
        judge = self._judge(min(threshold, FAINTEST_JUDGED))
        read = self._read(scan, options, judge)
        # The first pose that is judged is the assumed one, and nearly always the right one.
        if self._is_bundled and passes == 1 and (found := judge.found_in(read)) is not None:
            assert found.scores is not None
            found = replace(found.take(found.scores > threshold), transform=read.transform)
        else:
            found = self.detect(read, threshold, passes)
        path = Path(scan).absolute() if isinstance(scan, str | os.PathLike) else None
        found = with_points(found, read, self.card.scale, path)
        return found if classes is None else found.only(classes)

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
        if not isinstance(source, np.ndarray | DepthFusion | str | os.PathLike):
            raise InputError(f"A scan is an array, a tensor or a file name, not {source!r:.40}.")
        readable = source if isinstance(source, np.ndarray | DepthFusion) else Path(source)
        scale = self.card.scale
        scan = load_scan(readable, options, scale=scale, judge=judge if scale == 1 else None)
        return detached(scan, source) if isinstance(source, np.ndarray) else scan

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
        return with_points(replace(found, transform=scan.transform), scan, self.card.scale)


@cache
def _bundled(device: torch.device) -> Detector:
    return Detector.load(device=device)
