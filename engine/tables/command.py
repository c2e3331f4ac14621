"""Running what a table lacks, and writing it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from ...utils.drawing import png
from ...utils.errors import InputError, require_at_least
from ...utils.files import atomic_write
from ...utils.outputs import OutputFolder
from .. import processes
from ..cli import without_flags
from ..config import TrainConfig
from ..datasets import DatasetName
from .catalogue import BEST, TABLES, Table, published
from .curves import draw_curves
from .formats import Cell, table_texts
from .plan import plan_runs
from .runs import history_of, result_of
from .table_file import read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions:
    """Train and score the rows of a paper's table, or your own. Any other flag goes to train.py."""

    table: tyro.conf.Positional[str]
    """arm3d-1 to arm3d-7, attention-1 to attention-6, tr3d, or a .toml file of your own rows."""
    dataset: DatasetName | None = None
    """None: the paper's, or the file's."""
    seeds: int | None = None
    """Runs for each row. None: 3, or the file's."""
    dump_dir: Path = Path("tables")
    """Where the tables go, and the runs, which all tables share."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "seeds")
        if self.table not in TABLES and Path(self.table).suffix.lower() != ".toml":
            raise InputError(
                f"There is no table {self.table}. Use one of {', '.join(TABLES)}, or a .toml file."
            )


def reproduce(options: ReproduceOptions, train_flags: Sequence[str]) -> None:
    table = TABLES.get(options.table) or read_table(Path(options.table))
    figures = published(options.table) if table.is_published else {}
    dataset, seeds = options.dataset or next(iter(figures), None), options.seeds or table.seeds
    words = ["--dataset", dataset, *train_flags] if dataset else [*train_flags]
    runs = plan_runs(table, words, seeds, options.dump_dir)
    firsts = [configs[0] for configs in runs.values()]

    cells: dict[str, dict[str, Cell]] = {}
    with processes.joined(firsts[0].run.hardware.activate()):
        for (row, configs), first in zip(runs.items(), firsts, strict=True):
            other_labels = table.needs_v1 and first.data.use_sunrgbd_v2
            theirs = {} if other_labels else figures.get(first.dataset, {})
            cells[row] = _cells(table, row, configs, theirs.get(row, {}))
        if processes.is_first():
            datasets = [*dict.fromkeys(config.dataset for config in firsts)]
            caption = _caption(options.table, table, datasets, seeds, words)
            curves = {row: [history_of(run.run.log_dir) for run in runs[row]] for row in runs}
            stem = "-".join([Path(options.table).stem, *datasets])
            _write(options.dump_dir, stem, table_texts(caption, cells), png(draw_curves(curves)))


def _cells(
    table: Table, row: str, configs: Sequence[TrainConfig], theirs: dict[str, float | None]
) -> dict[str, Cell]:
    results = []
    for config in configs:
        log.info("%s, seed %d, in %s", row, config.seed, config.run.log_dir)
        results.append(table.columns(result_of(config)))
    runs = {key: [result[key] for result in results] for key in results[0]}
    return {
        key: Cell(values, theirs.get(key), is_best=table.is_published and key.startswith(BEST))
        for key, values in runs.items()
    }


def _caption(name: str, table: Table, datasets: list[str], seeds: int, words: list[str]) -> str:
    title = f"{name}: {table.title}" if table.is_published else table.title
    shared = without_flags(table.shared_with(words), ["dataset"])
    flags = re.sub(r"(--\w+)=", r"\1 ", " ".join(shared))
    return (
        f"{title}, on {' and '.join(datasets)}. Mean ± standard deviation of {seeds} run(s), "
        f"last epoch, with AP and recall in percent; {flags}"
    ).removesuffix("; ")


def _write(path: Path, stem: str, texts: dict[str, str], picture: bytes) -> None:
    """A table that has been edited stays, and the new one takes the next name."""
    folder = OutputFolder(path, "reproduce")
    with folder.claim_free_stem(stem, [*texts, ".png"]) as name:
        for suffix, text in texts.items():
            folder.write_text(name + suffix, text)
        with folder.writing(f"{name}.png") as draft, atomic_write(draft) as file:
            file.write(picture)
    log.info("%s\nWrote %s.md, .tex, .csv and .png", texts[".md"], path / name)
