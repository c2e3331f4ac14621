"""Starting and ending a script quickly."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector away from the modules that a script imports, and from its exit.

    PyTorch and Numba make about a million objects that last as long as the process. Searching them
    for garbage, again and again, would take a third of a short run.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)
