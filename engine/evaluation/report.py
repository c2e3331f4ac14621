"""The evaluation report: one HTML file that says why a score is what it is."""

import base64
from collections import Counter
from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
from PIL.Image import Image

from ...scenes.scene import SceneSet
from ...utils.boxes import BoxSet
from ...utils.drawing import PALETTE, draw_scene, png
from ...utils.metrics import OUTCOMES, Curve
from .scoring import SceneResult, Scores

WORST_SCENES = 3
MOST_CURVES = 48
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } img { max-width: 100% }
td, th { padding: .15rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
td:first-child, th:first-child { text-align: left } tr:last-child { font-weight: 600 }
figure { display: inline-block; width: 11rem; margin: .4rem; text-align: center }
svg { font-size: 8px; text-anchor: middle } path { fill: none; stroke-width: 1.2 }
"""
AXES = '<path stroke="#ddd" d="M0 0H100V100H0ZM50 0V100M0 50H100"/>' + "".join(
    f'<text x="{100 * tick}" y="111">{tick}</text><text x="-9" y="{103 - 100 * tick}">{tick}</text>'
    for tick in (0, 0.5, 1)
)


def table_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """A header, a row for each class, and the means; in percent."""
    levels = {name: summary for name, summary in metrics.items() if name != "protocol"}
    classes = next(iter(levels.values()))["classes"]
    rows = [["class", "objects", *(f"{key}@{t}" for t in levels for key in ("AP", "recall"))]]
    for name, row in classes.items():
        cells = (s["classes"][name][key] for s in levels.values() for key in ("AP", "recall"))
        rows.append([name, str(row["objects"]), *(f"{100 * cell:.1f}" for cell in cells)])
    means = [
        f"{100 * s[key]:.1f}" + (f" ± {100 * s[f'{key}_std']:.1f}" if f"{key}_std" in s else "")
        for s in levels.values()
        for key in ("mAP", "AR")
    ]
    return [*rows, ["mean", str(sum(row["objects"] for row in classes.values())), *means]]


def report_page(scenes: SceneSet, scores: Scores, metrics: dict[str, Any]) -> str:
    thresholds = [float(name) for name in metrics if name != "protocol"]
    iou, facts = thresholds[0], metrics["protocol"]
    curves = scores.curves(iou)
    cuts = np.full(len(scores.classes), 0.5)  # for classes that are never right
    for label, curve in curves.items():
        cuts[label] = curve.scores[curve.f1.argmax()] if curve.final_recall else 0.5

    outcomes = [result.comparison.outcomes(iou, cuts) for result in scores.results]
    totals = sum(outcomes, Counter[tuple[int, str]]())
    errors = [["class", "best threshold", "F1", *OUTCOMES]]
    for label, name in enumerate(scores.classes):
        counts = [str(totals[label, kind]) for kind in OUTCOMES]
        if label in curves or set(counts) != {"0"}:
            f1 = curves[label].f1.max(initial=0) if label in curves else 0
            errors.append([name, f"{cuts[label]:.3f}", f"{f1:.2f}", *counts])
    errors.append(["all", "", "", *(str(_count(totals, kind)) for kind in OUTCOMES)])

    mistakes = np.array([outcome.total() - _count(outcome, "right") for outcome in outcomes])
    worst = [row for row in np.argsort(-mistakes, kind="stable")[:WORST_SCENES] if mistakes[row]]
    pictures = [_image(draw_result(scenes, scores.results[row], cuts)) for row in worst]

    title = escape(f"{facts['model']} on {facts['dataset']}")
    labels = f", {facts['label_version']} labels" if facts["label_version"] else ""
    about = f"{facts['scenes']} scenes{labels}. Protocol: {facts['name']} ({facts['steps']})."
    shown = f"<p>The {MOST_CURVES} commonest classes.</p>" if len(curves) > MOST_CURVES else ""
    if facts.get("repeats", 1) > 1:
        about += f" The table averages {facts['repeats']} samplings; the rest shows the first."
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>
<h1>{title}</h1><p>{escape(about)}</p>
{_table(table_rows(metrics))}
<h2>Precision against recall</h2>{shown}{_curves(scores, thresholds)}
<h2>Errors at IoU {iou}</h2>
<p>Detections are counted from each class's best score threshold, the one with the highest F1.
A <b>duplicate</b> fits an object that a better detection has. A <b>wrong class</b> fits an object
of another class. A <b>poor box</b> overlaps one of its own by an IoU above 0.1, but too little.
The rest are <b>background</b>. An object that no counted detection gets right is
<b>missed</b>.</p>
{_table(errors)}
<h2>The scenes with the most errors</h2><p>True boxes are dashed.</p>{"".join(pictures)}
</html>
"""


def draw_result(scenes: SceneSet, result: SceneResult, cuts: np.ndarray | float) -> Image:
    """A scene with its truth, and its detections from one score threshold or from each class's."""
    scene, best = scenes[result.scene], result.best
    found = best.take(best.scores >= np.broadcast_to(cuts, len(scenes.classes))[best.class_ids])
    truth = BoxSet(scene.boxes, scene.labels, scenes.classes)
    return draw_scene(scene.xyz, scene.colors, found, truth, scene.name)


def _count(outcomes: Counter[tuple[int, str]], kind: str) -> int:
    return sum(count for (_, outcome), count in outcomes.items() if outcome == kind)


def _curves(scores: Scores, thresholds: Sequence[float]) -> str:
    """A legend, and a chart for each class."""
    curves, colors = scores.curves(thresholds[0]), dict(zip(thresholds, cycle(PALETTE)))
    legend = ", ".join(f'<b style="color: #{color}">IoU {t}</b>' for t, color in colors.items())
    charts = []
    for label in sorted(sorted(curves, key=lambda label: -curves[label].objects)[:MOST_CURVES]):
        lines = "".join(_stairs(scores.curves(t)[label], color) for t, color in colors.items())
        charts.append(
            f"<figure><figcaption>{escape(scores.classes[label])}</figcaption>"
            f'<svg viewBox="-16 -5 121 118">{AXES}{lines}</svg></figure>'
        )
    return f"<p>{legend}</p>{''.join(charts)}"


def _stairs(curve: Curve, color: str) -> str:
    """The envelope, with a step for each object that is found."""
    rises = np.diff(curve.recall, prepend=0) > 0
    corners = zip(100 * curve.recall[rises], 100 - 100 * curve.envelope[rises], strict=True)
    steps = "".join(f"V{y:.1f}H{x:.1f}" for x, y in corners)
    return f'<path stroke="#{color}" d="M0 100{steps}V100"/>'


def _table(rows: list[list[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    )
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _image(picture: Image) -> str:
    return f'<img alt="" src="data:image/png;base64,{base64.b64encode(png(picture)).decode()}">'
