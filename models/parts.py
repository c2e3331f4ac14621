"""Finding a pluggable part by name: one of ours, or a researcher's own `MODULE:CLASS`."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ..utils.errors import InputError


def find_part(flag: str, name: str, known: Mapping[str, type[nn.Module]]) -> type[nn.Module]:
    if name in known:
        return known[name]
    module, _, attribute = name.partition(":")
    if not attribute or not all(word.isidentifier() for word in module.split(".")):
        raise InputError(f"{flag} {name} is unknown. Use none, {', '.join(known)} or MODULE:CLASS.")
    # An installed command does not look in the working directory by itself.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        part = getattr(importlib.import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{flag} {name}: {error}. Put it in the working directory or on PYTHONPATH."
        ) from error
    if not (isinstance(part, type) and issubclass(part, nn.Module)):
        raise InputError(f"{flag} {name}: {module} has no torch.nn.Module called {attribute}.")
    return part


def build_part(part: type[nn.Module], channels: int, **offered: Any) -> nn.Module:
    """Call the constructor with `channels`, and with those of `offered` that it names."""
    return part(channels, **{name: value for name, value in offered.items() if takes(part, name)})


def takes(part: type[nn.Module], argument: str) -> bool:
    return argument in inspect.signature(part).parameters
