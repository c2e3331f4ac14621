"""A configuration is a tree of frozen dataclasses and parts. Its leaves are flat, named flags.

Command lines, files and checkpoints all hold the flat form.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from .errors import InputError
from .parts import Part

Config = TypeVar("Config")


def flags_of(config: Any) -> dict[str, Any]:
    """Every flag, with a value that JSON can hold."""
    flags = {}
    for flag, value in _leaves(config):
        if flag in flags:
            raise InputError(f"Two parts have a setting called {flag}. Rename yours.")
        flags[flag] = str(value) if isinstance(value, Path) else value
    return flags


def updated(config: Config, flags: Mapping[str, Any], imports: Collection[str] = ()) -> Config:
    """A copy with the given values. Flags that it does not have are passed over.

    A flag that chooses another class for a part brings that class's settings with it.
    """
    if isinstance(config, Part):
        part = config
        if flags.get(part.flag, part.name) != part.name:
            part = part.choose(flags[part.flag], imports)
            part = replace(part, config=_inherit(config.config, part.config))
        return cast(Config, replace(part, config=updated(part.config, flags, imports)))
    changes: dict[str, Any] = {}
    for name, value in _members(config):
        if is_dataclass(value):
            changes[name] = updated(value, flags, imports)
        elif name in flags:
            changes[name] = tuple(flags[name]) if isinstance(flags[name], list) else flags[name]
    return replace(config, **changes) if changes else config  # type: ignore[type-var]


def parts_of(config: Any) -> Iterator[Part[Any]]:
    return (node for node in _nodes(config) if isinstance(node, Part))


def refuse_absent(config: Any, given: Collection[str]) -> None:
    """Refuse a flag that only another choice of a part would bring."""
    flags = flags_of(config)
    _refuse({flag: _choice_with(flag, config) for flag in given if flag not in flags})


def refuse_unused(config: Any, given: Collection[str]) -> None:
    """Refuse a flag that the others make idle. A dataclass names those in a method `unused`."""
    needs: dict[str, str] = {}
    for node in _nodes(config):
        needs |= node.unused() if hasattr(node, "unused") else {}
    _refuse({flag: needs.get(flag) for flag in given})


def _refuse(needs: Mapping[str, str | None]) -> None:
    for flag, need in needs.items():
        if need:
            raise InputError(f"--{flag} has no effect without {need}. Leave it out.")


def _choice_with(flag: str, config: Any) -> str | None:
    """The choice of a part that would bring a flag. Inner parts are the likelier to be meant."""
    for part in reversed([*parts_of(config)]):
        if owners := [name for name in part.table if flag in flags_of(part.choose(name))]:
            return f"--{part.flag} {' or '.join(owners)}"
    return None


def _inherit(old: Any, new: Any) -> Any:
    """Settings of a base class that two parts share carry over, unless they were at the default."""
    if old is None or new is None:
        return new
    bases = [base for base in type(old).__mro__ if is_dataclass(base) and isinstance(new, base)]
    shared, defaults = {field.name for base in bases for field in fields(base)}, type(old)()
    kept = {k: v for k, v in _members(old) if k in shared and v != getattr(defaults, k)}
    return replace(new, **kept)


def _members(config: Any) -> list[tuple[str, Any]]:
    return [] if config is None else [(f.name, getattr(config, f.name)) for f in fields(config)]


def _children(config: Any) -> list[tuple[str, Any]]:
    if isinstance(config, Part):
        return [(config.flag, config.name), *_members(config.config)]
    return _members(config)


def _leaves(config: Any) -> Iterator[tuple[str, Any]]:
    for name, value in _children(config):
        yield from _leaves(value) if is_dataclass(value) else [(name, value)]


def _nodes(config: Any) -> Iterator[Any]:
    yield config
    for value in [config.config] if isinstance(config, Part) else dict(_members(config)).values():
        if is_dataclass(value):
            yield from _nodes(value)
