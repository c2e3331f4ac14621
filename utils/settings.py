"""A configuration is a tree of frozen dataclasses and parts. Its leaves are flat, named flags.

Command lines, files and checkpoints all hold the flat form.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

from .errors import InputError
from .parts import Part

Config = TypeVar("Config")


class UnusedFlags(InputError):
    """Flags that can have no effect. The message names the first."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        flag, reason = next(iter(reasons.items()))
        super().__init__(f"--{flag} has no effect {reason}. Leave it out.")
        self.reasons = reasons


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
    for name, value in _field_values(config):
        if is_dataclass(value):
            changes[name] = updated(value, flags, imports)
        elif isinstance(flags.get(name), str) and _is_path(config, name, value):
            changes[name] = Path(flags[name])
        elif name in flags:
            changes[name] = tuple(flags[name]) if isinstance(flags[name], list) else flags[name]
    return replace(config, **changes) if changes else config  # type: ignore[type-var]


def parts_of(config: Any) -> Iterator[Part[Any]]:
    return (node for node in _nodes(config) if isinstance(node, Part))


def unused_flags(config: Any) -> dict[str, str]:
    """The flags that the others leave without effect, each with a reason such as "without --x".

    Each dataclass of the tree may name some, in a method `unused`.
    """
    reasons: dict[str, str] = {}
    for node in _nodes(config):
        reasons = (node.unused() if hasattr(node, "unused") else {}) | reasons
    return reasons


def refuse_unused(config: Any, given: Collection[str]) -> None:
    reasons = unused_flags(config)
    _refuse({flag: reasons.get(flag) for flag in given})


def refuse_absent(config: Any, given: Collection[str]) -> None:
    """Refuse a flag that only another choice of a part would bring."""
    flags = flags_of(config)
    _refuse({flag: _why_absent(flag, config) for flag in given if flag not in flags})


def _refuse(reasons: Mapping[str, str | None]) -> None:
    if found := {flag: reason for flag, reason in reasons.items() if reason}:
        raise UnusedFlags(found)


def _why_absent(flag: str, config: Any) -> str | None:
    """The choice of a part that would bring a flag. Inner parts are the likelier to be meant."""
    for part in reversed([*parts_of(config)]):
        if owners := [name for name in part.table if _brings(part.choose(name), flag)]:
            return f"without --{part.flag} {' or '.join(owners)}"
    return None


def _brings(part: Part[Any], flag: str) -> bool:
    """Whether a part has the flag, with any choice of its own parts."""
    return flag in flags_of(part) or _why_absent(flag, part.config) is not None


def _inherit(old: Any, new: Any) -> Any:
    """Settings of a base class that two parts share carry over, unless they were at the default."""
    if old is None or new is None:
        return new
    bases = [base for base in type(old).__mro__ if is_dataclass(base) and isinstance(new, base)]
    shared, defaults = {field.name for base in bases for field in fields(base)}, type(old)()
    kept = {k: v for k, v in _field_values(old) if k in shared and v != getattr(defaults, k)}
    return replace(new, **kept)


def _is_path(config: Any, name: str, value: Any) -> bool:
    if value is None:
        return Path in get_args(get_type_hints(type(config))[name])
    return isinstance(value, Path)


def _field_values(config: Any) -> list[tuple[str, Any]]:
    return [] if config is None else [(f.name, getattr(config, f.name)) for f in fields(config)]


def _children(config: Any) -> list[tuple[str, Any]]:
    if isinstance(config, Part):
        return [(config.flag, config.name), *_field_values(config.config)]
    return _field_values(config)


def _leaves(config: Any) -> Iterator[tuple[str, Any]]:
    for name, value in _children(config):
        yield from _leaves(value) if is_dataclass(value) else [(name, value)]


def _nodes(config: Any) -> Iterator[Any]:
    yield config
    for value in (
        [config.config] if isinstance(config, Part) else dict(_field_values(config)).values()
    ):
        if is_dataclass(value):
            yield from _nodes(value)
