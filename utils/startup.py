"""Starting and ending a script quickly."""

import atexit
import gc
import sys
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
        atexit.register(_before_exit)


def _before_exit() -> None:
    if "triton" in sys.modules:  # its bindings would print a warning for each object that is left
        gc.unfreeze()
    else:
        gc.freeze()
