"""Running the scripts as users do, and small data to run them on."""

import importlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from votelab import synthetic
from votelab.scenes.labels.box_file import write_box_file
from votelab.utils.boxes import BoxSet

ROOT = Path(__file__).parents[1]
TINY = ["--train_scenes", 4, "--val_scenes", 1, "--batch_size", 2, "--num_point", 3000]
TINY += ["--device", "cpu", "--precision", "fp32", "--workers", 0]


def call(script, *flags):
    """In this process, which is quick. A user's mistake raises SystemExit with its message."""
    with mock.patch.object(sys, "argv", [f"{script}.py", *map(str, flags)]):
        importlib.import_module(f"votelab.{script}").main()


def spawn(*words, **settings):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, **pipes | settings)


def finish(process, expected=0):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == expected, output
    return output


def on_two_processes(script, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node", 2]
    address = ["--master_addr", "127.0.0.1", "--master_port", port]
    return finish(spawn(*launcher, *address, ROOT / f"{script}.py", *flags))


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def checkpoint(folder):
    return torch.load(folder / "checkpoint.tar", weights_only=True)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def write_rooms(folder, seeds, *, rename=None, factor=1.0, empty=(), splits=("train", "val")):
    """A custom data set of simulated rooms. `rename` keeps only its classes, under new names."""
    rename = rename or {name: name for name in synthetic.CLASSES}
    for seed in seeds:
        room = synthetic.simulate_room(seed)
        names = [synthetic.CLASSES[label] for label in room.labels]
        rows = [row for row, name in enumerate(names) if name in rename and seed not in empty]
        truth = BoxSet.named(
            room.boxes[rows] * ([factor] * 6 + [1]), [rename[names[r]] for r in rows]
        )
        for split in splits:
            (folder / split).mkdir(parents=True, exist_ok=True)
            np.save(folder / split / f"room{seed}.npy", room.xyz * factor)
            write_box_file(folder / split / f"room{seed}.json", truth)
    return ["--dataset", "custom", "--data_dir", folder]


def rooms_with(name, count, least=2):
    """Seeds of the first whole, dense validation rooms with several objects of a class."""
    label, seeds = synthetic.CLASSES.index(name), []
    for seed in range(1, 2000, 2):
        room = synthetic.simulate_room(seed)
        is_whole = (
            len(room.xyz) > 35_000 and -0.2 < room.xyz[:, 2].min() < room.xyz[:, 2].max() - 2.2
        )
        is_small = (np.ptp(room.xyz, axis=0) < (8, 8, 3.5)).all()
        if is_whole and is_small and (room.labels == label).sum() >= least:
            seeds.append(seed)
        if len(seeds) == count:
            return seeds
    raise AssertionError(f"too few rooms with a {name}")
