"""train.py's command line, where a few flags choose the defaults of all the others."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ..checkpoints import refuse_unnamed_parts
from ..cli import parse
from ..config import Recipe, TrainConfig
from ..datasets import DatasetName
from ..recipes import Model, default_config
from .folder import CHECKPOINT
from .start import read_initial_weights

CHOICES = {"dataset": DatasetName, "recipe": Recipe, "model": Model}


def parse_flags(flags: Sequence[str] | None = None) -> TrainConfig:
    flags = sys.argv[1:] if flags is None else flags
    given = _peek(flags)
    # Wrong values are left for the full parser to report.
    known = {k: given[k] for k, choices in CHOICES.items() if given.get(k) in get_args(choices)}
    config = default_config(**known, relation=given.get("relation", "none"))  # type: ignore[arg-type]
    if "batch_size" in given:
        config = replace(config, schedule=replace(config.schedule, half_batch_epochs=0))
    if source := given.get("init_from"):
        resumed = Path(given.get("log_dir", config.running.log_dir), CHECKPOINT)
        if source != "bundled" and not Path(source).exists() and resumed.exists():
            source = str(resumed)  # a run that has begun no longer needs what it began from
        card = read_initial_weights(source).card
        named = [given.get(flag, "").partition(":")[0] for flag in ("relation", "attention")]
        refuse_unnamed_parts(card, named, "name it with --relation or --attention")
        config = replace(config, model=card.model, inputs=card.inputs)
    return parse(TrainConfig, flags, config)


def _peek(flags: Sequence[str]) -> dict[str, str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in (*CHOICES, "relation", "attention", "init_from", "log_dir", "batch_size"):
        parser.add_argument(*{f"--{flag}", f"--{flag.replace('_', '-')}"}, dest=flag)
    with suppress(argparse.ArgumentError):
        return {k: v for k, v in vars(parser.parse_known_args(flags)[0]).items() if v is not None}
    return {}
