"""Numba's compiler, with the settings and the cache that every kernel shares."""

import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

log = logging.getLogger(__name__)

RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit` without the GIL. The result is kept on disk, if any folder can be written."""
    if function is None:
        return partial(compiled, **options)
    # No kernel is called through a C pointer, so none needs a wrapper for that.
    options = {"nogil": True, "no_cfunc_wrapper": True} | options
    kernel: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba found no folder to write to
        kernel._cache = _Cache(function)
    _notice.kernels.add(kernel)
    return kernel


class _Cache(FunctionCache):
    """Numba's cache, which also notices an edit to any file that a kernel's own file imports.

    A compiled kernel holds copies of the functions and constants that it uses, but Numba watches
    only the file that defines it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.sources = _digest_with_imports(Path(inspect.getfile(function)))

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), self.sources

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next run a compilation
            super().save_overload(sig, data)


class _Notice(event.Listener):
    """Explains the wait, the first time that one of our kernels is not in the cache."""

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self.given = False

    def on_start(self, event: Any) -> None:
        kernel = event.data["dispatcher"]
        if self.given or kernel not in self.kernels:
            return
        self.given = True
        if isinstance(kernel._cache, _Cache):
            log.info("Compiling kernels for this machine. Later runs will reuse them.")
        else:
            log.warning(
                "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, event: Any) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)


@cache
def _digest_with_imports(file: Path) -> str:
    """A hash of a source file and of all that it imports relatively, directly or not."""
    files, digest = [file], hashlib.sha256()
    for current in files:  # the list grows meanwhile
        source, imported = _read_module(current)
        digest.update(source)
        files += [other for other in imported if other not in files]
    return digest.hexdigest()


@cache
def _read_module(file: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files that its relative imports name."""
    source, modules = file.read_bytes(), []
    for dots, name, imported in RELATIVE_IMPORT.findall(source.decode()):
        module = file.parents[len(dots) - 1].joinpath(*name.split("."))
        modules += [module, *(module / word for word in re.findall(r"\w+", imported))]
    files = [f for module in modules for f in (module.with_suffix(".py"), module / "__init__.py")]
    return source, [f for f in files if f.is_file()]
