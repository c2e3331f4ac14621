"""The runs that a table needs. All are checked before the first is trained."""

import ast
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...utils.errors import InputError
from ...utils.settings import parts_of
from ..cli import given_flags, without_flags
from ..config import TrainConfig
from ..training.flags import parse_with_optional
from ..training.resuming import run_flags
from .catalogue import Table

SET_FOR_EACH_RUN = {"seed", "log_dir", "overwrite", "checkpoint_path"}
# These would make the names of a paper's rows untrue.
SET_BY_THE_PAPERS = {"model", "relation", "attention", "config"}


def plan_runs(
    table: Table, words: Sequence[str], seeds: int, folder: Path
) -> dict[str, list[TrainConfig]]:
    """Each row's runs. `words` are flags from the command line, which all rows share."""
    _refuse_clashes(table, words)
    shared = table.shared_with(words)
    runs, unused = {}, []
    for row, own in table.rows.items():
        try:
            config, dropped = parse_with_optional(without_flags(shared, given_flags(own)), own)
        except InputError as error:
            raise InputError(f"Row {row!r}: {error}") from None
        name = _paper_name(own) if table.is_published else _name(config)
        place = folder / "runs" / config.dataset / name
        runs[row] = [
            replace(config, seed=seed, run=replace(config.run, log_dir=place / f"seed{seed}"))
            for seed in range(seeds)
        ]
        unused.append(dropped)
    # A shared flag applies to the rows that it can apply to, and there must be one.
    for flag, refusal in unused[0].items():
        if all(flag in dropped for dropped in unused):
            raise refusal
    return runs


def _refuse_clashes(table: Table, words: Sequence[str]) -> None:
    in_rows = {flag for own in table.rows.values() for flag in given_flags(own)}
    if clashes := SET_FOR_EACH_RUN & {*given_flags([*table.shared, *words]), *in_rows}:
        raise InputError(f"--{min(clashes)} is set for each run of a table. Leave it out.")
    fixed = in_rows | SET_BY_THE_PAPERS if table.is_published else in_rows
    if clashes := fixed & {*given_flags(words)}:
        raise InputError(f"--{min(clashes)} is set by the table's rows. Leave it out.")


def _paper_name(words: Sequence[str]) -> str:
    return "-".join(word.lstrip("-") for word in words) or "votenet"


def _name(config: TrainConfig) -> str:
    """A folder for a user's row. It follows from what is trained, and never from the row's name."""
    flags = {flag: value for flag, value in run_flags(config).items() if flag in config.run.given}
    parts = [part for part in parts_of(config) if part.flag in flags]
    code = [_code_of(part.cls) for part in parts_of(config) if ":" in part.name]
    digest = hashlib.sha256(json.dumps([flags, code], sort_keys=True).encode()).hexdigest()
    words = [config.recipe, *(part.name.rpartition(":")[2] for part in parts if part)]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', '-'.join(words)):.60}-{digest[:10]}"


def _code_of(cls: type) -> list[str]:
    """A class and what it uses from its own file, without comments.

    Editing any of that makes a new run. Adding another class to the file does not.
    """
    statements = ast.parse(inspect.getsource(sys.modules[cls.__module__])).body
    unseen = {s.name: s for s in statements if isinstance(s, ast.ClassDef | ast.FunctionDef)}
    used: list[ast.stmt] = [s for s in statements if isinstance(s, ast.Assign | ast.AnnAssign)]
    used += [unseen.pop(cls.__name__)] if cls.__name__ in unseen else []
    for statement in used:  # the list grows as the loop goes
        names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
        used += [unseen.pop(name) for name in names if name in unseen]
    return [ast.unparse(statement) for statement in used]
