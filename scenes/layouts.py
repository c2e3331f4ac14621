"""What the readers of prepared folders share, whichever program prepared them."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..utils.errors import InputError
from .prepared import INDEX_NAME, read_index
from .scene import SceneSet, Split

logger = logging.getLogger(__name__)


def find_prepared(
    dataset: str, data_dir: Path | None, patterns: Sequence[str] = (), remedy: str | None = None
) -> Path:
    """The folder, `data_dir` or one inside it, that has our index or a match for a pattern."""
    # VoteNet keeps its data in ./scannet and ./sunrgbd; MMDetection3D and prepare.py under ./data.
    places = [Path(dataset), Path("data", dataset)] if data_dir is None else [data_dir]
    for place in places:
        for depth in ("", "*/"):
            folders = {path.parent for pattern in patterns for path in place.glob(depth + pattern)}
            ours = (path.parent for path in place.glob(depth + INDEX_NAME))
            folders |= {folder for folder in ours if read_index(folder).dataset == dataset}
            if len(folders) > 1:
                choices = ", ".join(sorted(map(str, folders)))
                raise InputError(f"Several folders hold {dataset}: {choices}. Give one --data_dir.")
            if folders:
                return folders.pop()
    raise InputError(
        f"There is no prepared {dataset} data in {' or '.join(map(str, places))}. Check "
        f"--data_dir, or {remedy or f'run prepare.py --dataset {dataset} to its end'}."
    )


def compare_with_official(scenes: SceneSet, split: Split, official: int) -> None:
    """Other programs skip the scans that they fail on, so users' folders are often incomplete."""
    if len(scenes) not in (0, official):
        logger.warning(
            f"The {split} split has {len(scenes):,} of the official {official:,} scenes, "
            "so results are not comparable with published ones."
        )


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn the many ways in which another program's files can be broken into one message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, BadZipFile, zlib.error) as error:
        raise InputError(f"{what} cannot be read ({error}). Prepare it again.") from None


def class_indices(ids: np.ndarray, class_ids: Sequence[int]) -> np.ndarray:
    """The place of each of `ids` in `class_ids`, or -1."""
    table = np.full(max(class_ids) + 2, -1)
    table[list(class_ids)] = range(len(class_ids))
    return table[ids.astype(np.int64).clip(-1, len(table) - 1)]


def detected_instances(
    instances: np.ndarray, semantic: np.ndarray, class_ids: Sequence[int]
) -> np.ndarray:
    """Each point's instance where its semantic id is a detected class, and -1 elsewhere."""
    return np.where(class_indices(semantic, class_ids) >= 0, instances.astype(np.int32), -1)
