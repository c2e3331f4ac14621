"""Flags from a file: a TOML file of the user's, or the record of an earlier run."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.settings import flags_of
from ..checkpoints.migrations import upgrade_flags
from ..cli import flag_name, given_flags, without_flags
from ..config import RunOptions
from .folder import RECORD_VERSION


def read_flags(path: Path) -> list[str]:
    """A TOML file's flags, as the words of a command line."""
    words = as_words(read_toml(path), path)
    if "config" in given_flags(words):
        raise InputError(f"{path} names another --config, which is not read. Copy its flags in.")
    return words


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
        elif isinstance(value, list | tuple):
            words.append(f"--{key}={','.join(map(str, value))}")
        else:
            words.append(f"--{key}={value}")
    return words


def read_run(path: Path) -> list[str]:
    """A run.json's flags, as words. Its folder, device and imports stay behind."""
    try:
        record = json.loads(path.read_bytes())
        version, flags = record.get("format_version", 1), dict(record["flags"])
        is_newer = version > RECORD_VERSION
        if version == 1:
            flags = upgrade_flags(flags) | {"max_epoch": record["epochs"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a run's run.json. Give one, or a TOML file.") from None
    if is_newer:
        raise InputError(f"{path} was written by a newer votelab. Upgrade to read it.")
    return without_flags(as_words(flags, path), {"import", *flags_of(RunOptions())})
