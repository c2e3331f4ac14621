"""The files that an evaluation writes."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...scenes.labels.box_file import write_box_file
from ...scenes.scene import SceneSet
from ...utils.boxes import BoxSet
from ...utils.outputs import OutputFolder
from .. import processes
from ..signatures import is_prediction, is_result
from .scoring import Truth

METRICS, REPORT, PREDICTIONS = "metrics.json", "report.html", "predictions"


class EvaluationFolder:
    def __init__(self, path: Path) -> None:
        """Refuses at once if the scores could not be written."""
        self.results = OutputFolder(path, "eval", is_result)
        self.predictions = OutputFolder(path / PREDICTIONS, "eval", is_prediction)
        self.results.check([METRICS, REPORT])
        self.claims = ExitStack()
        self.claimed = False

    def close(self) -> None:
        self.claims.close()

    def saving(
        self, detected: Iterator[tuple[Truth, BoxSet]], scenes: SceneSet
    ) -> Iterator[tuple[Truth, BoxSet]]:
        """Pass the detections on, and write each scene's with the way back to its scan's frame."""
        self.predictions.check(f"{name}.json" for name in scenes.names)
        self._claim()
        processes.gather(None)  # no process writes before the first has the claim
        for truth, found in detected:
            with self.predictions.writing(f"{scenes.names[truth.scene]}.json") as draft:
                write_box_file(draft, found.with_classes(scenes.classes))
            yield truth, found

    def write(self, metrics: dict[str, Any], report: str) -> None:
        self._claim()
        self.results.write_text(METRICS, json.dumps(metrics, indent=2) + "\n")
        self.results.write_text(REPORT, report)

    def _claim(self) -> None:
        """Two evaluations take turns, or they would leave a mixture of their files."""
        if processes.is_first() and not self.claimed:
            self.claims.enter_context(self.results.claim(METRICS))
            self.claimed = True
