"""The evaluation report: one HTML file, with no script, that says why a score is what it is."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...scenes.scene import SceneSet
from ...utils.metrics import Curve, OperatingPoint
from ...utils.outcomes import MARK_COLORS, POOR_IOU, Outcome
from .diagnosis import MISSES, Diagnosis
from .options import EvalOptions
from .scoring import Scores
from .table import mean_text, summaries
from .worst_scenes import worst_scenes

MOST_CURVES = 200
CHART_STEPS = 200  # along each axis, so that a curve's size does not grow with the data


class ClassRow(NamedTuple):
    name: str
    point: OperatingPoint | None  # the best; None if the class is never right
    objects: list[int]  # how many had each `Outcome`
    detections: list[int]


class Chart(NamedTuple):
    name: str
    point: OperatingPoint | None
    paths: list[str]  # for each IoU threshold


def report_page(
    options: EvalOptions, scenes: SceneSet, scores: Scores, metrics: dict[str, Any]
) -> str:
    from jinja2 import Environment, StrictUndefined  # training imports this package too

    levels = summaries(metrics)
    iou, first = next(iter(levels.items()))
    diagnosis, names = Diagnosis(scores, float(iou)), scenes.classes
    worst_first = sorted(diagnosis.points, key=lambda label: first["classes"][names[label]]["AP"])
    only_detected = diagnosis.detections.any(axis=1) & ~diagnosis.objects.any(axis=1)
    rows = [
        ClassRow(
            names[label],
            diagnosis.points.get(label),
            diagnosis.objects[label].tolist(),
            diagnosis.detections[label].tolist(),
        )
        for label in [*worst_first, *np.flatnonzero(only_detected).tolist()]
    ]
    total = ClassRow(
        "all",
        diagnosis.overall,
        diagnosis.objects.sum(axis=0).tolist(),
        diagnosis.detections.sum(axis=0).tolist(),
    )
    commonest = set(np.argsort(-diagnosis.objects.sum(axis=1), kind="stable")[:MOST_CURVES])
    charts = [
        Chart(
            names[label],
            diagnosis.points[label],
            [stairs(scores.curves(float(level))[label]) for level in levels],
        )
        for label in worst_first
        if label in commonest
    ]

    environment = Environment(
        autoescape=True,
        optimized=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"mean": mean_text, "threshold": threshold_text}
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        options=options,
        facts=metrics["protocol"],
        levels=levels,
        iou=iou,
        ranked=rows[: len(worst_first)],
        rows=rows,
        total=total,
        charts=charts,
        diagnosis=diagnosis,
        matrix=diagnosis.confusion_matrix(),
        scenes=worst_scenes(scenes, scores, diagnosis),
        mark_colors=MARK_COLORS,
        Outcome=Outcome,
        MISSES=MISSES,
        POOR_IOU=POOR_IOU,
        CHART_STEPS=CHART_STEPS,
    )


def threshold_text(threshold: float) -> str:
    """Every digit that it has, so that the text gives the same counts."""
    return np.format_float_positional(threshold, min_digits=2)


def stairs(curve: Curve) -> str:
    """An SVG path along the envelope of precision. The area under it is the AP."""
    x, y = np.round(CHART_STEPS * np.stack([curve.recall, 1 - curve.envelope])).astype(int)
    rises = np.diff(x, prepend=0) > 0
    x, y = x[rises], y[rises]
    ends = np.diff(y, append=-1) != 0
    steps = (f"{down}H{across}V" for across, down in zip(x[ends], y[ends], strict=True))
    return f"M0 {''.join(steps)}{CHART_STEPS}"
