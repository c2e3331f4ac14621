"""The manual's own code and commands, and a folder of outside modules to run them in."""

import re
import shlex
import sys
from collections import defaultdict
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

from commands import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [block for kind, block in found if kind == language]


def commands(page, containing=""):
    """Each as `call` takes it: a script's name, then its flags."""
    lines = [line for block in blocks(page, "") for line in block.splitlines()]
    found = [shlex.split(line)[1:] for line in lines if containing in line]
    return [[script.removesuffix(".py"), *flags] for script, *flags in found]


@contextmanager
def among_outside_modules(folder):
    """Work in a folder that has every file that the manual names in a block's first line."""
    files = defaultdict(str)
    for block in blocks("extending.md", "python") + blocks("own-detector.md", "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            files[name[1]] += block
    for name, text in files.items():
        (folder / name).write_text(text)
    with chdir(folder), mock.patch.object(sys, "path", [*sys.path]):
        try:
            yield folder
        finally:
            forget_outside_modules()


def forget_outside_modules():
    """As a new process would."""
    for file in Path().glob("*.py"):
        sys.modules.pop(file.stem, None)
