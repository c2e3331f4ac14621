"""Telling which way is up by the objects that a scan shows. A room on its side has few."""

from collections.abc import Callable

import numpy as np

from ...scenes.scans import Scan
from ...utils.boxes import BoxSet

FAINTEST_JUDGED = 0.3


class Judge:
    """Serves the reading of one scan, and keeps its detections, one of which may be the result."""

    def __init__(self, detect: Callable[[Scan], BoxSet]) -> None:
        self.detect = detect
        self.seen: list[tuple[Scan, BoxSet]] = []

    def __call__(self, scan: Scan) -> float:
        """Roughly how many objects the detector is sure of."""
        found = self.detect(scan)
        self.seen.append((scan, found))
        assert found.scores is not None
        return float(np.sum(found.scores[found.scores > FAINTEST_JUDGED] ** 4))

    def found_in(self, scan: Scan) -> BoxSet | None:
        """The detections in these very points, if they were judged."""
        return next(
            (found for seen, found in self.seen if np.array_equal(seen.xyz, scan.xyz)), None
        )
