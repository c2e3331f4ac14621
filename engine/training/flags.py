"""train.py's command line. A few flags choose the defaults of the others, and which there are."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.settings import parts_of, refuse_absent, refuse_unused, updated
from ..checkpoints import Card
from ..cli import given_flags, parse
from ..config import RunOptions, TrainConfig
from ..datasets import SOURCES
from ..recipes import RECIPES
from .config_file import read_config_file
from .folder import CHECKPOINT
from .start import read_initial_weights


def parse_flags(words: Sequence[str] | None = None) -> TrainConfig:
    words = list(sys.argv[1:] if words is None else words)
    earlier_run: dict[str, Any] = {}
    if path := given_flags(words).get("config"):
        from_file, earlier_run = read_config_file(Path(path), overridden=given_flags(words))
        words = from_file + words
    given = given_flags(words)
    if earlier_run and given.get("recipe", earlier_run["recipe"]) != earlier_run["recipe"]:
        raise InputError(f"--recipe has no effect beside {path}, which sets every flag.")
    # Naming a class is asking for its module to be imported.
    imports = {value.partition(":")[0] for value in given.values() if ":" in value}
    imports |= set(given.get("import", "").split(","))

    defaults = updated(_defaults(earlier_run | given, given, imports), earlier_run, imports)
    defaults = _with_parts(defaults, given, imports)
    if "batch_size" in given:
        defaults = updated(defaults, {"half_batch_epochs": 0})
    refuse_absent(defaults, given)
    config = parse(TrainConfig, words, defaults)
    refuse_unused(config, given)
    named = {part.name.partition(":")[0] for part in parts_of(config) if ":" in part.name}
    run = replace(
        config.run,
        given=tuple(sorted({*given, *earlier_run})),
        imports=tuple(sorted({*named, *config.run.imports})),
    )
    return replace(config, run=run)


def _defaults(
    chosen: Mapping[str, Any], parts: Mapping[str, str], imports: Collection[str]
) -> TrainConfig:
    """What the recipe gives. A wrong name is left for the full parser to report."""
    source = SOURCES.get(chosen.get("dataset", ""), SOURCES[TrainConfig.dataset])
    weights = _initial_card(chosen)
    name: Any = chosen.get("recipe")
    if name not in RECIPES:
        name = source.default_recipe if weights is None else "fine_tune"
    if name == "fine_tune" and weights is None:
        raise InputError("--recipe fine_tune needs weights. Give --init_from, such as bundled.")

    config = TrainConfig(dataset=source.name, recipe=name)
    if weights is not None and name in ("fine_tune", weights.recipe):
        config = replace(config, model=weights.detector(imports))
    return RECIPES[name](_with_parts(config, parts, imports), source, weights)


def _initial_card(chosen: Mapping[str, Any]) -> Card | None:
    source = chosen.get("init_from")
    if source in (None, "", "None"):
        return None
    resumed = Path(chosen.get("log_dir", RunOptions.log_dir), CHECKPOINT)
    if source != "bundled" and not Path(source).exists() and resumed.exists():
        source = str(resumed)  # a run that has begun no longer needs what it began from
    return read_initial_weights(source).card


def _with_parts(
    config: TrainConfig, given: Mapping[str, str], imports: Collection[str]
) -> TrainConfig:
    """Choose the classes that the flags name. A class may bring places for further parts."""
    while choices := {
        part.flag: given[part.flag]
        for part in parts_of(config)
        if given.get(part.flag, part.name) != part.name
    }:
        config = updated(config, choices, imports)
    return config
