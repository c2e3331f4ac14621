"""Measure the room simulator's CPU time, and describe the rooms that it makes.

Run from a checkout: OMP_NUM_THREADS=1 python benchmarks/simulator.py
"""

import sys
import time

import numpy as np

from votelab.synthetic import CLASSES, simulate_room

ROOMS = 2000
BUDGET_MS = 10.0  # for a room's first capture


def main() -> None:
    start = time.process_time()
    simulate_room(0)
    print(f"first room, with loading or compiling the kernels: {time.process_time() - start:.1f} s")

    rows, labels, sizes = [], [], []
    for seed in range(ROOMS):
        start = time.process_time()
        room = simulate_room(seed)
        rows.append([1000 * (time.process_time() - start), len(room.xyz), len(room.boxes)])
        labels.append(room.labels)
        sizes.append(room.boxes[:, 3:6])
    # An epoch later and in another order, as training comes back to them.
    for seed in np.random.default_rng(0).permutation(ROOMS):
        start = time.process_time()
        simulate_room(seed, capture=1)
        rows[seed].insert(1, 1000 * (time.process_time() - start))

    print(f"\n{'a room':<15}{'mean':>9}{'5%':>9}{'95%':>9}")
    names = ("first, ms", "later, ms", "points", "boxes")
    for name, values in zip(names, np.transpose(rows), strict=True):
        low, high = np.percentile(values, [5, 95])
        print(f"{name:<15}{values.mean():9.1f}{low:9.1f}{high:9.1f}")

    print(f"\n{'class':<15}{'per room':>9}  median size")
    for label, name in enumerate(CLASSES):
        own = np.concatenate(sizes)[np.concatenate(labels) == label]
        w, d, h = np.median(own, axis=0)
        print(f"{name:<15}{len(own) / ROOMS:9.2f}  ({w:.2f}, {d:.2f}, {h:.2f})")

    if np.mean(rows, axis=0)[0] > BUDGET_MS:
        sys.exit(f"A room takes longer than its budget of {BUDGET_MS:.0f} ms.")


if __name__ == "__main__":
    main()
