"""One run of a table: training and scoring it, unless that has been done."""

import json
import logging
import re
import statistics
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ...scenes.loading import Loader
from ...utils.errors import InputError
from ...utils.outputs import OutputFolder
from ...utils.settings import unused_flags
from .. import processes
from ..checkpoints import read_checkpoint, restore
from ..checkpoints.migrations import upgrade_flags
from ..cli import given_flags
from ..config import TrainConfig
from ..datasets import SOURCES
from ..devices import default_workers
from ..evaluation import EvalOptions, evaluate
from ..evaluation.folder import EvaluationFolder
from ..evaluation.options import usual_steps
from ..evaluation.scoring import SceneViews, detect_in_set
from ..inference import Predictor
from ..signatures import is_result
from ..training import train
from ..training.folder import CHECKPOINT, METRICS, RECORD, WEIGHTS
from ..training.resuming import MAY_CHANGE, OtherRun, labels_checksum, run_flags
from ..training.start import open_split
from .catalogue import Result
from .curves import History

log = logging.getLogger(__name__)

RESULT, RESULT_VERSION = "result.json", 2
BLOCK = re.compile(r"backbone\.attention\.\d")


def result_of(config: TrainConfig) -> Result:
    """Train and score one run, unless that has been done with the same flags and labels."""
    config, folder = _with_flags_that_must_match(config), config.run.log_dir
    outputs, stored = OutputFolder(folder, "reproduce", is_result), folder / RESULT
    outputs.check([RESULT])
    labels = labels_checksum(config, open_split(config, "train"))
    if stored.exists():
        result = json.loads(stored.read_bytes())
        if _has_flags_of(config, result) and result.get("labels", labels) == labels:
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
    result = evaluate(options) | {"costs": _costs(config), "flags": run_flags(config)}
    result |= {"labels": labels, "format_version": RESULT_VERSION}
    if processes.is_first():
        outputs.write_text(RESULT, json.dumps(result, indent=1))
    return result


def history_of(folder: Path) -> History:
    """It is empty if only the run's result has been kept."""
    file = folder / METRICS
    return [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []


def _with_flags_that_must_match(config: TrainConfig) -> TrainConfig:
    """Those that the user set, then or now. Any other may keep the default that it had then.

    A short trial is therefore never taken for the full run, whose command leaves its flags out.
    """
    record = config.run.log_dir / RECORD
    if record.is_file() and is_result(record):
        earlier = {*given_flags(json.loads(record.read_bytes())["command"])} & {*run_flags(config)}
    else:  # nothing says which flags were set
        earlier = {*run_flags(config)} if (config.run.log_dir / RESULT).exists() else set()
    given = {*config.run.given, "seed", *MAY_CHANGE, *(earlier - unused_flags(config).keys())}
    return replace(config, run=replace(config.run, given=tuple(sorted(given))))


def _has_flags_of(config: TrainConfig, result: Result) -> bool:
    version = result.get("format_version", 1)
    if version > RESULT_VERSION:
        raise InputError(f"{config.run.log_dir} is from a newer votelab. Upgrade to read it.")
    # Results of release 0.1.0 have no version, and their flags are in that release's terms.
    before = upgrade_flags(result["flags"]) if version == 1 else result["flags"]
    before, now = json.loads(json.dumps([before, run_flags(config)]))
    return all(before[flag] == now[flag] for flag in before.keys() & now & {*config.run.given})


def _costs(config: TrainConfig) -> dict[str, float]:
    """As the papers count them: a model's size is its checkpoint's, with Adam's moments."""
    folder, device = config.run.log_dir, config.run.hardware.activate()
    checkpoint, scenes = read_checkpoint(folder / WEIGHTS), open_split(config, "val")
    network = restore(checkpoint, config.run.imports)
    steps = usual_steps(SOURCES[config.dataset], network)
    predictor = Predictor(network.to(device), checkpoint.card)
    for timed in (replace(scenes, names=scenes.names[:1]), scenes):  # the first warms up
        job, start = SceneViews(timed, checkpoint.card), time.perf_counter()
        with closing(Loader([job], default_workers(device), device)) as loader:
            for _ in detect_in_set(predictor, job, loader, steps, batch_size=8):
                pass
        seconds = time.perf_counter() - start

    blocks = [block for name, block in network.named_modules() if BLOCK.fullmatch(name)][:1]
    return {
        "MB": (folder / CHECKPOINT).stat().st_size / 2**20,
        "train s/epoch": statistics.median(epoch["seconds"] for epoch in history_of(folder)),
        "val s/epoch": seconds,
        "s/scan": seconds / len(scenes),
        "first block, thousand parameters": sum(p.numel() for b in blocks for p in b.parameters())
        / 1e3,
    }
