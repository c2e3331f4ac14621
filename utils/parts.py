"""A part is a class chosen by name: one of ours, or a researcher's own `MODULE:CLASS`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from .errors import InputError

Built = TypeVar("Built")
NONE = "none"


@dataclass(frozen=True)
class Part(Generic[Built]):
    """The class that fills one place in a configuration, with its settings.

    A class declares its settings as a frozen dataclass called `Config`, whose fields become flags.
    It is given an instance as its last positional argument.
    """

    flag: str  # that chooses the class
    table: Mapping[str, type[Built]] = field(compare=False, repr=False)
    base: type = field(compare=False, repr=False)  # of any outside class
    optional: bool = False
    name: str = NONE
    cls: Any = field(default=None, compare=False, repr=False)
    config: Any = None

    def __bool__(self) -> bool:
        return self.name != NONE

    @property
    def choices(self) -> list[str]:
        return [NONE] * self.optional + [*self.table]

    def choose(self, name: str, imports: Collection[str] = ()) -> Self:
        """Another class, with its default settings. Only modules in `imports` are imported."""
        cls: Any = self.table.get(name) if name in self.choices else self._import(name, imports)
        config = cls.Config() if hasattr(cls, "Config") else None
        return replace(self, name=name, cls=cls, config=config)

    def build(self, *arguments: Any, **keywords: Any) -> Built:
        constructor: Callable[..., Built] = self.cls
        settings = () if self.config is None else (self.config,)
        try:
            return constructor(*arguments, *settings, **keywords)
        except TypeError as error:
            # An error from inside the constructor is a fault in its code, and keeps its traceback.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            given = [type(argument).__name__ for argument in (*arguments, *settings)]
            raise InputError(
                f"--{self.flag} {self.name} must take ({', '.join([*given, *keywords])}), but "
                f"{error}. See docs/extending.md."
            ) from None

    def _import(self, name: str, imports: Collection[str]) -> type[Built]:
        module, _, attribute = name.partition(":")
        if not attribute or not all(word.isidentifier() for word in module.split(".")):
            raise InputError(
                f"--{self.flag} {name} is unknown. Use {', '.join(self.choices)} or MODULE:CLASS."
            )
        if module not in imports:
            raise InputError(
                f"It uses {name!r}, which is outside votelab. If you trust that code, add "
                f"--import {module}."
            )
        # An installed command does not look in the working directory by itself.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            cls = getattr(importlib.import_module(module), attribute, None)
        except ModuleNotFoundError as error:
            raise InputError(
                f"--{self.flag} {name}: {error}. Put it in the working directory or on PYTHONPATH."
            ) from error
        if not (isinstance(cls, type) and issubclass(cls, self.base)):
            raise InputError(
                f"--{self.flag} {name}: {module} has no {self.base.__name__} called {attribute}."
            )
        if hasattr(cls, "Config") and (fault := _fault_in_settings(cls.Config)):
            raise InputError(f"--{self.flag} {name}: {fault}.")
        return cast(type[Built], cls)


def _fault_in_settings(config: Any) -> str | None:
    """Why an outside class's settings cannot be flags, or cannot be stored in a checkpoint."""
    is_decorated = "__dataclass_fields__" in vars(config) or not inspect.get_annotations(config)
    if not (is_dataclass(config) and is_decorated):
        return "its Config is no dataclass. Put @dataclass(frozen=True, kw_only=True) above it"
    for setting in fields(config):
        value = setting.default if setting.default_factory is MISSING else setting.default_factory()
        if setting.name.startswith("no_"):
            return f"--no_ turns a switch off, so rename {setting.name} for what it turns on"
        if is_dataclass(value):
            if not isinstance(value, Part) and (fault := _fault_in_settings(type(value))):
                return fault
        elif not isinstance(value, int | float | str | tuple | Path | None):
            return f"give {setting.name} a default that is a number, a switch, text or a tuple"
    return None
