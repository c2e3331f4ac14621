"""AP and recall by class, as text."""

from typing import Any


def summaries(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What metrics.json holds for each IoU threshold."""
    return {iou: summary for iou, summary in metrics.items() if iou != "protocol"}


def mean_text(summary: dict[str, Any], key: str) -> str:
    """mAP or AR, with its spread if there were several samplings."""
    spread = summary.get(f"{key}_std")
    return f"{summary[key]:.3f}" + ("" if spread is None else f" ± {spread:.3f}")


def table_lines(metrics: dict[str, Any]) -> list[str]:
    """A header, a line for each class, and the means."""
    levels = summaries(metrics)
    classes = next(iter(levels.values()))["classes"]
    rows = [["class", "objects", *(f"{key}@{t}" for t in levels for key in ("AP", "recall"))]]
    for name, row in classes.items():
        cells = (s["classes"][name][key] for s in levels.values() for key in ("AP", "recall"))
        rows.append([name, str(row["objects"]), *(f"{cell:.3f}" for cell in cells)])
    means = [mean_text(summary, key) for summary in levels.values() for key in ("mAP", "AR")]
    rows.append(["mean", str(sum(row["objects"] for row in classes.values())), *means])
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows]
