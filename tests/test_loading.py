"""Loader workers, however the system starts them."""

import multiprocessing
import os
import signal
import time

import pytest
from commands import TINY, finish, history, spawn

pytestmark = pytest.mark.slow
each_start = pytest.mark.parametrize("start", multiprocessing.get_all_start_methods())

# train.py with a given way to start processes. Each worker leaves a file named by its number.
SCRIPT = """
import multiprocessing, os, pathlib, sys
from votelab import train
from votelab.scenes.batches import Batches

def noting(self, request, make=Batches.__call__):
    if multiprocessing.parent_process():
        pathlib.Path(f"{os.getpid()}.worker").touch()
    return make(self, request)

Batches.__call__ = noting
if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv.pop(1))
    train.main()
"""
FAULTY = """
import torch
class Block(torch.nn.Identity):
    calls = 0
    def forward(self, xyz, features):
        self.calls += 1
        return features if self.calls < 3 else 1 / 0
"""


def start_training(folder, start, *flags):
    (folder / "script.py").write_text(SCRIPT)
    return spawn("script.py", start, *TINY, "--train_scenes", 8, "--workers", 2, *flags, cwd=folder)


def workers_of(folder):
    return [int(file.stem) for file in folder.glob("*.worker")]


def assert_all_end(workers):
    def is_running(pid):
        return "Z" not in (state := os.popen(f"ps -o stat= -p {pid}").read()) and bool(state)

    for _ in range(300):
        if not any(map(is_running, workers)):
            return
        time.sleep(0.1)
    raise AssertionError("a worker outlived its run")


@each_start
def test_workers_start_once_for_all_epochs(tmp_path, start):
    finish(start_training(tmp_path, start, "--max_epoch", 3))
    assert len(history(tmp_path / "log")) == 3 and len(workers_of(tmp_path)) == 2


@each_start
def test_an_error_in_the_network_ends_the_process(tmp_path, start):
    (tmp_path / "faulty.py").write_text(FAULTY)
    process = start_training(tmp_path, start, "--attention", "faulty:Block")
    assert "ZeroDivisionError" in finish(process, 1) and workers_of(tmp_path)
    assert_all_end(workers_of(tmp_path))


@each_start
def test_workers_end_with_a_killed_run(tmp_path, start):
    with start_training(tmp_path, start, "--max_epoch", 1000) as process:
        next(line for line in process.stdout if line.startswith("epoch 1/"))
        process.send_signal(signal.SIGKILL)
    assert len(workers_of(tmp_path)) == 2
    assert_all_end(workers_of(tmp_path))
