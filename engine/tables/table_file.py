"""A user's own table: a TOML file of shared flags, with a section [rows]."""

import shlex
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ..training.config_file import as_words, read_toml
from .catalogue import Result, Table, by_class, costs, means

IOUS = ("0.25", "0.5")
COSTS = ("MB", "s/scan", "train s/epoch", "val s/epoch")
COLUMNS = {
    **{f"{mean}@{iou}": means(f"{mean}@{iou}") for mean in ("mAP", "AR") for iou in IOUS},
    **{f"{of}@{iou}": by_class(of, iou) for of in ("AP", "recall") for iou in IOUS},
    **{name: costs(name) for name in COSTS},
}


def read_table(path: Path) -> Table:
    flags = read_toml(path)
    title, rows = flags.pop("title", path.stem), flags.pop("rows", None)
    seeds, names = flags.pop("seeds", Table.seeds), flags.pop("columns", ["mAP@0.25", "mAP@0.5"])
    if not (rows and isinstance(rows, dict)):
        raise InputError(
            f'{path} has no rows. Under [rows], write lines like: SE = "--attention se"'
        )
    if type(seeds) is not int or seeds < 1:
        raise InputError(f"{path} has seeds = {seeds!r}. Give the number of runs for each row.")
    if not (names and isinstance(names, list) and all(name in [*COLUMNS] for name in names)):
        raise InputError(f"{path} has columns = {names!r}. Give a list from {', '.join(COLUMNS)}.")

    def columns(result: Result) -> dict[str, float]:
        return {
            key if key == name or len(names) == 1 else f"{key}, {name}": value
            for name in names
            for key, value in COLUMNS[name](result).items()
        }

    words = {name: _row(name, row, path) for name, row in rows.items()}
    return Table(str(title), words, columns, as_words(flags, path), seeds)


def _row(name: str, row: Any, path: Path) -> list[str]:
    """A row is a table of flags, or a command line."""
    if isinstance(row, dict):
        if any(isinstance(value, dict) for value in row.values()):
            raise InputError(f"{path}: row {name!r} holds a table. Quote a name that has a dot.")
        return as_words(row, path)
    try:
        if isinstance(row, str):
            return shlex.split(row)
    except ValueError as error:
        raise InputError(f"{path}: row {name!r} is no command line. {error}.") from None
    raise InputError(f'{path}: row {name!r} is {row!r}. Give flags, such as "--attention se".')
