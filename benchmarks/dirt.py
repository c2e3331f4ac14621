"""How many of a clean room's boxes the bundled detector still finds once the scan is spoilt.

    python benchmarks/dirt.py [dirt] [orientation]

The rooms are simulated, and real too where VOTELAB_SAMPLES has them. Reordering a room's points
changes which are sampled, so the row "reshuffled" is the most that any other can expect.
"""

import logging
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from harness import header, row, run_sections, samples
from scipy.spatial.transform import Rotation

from votelab import synthetic
from votelab.engine import Detector, ScanOptions
from votelab.scenes.scans import Scan, load_scan, read_points
from votelab.scenes.scans.options import AXES
from votelab.utils.boxes import BoxSet
from votelab.utils.metrics import pairwise_iou

SIMULATED_ROOMS = 12
REAL_ROOMS = (
    "labelled/val/scene0000_00.ply",
    "labelled/val/scene0609_02.ply",
    "rooms/val/scene0000_01.laz",
    "rooms/val/office.laz",
    "scans/scene0140_01.laz",
    "scans/scene0706_00.laz",
)
STEP = 0.8  # metres between the levels of a split-level room

Rng = np.random.Generator


def reshuffled(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    return xyz


def reflection(xyz: np.ndarray, rng: Rng, share: float) -> np.ndarray:
    return np.r_[xyz, rng.choice(xyz, int(share * len(xyz))) * (1, 1, -1)]


def puddle(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    """The twentieth of the room that is nearest one spot, mirrored at full density."""
    distances = np.linalg.norm((xyz - rng.choice(xyz))[:, :2], axis=1)
    return np.r_[xyz, xyz[distances < np.quantile(distances, 0.05)] * (1, 1, -1)]


def floating(xyz: np.ndarray, rng: Rng, share: float, margin: float = 1) -> np.ndarray:
    low, high = xyz.min(axis=0) - margin, xyz.max(axis=0) + margin
    return np.r_[xyz, rng.uniform(low, high, (int(share * len(xyz)), 3))]


def beside(xyz: np.ndarray, rng: Rng, share: float, *slabs: tuple[tuple, tuple]) -> np.ndarray:
    """With boxes of points, whose corners are given from the foot of the room's far side."""
    foot = np.array([xyz[:, 0].max(), np.median(xyz[:, 1]), 0])
    count = int(share * len(xyz) / len(slabs))
    return np.concatenate([xyz, *(foot + rng.uniform(*slab, (count, 3)) for slab in slabs)])


def stairs_down(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    treads = [((0, n / 4, -0.18 * n), (1, (n + 1) / 4, 0.01 - 0.18 * n)) for n in range(1, 9)]
    return beside(xyz, rng, 0.04, *treads)


def landing(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    return beside(xyz, rng, 0.04, ((0, -1, -0.41), (1.5, 1, -0.4)))


def garden(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    return beside(xyz, rng, 0.03, ((1, -2, -3.02), (4.5, 2, -3)), ((4.5, -2, -3), (4.52, 2, 2.4)))


def split_level(xyz: np.ndarray, rng: Rng) -> np.ndarray:
    return xyz + np.outer(xyz[:, 0] > 0, (0, 0, STEP))


DIRT: dict[str, Callable[[np.ndarray, Rng], np.ndarray]] = {
    "reshuffled": reshuffled,
    "reflection, 2%": partial(reflection, share=0.02),
    "reflection, 5%": partial(reflection, share=0.05),
    "reflection of one spot, 5%": puddle,
    "floating points, 3%": partial(floating, share=0.03),
    "floating points, 5%": partial(floating, share=0.05),
    "floating points indoors, 5%": partial(floating, share=0.05, margin=0),
    "stairs down": stairs_down,
    "landing": landing,
    "garden": garden,
    "split level": split_level,
}


def clean_rooms() -> dict[str, list[np.ndarray]]:
    """Whole rooms, each with the middle of its floor at the origin."""
    simulated = (synthetic.simulate_room(seed).xyz for seed in range(1, 999, 2))
    whole = (xyz for xyz in simulated if len(xyz) >= 40_000)
    groups = {"simulated": list(islice(whole, SIMULATED_ROOMS))}
    if folder := samples():
        groups["real"] = [read_points(folder / name).xyz for name in REAL_ROOMS]
    return {name: [centred(xyz) for xyz in group] for name, group in groups.items()}


def centred(xyz: np.ndarray) -> np.ndarray:
    return xyz - [*np.median(xyz[:, :2], axis=0), np.quantile(xyz[:, 2], 0.01)]


def count_kept(clean: BoxSet, found: BoxSet, rise: float = 0) -> int:
    """The clean room's boxes that are found again, with their class, at an IoU above 0.25."""
    boxes = clean.boxes.copy()
    boxes[:, 2] += rise * (boxes[:, 0] > 0)
    overlaps = pairwise_iou(boxes, found.boxes) * np.equal.outer(clean.labels, found.labels)
    return int((overlaps.max(axis=1, initial=0) > 0.25).sum())


def dirt(_: Path) -> None:
    detector, groups = Detector.load(), clean_rooms()
    as_it_is = ScanOptions(up="z", level=False)
    clean = {name: [detector(xyz, as_it_is) for xyz in group] for name, group in groups.items()}
    header("Dirt", *(f"{len(group)} {name} rooms" for name, group in groups.items()))
    for kind, spoil in DIRT.items():
        rng, shares = np.random.default_rng(0), []
        for name, group in groups.items():
            found = [detector(rng.permutation(spoil(xyz, rng))) for xyz in group]
            kept = map(partial(count_kept, rise=STEP * (spoil is split_level)), clean[name], found)
            shares.append(f"{sum(kept) / sum(map(len, clean[name])):.0%}")
        row(kind, *shares)


def orientation(_: Path) -> None:
    """The rooms that end within 5 degrees of upright, with a detector to judge and without."""
    readers: dict[str, Callable[[np.ndarray], Scan]] = {
        "Detector": partial(Detector.load().read, options=ScanOptions()),
        "shape": load_scan,
    }
    groups = clean_rooms()
    header("Up", *(f"{name}, by {reader}" for name in groups for reader in readers))
    rotations: dict[str, Rotation] = {
        up: Rotation.align_vectors([AXES[up]], [(0, 0, 1)])[0] for up in AXES
    }
    for up in (*AXES, "any"):
        cells = []
        for group in groups.values():
            for read in readers.values():
                upright = 0
                for seed, xyz in enumerate(group):
                    rotation = rotations.get(up, Rotation.random(random_state=seed))
                    transform = read(rotation.apply(xyz)).transform
                    found = (0, 0, 1) if transform is None else transform[2, :3]
                    upright += rotation.apply((0, 0, 1)) @ found > np.cos(np.radians(5))
                cells.append(f"{upright} of {len(group)}")
        row(up, *cells)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_sections([dirt, orientation])
