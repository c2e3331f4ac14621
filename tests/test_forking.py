"""A detector that has run on several threads still works in a forked child."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing
import numpy as np, torch
from torch.utils.data import DataLoader
from votelab import synthetic
from votelab.engine import Detector

def detect(number):
    return detector(room).boxes

class Rooms:
    __getitem__ = staticmethod(detect)

torch.set_num_threads(2)
detector, room = Detector.load(), synthetic.open_split("val")[0].xyz
expected = detect(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = pool.map_async(detect, [0]).get(timeout=300)
found += DataLoader(
    Rooms(), None, sampler=[0], num_workers=1, multiprocessing_context="fork", timeout=300
)
for boxes in [*found, detect(0)]:
    np.testing.assert_allclose(boxes, expected, atol=1e-4)
assert len(found) == 2 and len(expected) > 0 and torch.get_num_threads() == 2
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pool_and_a_loader_give_the_parents_boxes():
    threads = {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | threads, check=True)
