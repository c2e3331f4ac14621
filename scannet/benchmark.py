"""The ScanNetV2 detection benchmark: its 18 classes and its official split."""

import re

import numpy as np

from ..scenes.scene import Split

# Name, NYU40 id and mean size, as in VoteNet. Published files misspell the shower curtain, and
# "garbagebin" is all of NYU40's "otherfurniture".
_TABLE = (
    ("cabinet", 3, (0.769667, 0.811602, 0.925737)),
    ("bed", 4, (1.876858, 1.842560, 1.193157)),
    ("chair", 5, (0.613280, 0.614861, 0.718270)),
    ("sofa", 6, (1.395501, 1.512155, 0.834436)),
    ("table", 7, (0.979496, 1.067515, 0.632969)),
    ("door", 8, (0.531663, 0.595558, 1.750015)),
    ("window", 9, (0.962471, 0.724623, 1.148187)),
    ("bookshelf", 10, (0.832219, 1.049094, 1.687566)),
    ("picture", 11, (0.211322, 0.420616, 0.537285)),
    ("counter", 12, (1.444007, 1.897083, 0.269857)),
    ("desk", 14, (1.029426, 1.404080, 0.875543)),
    ("curtain", 16, (1.376641, 0.655218, 1.681313)),
    ("refrigerator", 24, (0.665082, 0.711119, 1.298853)),
    ("showercurtrain", 28, (0.419992, 0.379069, 1.751397)),
    ("toilet", 33, (0.593596, 0.591249, 0.739190)),
    ("sink", 34, (0.508676, 0.506561, 0.301362)),
    ("bathtub", 36, (1.151153, 1.054630, 0.497068)),
    ("garbagebin", 39, (0.475353, 0.492495, 0.580212)),
)
CLASSES = tuple(name for name, _, _ in _TABLE)
NYU40_IDS = tuple(nyu40 for _, nyu40, _ in _TABLE)
MEAN_SIZES = np.array([size for _, _, size in _TABLE])

OFFICIAL_COUNTS: dict[Split, int] = {"train": 1201, "val": 312}
SCAN_NAME = re.compile(r"scene(\d{4})_\d{2}")

# All scans of one space are in the same split, so the spaces' numbers define it.
_FIRST_TEST_SPACE = 707
_VAL_SPACES = frozenset({
    11, 15, 19, 25, 30, 46, 50, 63, 64, 77, 81, 84, 86, 88, 95, 100, 131, 139, 144, 146, 149, 153,
    164, 169, 187, 193, 196, 203, 207, 208, 217, 221, 222, 231, 246, 249, 251, 256, 257, 277, 278,
    300, 304, 307, 314, 316, 328, 329, 334, 338, 342, 343, 351, 353, 354, 355, 356, 357, 377, 378,
    382, 389, 406, 412, 414, 423, 426, 427, 430, 432, 435, 441, 458, 461, 462, 474, 488, 490, 494,
    496, 500, 518, 527, 535, 549, 550, 552, 553, 558, 559, 565, 568, 574, 575, 578, 580, 583, 591,
    593, 595, 598, 599, 606, 607, 608, 609, 616, 618, 621, 629, 633, 643, 644, 645, 647, 648, 651,
    652, 653, 655, 658, 660, 663, 664, 665, 670, 671, 678, 684, 685, 686, 689, 690, 693, 695, 696,
    697, 699, 700, 701, 702, 704,
})  # fmt: skip


def split_of(name: str) -> Split | None:
    """The official split of a scan; None for an unlabelled test scan or any other name."""
    match = SCAN_NAME.fullmatch(name)
    if not match or int(match[1]) >= _FIRST_TEST_SPACE:
        return None
    return "val" if int(match[1]) in _VAL_SPACES else "train"
