"""train.py's command line. A few flags choose the defaults of the others, and which there are."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.settings import UnusedFlags, flags_of, parts_of, refuse_absent, refuse_unused, updated
from ..checkpoints import Card
from ..cli import given_flags, parse, without_flags
from ..config import RunOptions, TrainConfig
from ..datasets import SOURCES
from ..recipes import RECIPES, default_recipe, own_recipes, recipe_for
from .config_file import read_flags, read_run
from .folder import CHECKPOINT
from .start import read_initial_weights


def parse_flags(words: Sequence[str] | None = None) -> TrainConfig:
    words = list(sys.argv[1:] if words is None else words)
    given = given_flags(words)
    if not given.get("config"):
        return _parse(words)
    path = Path(given["config"])
    if path.suffix.lower() == ".json":
        return _parse_over_run(words, path)

    from_file = read_flags(path)
    config, dropped = parse_with_optional(without_flags(from_file, given), words, _parse)
    # A flag of the file gives way if the command line leaves it unused, but not if the file does.
    if dropped and (mistaken := dropped.keys() & parse_with_optional(from_file, [], _parse)[1]):
        raise InputError(f"{path}: {dropped[min(mistaken)]}")
    return config


def parse_with_optional(
    optional: Sequence[str],
    words: Sequence[str],
    parser: Callable[[Sequence[str]], TrainConfig] = parse_flags,
) -> tuple[TrainConfig, dict[str, UnusedFlags]]:
    """Flags among the `optional` words that can have no effect are dropped, and returned."""
    dropped: dict[str, UnusedFlags] = {}
    while True:
        kept = without_flags(optional, dropped)
        try:
            return parser([*kept, *words]), dropped
        except UnusedFlags as error:
            if not (flags := error.reasons.keys() & given_flags(kept)):
                raise
            dropped |= {flag: UnusedFlags({flag: error.reasons[flag]}) for flag in flags}


def _parse_over_run(words: Sequence[str], path: Path) -> TrainConfig:
    """An earlier run's settings take the place of the recipe's."""
    stored, given = read_run(path), given_flags(words)
    earlier, imports = given_flags(stored), _named_modules(given)
    if "recipe" in given and given["recipe"] != earlier.get("recipe"):
        raise InputError(f"--recipe has no effect beside {path}, which sets every flag.")
    try:
        defaults = _with_parts(_defaults(earlier | given, earlier, imports), earlier, imports)
        defaults = parse(TrainConfig, stored, defaults)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    config = _parse(words, defaults)
    if config.run.overwrite and config.run.log_dir.resolve() == path.resolve().parent:
        raise InputError(f"--overwrite would delete {path} and its run. Give another --log_dir.")
    return replace(config, run=replace(config.run, given=tuple(sorted({*given, *earlier}))))


def _parse(words: Sequence[str], defaults: TrainConfig | None = None) -> TrainConfig:
    given = given_flags(words)
    imports = _named_modules(given)
    defaults = _with_parts(defaults or _defaults(given, given, imports), given, imports)
    if "batch_size" in given:
        defaults = updated(defaults, {"half_batch_epochs": 0})
    refuse_absent(defaults, given)
    config = parse(TrainConfig, words, defaults)
    refuse_unused(config, given)
    run = replace(config.run, given=tuple(sorted(given)), imports=tuple(sorted(imports)))
    return replace(config, run=run)


def _named_modules(given: Mapping[str, str]) -> set[str]:
    """Naming a class is asking for its module to be imported. A colon in a path is not."""
    plain = flags_of(TrainConfig()).keys() - {part.flag for part in parts_of(TrainConfig())}
    classes = [value for flag, value in given.items() if ":" in value and flag not in plain]
    modules = {name.partition(":")[0] for name in classes}
    return modules | set(filter(None, given.get("import", "").split(",")))


def _defaults(
    chosen: Mapping[str, Any], parts: Mapping[str, str], imports: Collection[str]
) -> TrainConfig:
    """What the recipe gives. A wrong name is left for the full parser to report."""
    source = SOURCES.get(chosen.get("dataset", ""), SOURCES[TrainConfig.dataset])
    weights = _initial_card(chosen)
    name: Any = chosen.get("recipe")
    if name not in RECIPES:
        name = None if weights is None else "fine_tune"
    if name == "fine_tune" and weights is None:
        raise InputError("--recipe fine_tune needs weights. Give --init_from, such as bundled.")

    config = TrainConfig(dataset=source.name)
    if weights is not None:
        # The shared recipes each build a network of their own. A detector's own recipes do not.
        theirs = weights.detector(imports)
        if name in ("fine_tune", weights.recipe) or own_recipes(theirs):
            config = replace(config, model=theirs)
    config = _with_parts(config, parts, imports)
    name = name or default_recipe(config.model, source)
    return recipe_for(config.model, name)(replace(config, recipe=name), source, weights)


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
