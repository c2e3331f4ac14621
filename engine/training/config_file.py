"""Flags from a file: a TOML file of the user's, or the record of an earlier run."""

import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.settings import flags_of
from ..checkpoints.migrations import upgrade_flags
from ..cli import flag_name
from ..config import RunOptions
from .folder import RECORD_VERSION


def read_config_file(path: Path, overridden: Collection[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that a TOML file adds to the command line, or the settings of an earlier run."""
    if path.suffix.lower() == ".json":
        return [], _earlier_run(path)
    flags = read_toml(path)
    return as_words({k: v for k, v in flags.items() if flag_name(k) not in overridden}, path), {}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}. Write lines like: seed = 1") from None


def as_words(flags: Mapping[str, Any], path: Path) -> list[str]:
    words = []
    for key, value in flags.items():
        key = key.lstrip("-").replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"{path} has a table [{key}]. Write each flag on a line of its own.")
        if isinstance(value, bool):
            is_on = value != key.startswith("no_")
            words.append(f"--{'' if is_on else 'no_'}{flag_name(key)}")
        else:
            words.append(f"--{key}={','.join(map(str, value)) if type(value) is list else value}")
    return words


def _earlier_run(path: Path) -> dict[str, Any]:
    """Its folder and its device stay behind, so that the new run cannot replace it."""
    try:
        record = json.loads(path.read_bytes())
        version, flags = record.get("format_version", 1), record["flags"]
        if version == 1:
            flags = upgrade_flags(flags) | {"max_epoch": record["epochs"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a run's run.json. Give one, or a TOML file.") from None
    if version > RECORD_VERSION:
        raise InputError(f"{path} was written by a newer votelab. Upgrade to read it.")
    return {flag: value for flag, value in flags.items() if flag not in flags_of(RunOptions())}
