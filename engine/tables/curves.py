"""A picture of how each row of a table learnt."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...utils.drawing import PALETTE, fonts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

History = Sequence[Mapping[str, Any]]  # a run's metrics.jsonl
LONGEST_NAME = 60


def draw_curves(rows: Mapping[str, Sequence[History]]) -> "Figure":
    """The loss and each validation mAP by epoch: the mean over seeds, and their range."""
    from matplotlib.figure import Figure

    lines = [line for runs in rows.values() for run in runs for line in run]
    scores = sorted({key for line in lines for key in line if key.startswith("mAP@")})
    size = (4 * len(scores) + 6, max(3.6, 0.25 * len(rows)))
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    panels = figure.subplots(1, 1 + len(scores), squeeze=False)[0]
    for axes, key in zip(panels, ["loss", *scores], strict=True):
        title = "training loss" if key == "loss" else f"validation {key}"
        for number, runs in enumerate(rows.values()):
            epochs, values = _by_epoch(runs, key)
            low, mean, high = ([of(v) for v in values] for of in (min, np.mean, max))
            repeat, place = divmod(number, len(PALETTE))
            color, dashes = f"#{PALETTE[place]}", ("-", "--", ":")[repeat % 3]
            marker = "o" if len(epochs) <= 30 else ""
            axes.plot(epochs, mean, color=color, linestyle=dashes, marker=marker, markersize=3)
            axes.fill_between(epochs, low, high, color=color, alpha=0.15, linewidth=0)
        axes.set(title=title, xlabel="epoch")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)

    # The names are set afterwards, since Matplotlib may hide one that starts with an underscore.
    legend = figure.legend(panels[0].lines, [""] * len(rows), loc="outside right upper")
    for text, name in zip(legend.get_texts(), rows, strict=True):
        text.set(text=" ".join(name.split())[:LONGEST_NAME], parse_math=False, family=fonts())
    return figure


def _by_epoch(runs: Sequence[History], key: str) -> tuple[list[int], list[list[float]]]:
    """The epochs, counted from 1, at which a figure was logged, and each seed's value there."""
    values = defaultdict(list)
    for line in (line for run in runs for line in run if line.get(key) is not None):
        values[line["epoch"] + 1].append(line[key])
    return sorted(values), [values[epoch] for epoch in sorted(values)]
