"""The cache of compiled kernels: when it is used, when it is stale, and when there can be none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "helper": "from votelab.utils.jit import compiled\nfrom . import (\n    constants,\n)\n"
    "@compiled\ndef step(x):\n    return x + constants.STEP\n",
    "kernel": "from votelab.utils.jit import compiled\nfrom .helper import step\n"
    "@compiled\ndef twice(x):\n    return step(step(x))\n",
    "unrelated": "",
}
PROGRAM = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
from package.kernel import twice
print(twice(0))
"""
COMPILING = "Compiling kernels for this machine. Later runs will reuse them."


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "package" / f"{name}.py").write_text(source)
    return tmp_path / "package"


def run(package, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": "", **variables}
    command = [sys.executable, "-B", "-c", PROGRAM]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return output.splitlines()


@pytest.mark.slow
def test_a_kernel_is_compiled_again_only_after_an_edit_to_what_it_imports(package):
    assert run(package) == [COMPILING, "2"]
    (package / "unrelated.py").write_text("STEP = 7\n")
    assert run(package) == ["2"]
    (package / "constants.py").write_text("STEP = 5\n")
    assert run(package) == [COMPILING, "10"]
    (package / "helper.py").write_text(SOURCES["helper"].replace("+", "-"))
    assert run(package) == [COMPILING, "-10"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows finds its cache folder another way")
def test_kernels_run_where_no_folder_can_be_written(package):
    # A file in a folder's place stops even root, whom permissions would not.
    blocked = package / "__pycache__"
    blocked.touch()
    notice, result = run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert "NUMBA_CACHE_DIR" in notice and result == "2"


def test_every_kernel_is_compiled_through_the_shared_settings():
    root = Path(__file__).parents[1]
    direct = re.compile(r"numba\.n?jit|from numba import .*jit|vectorize\(.*cache")
    packages = [init.parent for init in root.glob("*/__init__.py")]
    files = [file for folder in packages for file in folder.rglob("*.py")]
    assert [f.name for f in files if direct.search(f.read_text("utf-8"))] == ["jit.py"]
