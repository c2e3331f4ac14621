"""For each .npy file that is named on standard input, print `Detector`'s time in milliseconds.

against.py runs this with any commit as `votelab`, so it imports nothing else of the project.
"""

import logging
import statistics
import sys
import timeit
from functools import partial

import numpy as np

from votelab.engine import Detector

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    detector = Detector.load()
    for line in sys.stdin:
        detect = partial(detector, np.load(line.strip()))
        # A first call may compile, and finds the processor's caches full of the other side's work.
        first = timeit.timeit(detect, number=1)
        times = timeit.repeat(detect, number=1, repeat=3 if first < 0.3 else 1)
        print(1e3 * statistics.median(times), flush=True)
