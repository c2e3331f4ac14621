"""The files that an evaluation writes."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..scenes.labels.box_file import write_box_file
from ..scenes.scene import SceneSet
from ..utils.boxes import BoxSet
from ..utils.outputs import OutputFolder
from . import processes
from .scoring import Detected
from .signatures import is_prediction, is_result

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

    def saving(self, detected: Iterator[Detected], scenes: SceneSet) -> Iterator[Detected]:
        """Pass the detections on, and write each scene's with the way back to its scan's frame."""
        self.predictions.check(f"{name}.json" for name in scenes.names)
        self._claim()
        processes.gather(None)  # no process writes before the first has the claim
        for one in detected:
            boxes, labels, scores = one.found
            names = [scenes.classes[label] for label in labels]
            found = BoxSet(boxes, names, scores, scenes[one.scene].transform)
            with self.predictions.writing(f"{scenes.names[one.scene]}.json") as draft:
                write_box_file(draft, found)
            yield one

    def write(self, metrics: dict[str, Any], report: str) -> None:
        self._claim()
        self.results.write_text(METRICS, json.dumps(metrics, indent=2) + "\n")
        self.results.write_text(REPORT, report)

    def _claim(self) -> None:
        """Two evaluations take turns, or they would leave a mixture of their files."""
        if processes.is_first() and not self.claimed:
            self.claims.enter_context(self.results.claim(METRICS))
            self.claimed = True
