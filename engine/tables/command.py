"""Running what a table lacks, and writing it."""

import json
import logging
import re
import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

from ...scenes.loading import Loader
from ...utils.errors import InputError, require_at_least
from ...utils.outputs import OutputFolder
from .. import processes
from ..checkpoints import read_checkpoint, restore
from ..config import TrainConfig
from ..datasets import SOURCES, DatasetName
from ..devices import default_workers
from ..evaluation import EvalOptions, evaluate
from ..evaluation.folder import EvaluationFolder
from ..evaluation.options import usual_steps
from ..evaluation.scoring import SceneViews, detect_in_set
from ..inference import Predictor
from ..signatures import is_result
from ..training import parse_flags, train
from ..training.folder import CHECKPOINT, METRICS, WEIGHTS
from ..training.resuming import OtherRun, labels_checksum, run_flags
from ..training.start import open_split
from .catalogue import TABLES, Result, published
from .formats import Cell, table_texts

log = logging.getLogger(__name__)

RESULT = "result.json"
BLOCK = re.compile(r"backbone\.attention\.\d")
OWN_FLAGS = ("--seed", "--log_dir", "--model", "--relation", "--attention", "--overwrite")


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions:
    """Train and score the rows of a paper's table. Any other flag goes to train.py."""

    table: tyro.conf.Positional[str]
    """arm3d-1 to arm3d-7, or attention-1 to attention-6."""
    dataset: DatasetName | None = None
    """None: the one that the paper used."""
    seeds: int = 3
    """Runs for each row."""
    dump_dir: Path = Path("tables")
    """Where the tables go, and the runs, which all tables share."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "seeds")
        if self.table not in TABLES:
            raise InputError(f"There is no table {self.table}. Use one of {', '.join(TABLES)}.")


def reproduce(options: ReproduceOptions, train_flags: Sequence[str]) -> None:
    if clashes := [flag for flag in train_flags if flag.partition("=")[0] in OWN_FLAGS]:
        raise InputError(f"{clashes[0]} is set for each run of a table. Leave it out.")
    table, figures = TABLES[options.table], published(options.table)
    dataset: str = options.dataset or next(iter(figures))
    shared = ["--dataset", dataset, "--recipe", "paper", *train_flags]
    first = parse_flags(shared)

    cells: dict[str, dict[str, Cell]] = {}
    with processes.joined(first.run.hardware.activate()):
        for row, flags in table.rows.items():
            name = "-".join(flag.lstrip("-") for flag in flags.split()) or "votenet"
            runs = []
            for seed in range(options.seeds):
                folder = options.dump_dir / "runs" / dataset / name / f"seed{seed}"
                own = [*flags.split(), "--seed", str(seed), "--log_dir", str(folder)]
                log.info("%s, seed %d", row, seed)
                runs.append(table.columns(_result(parse_flags([*shared, *own]))))
            theirs = {} if first.data.use_sunrgbd_v2 else figures.get(dataset, {}).get(row, {})
            cells[row] = {key: Cell([run[key] for run in runs], theirs.get(key)) for key in runs[0]}
        if processes.is_first():
            caption = (
                f"{options.table}: {table.title}, on {dataset}. Mean ± standard deviation of "
                f"{options.seeds} run(s), last epoch; {' '.join(shared[2:])}"
            )
            _write(options.dump_dir, f"{options.table}-{dataset}", table_texts(caption, cells))


def _write(path: Path, stem: str, texts: dict[str, str]) -> None:
    """A table that has been edited stays, and the new one takes the next name."""
    folder = OutputFolder(path, "reproduce")
    with folder.claim_free_stem(stem, list(texts)) as name:
        for suffix, text in texts.items():
            folder.write_text(name + suffix, text)
    log.info("%s\nWrote %s.md, .tex and .csv", texts[".md"], path / name)


def _result(config: TrainConfig) -> Result:
    """Train and score one run, unless that has been done with the same flags and labels."""
    folder = config.run.log_dir
    flags = json.loads(json.dumps(run_flags(config)))
    outputs, stored = OutputFolder(folder, "reproduce", is_result), folder / RESULT
    outputs.check([RESULT])
    labels = labels_checksum(config, open_split(config, "train"))
    if stored.exists():
        result = json.loads(stored.read_bytes())
        if result["flags"] == flags and result.get("labels", labels) == labels:
            log.info("  finished earlier")
            return result
    EvaluationFolder(folder)  # if it refuses, it should do so before the training
    try:
        train(config)
    except OtherRun as error:
        raise InputError(f"{error.cause}. Give this table another --dump_dir.") from None
    processes.gather(None)  # the first process has now written the weights
    options = EvalOptions(
        checkpoint_path=folder / WEIGHTS,
        data=config.data,
        val_scenes=config.val_scenes,
        dump_dir=folder,
        hardware=config.run.hardware,
        imports=config.run.imports,
    )
    result = evaluate(options) | {"costs": _costs(config), "flags": flags, "labels": labels}
    if processes.is_first():
        outputs.write_text(RESULT, json.dumps(result, indent=1))
    return result


def _costs(config: TrainConfig) -> dict[str, float]:
    """As the papers count them: a model's size is its checkpoint's, with Adam's moments."""
    folder, device = config.run.log_dir, config.run.hardware.activate()
    checkpoint, scenes = read_checkpoint(folder / WEIGHTS), open_split(config, "val")
    network, steps = restore(checkpoint, config.run.imports), usual_steps(SOURCES[config.dataset])
    predictor = Predictor(network.to(device), checkpoint.card)
    for timed in (replace(scenes, names=scenes.names[:1]), scenes):  # the first warms up
        job, start = SceneViews(timed, checkpoint.card), time.perf_counter()
        with closing(Loader([job], default_workers(device), device)) as loader:
            for _ in detect_in_set(predictor, job, loader, steps, batch_size=8):
                pass
        seconds = time.perf_counter() - start

    epochs = [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]
    blocks = [block for name, block in network.named_modules() if BLOCK.fullmatch(name)][:1]
    return {
        "MB": (folder / CHECKPOINT).stat().st_size / 2**20,
        "train s/epoch": statistics.median(epoch["seconds"] for epoch in epochs),
        "val s/epoch": seconds,
        "s/scan": seconds / len(scenes),
        "first block, thousand parameters": sum(p.numel() for b in blocks for p in b.parameters())
        / 1e3,
    }
