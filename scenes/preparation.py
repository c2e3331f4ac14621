"""Storing many scenes in parallel, so that an interrupted run loses nothing and resumes."""

import logging
import signal
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from ..utils.errors import InputError
from .labels.folder import first_few
from .labels.splits import holds_labelled_scans
from .prepared import (
    INDEX_NAME,
    SPLITS,
    Index,
    Versions,
    index_of,
    is_current,
    read_index,
    scene_path,
    write_index,
    write_scene,
)
from .scans import ScanOptions
from .scene import Scene, SceneSet, Split

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """What to prepare a data set from."""

    source: Path | None = None
    """The download, which is only read. For custom: labelled scans to store in --data_dir, which
    is needed only if they take --up, --unit or another flag to be read."""
    train_scenes: int | None = None
    """For synthetic: how many training rooms to simulate."""
    val_scenes: int | None = None
    """For synthetic: how many validation rooms to simulate."""
    scan: ScanOptions = field(
        default=ScanOptions(), metadata={"flags": "a scan's flag, such as --up or --unit"}
    )
    """For custom: how to read the scans in --source."""


@dataclass(frozen=True)
class Job:
    """How to make one scene."""

    split: Split
    name: str
    make: Callable[[], Versions]  # picklable
    stamp: str  # changes when its source does, and the stored scene is then made again


@dataclass(frozen=True)
class Plan:
    """All that a source offers."""

    index: Index
    jobs: Sequence[Job]
    official_counts: Mapping[Split, int] | None = None


def plan_copy(dataset: str, splits: Mapping[Split, SceneSet], stamp: Callable[..., str]) -> Plan:
    """Store open splits as they are. `stamp` takes a split and a scene's name."""
    jobs = [
        Job(split, name, partial(_single_version, scenes.read, name), stamp(split, name))
        for split, scenes in splits.items()
        for name in scenes.names
    ]
    return Plan(index_of(dataset, splits["train"]), jobs)


def file_stamp(*paths: Path) -> str:
    """Text that changes when any of the files does."""
    states = (path.stat() if path.exists() else None for path in paths)
    return " ".join(f"{state.st_size}:{state.st_mtime_ns}" if state else "-" for state in states)


def carry_out(plan: Plan, folder: Path, workers: int) -> None:
    """Store the scenes that `folder` lacks. Those that fail are named once the rest are done."""
    earlier = read_index(folder) if (folder / INDEX_NAME).exists() else None
    _refuse_to_hide(plan, folder, earlier)
    pending = [job for job in plan.jobs if not is_current(_path(folder, job), job.stamp)]
    logger.info(f"Preparing {len(pending):,} of {len(plan.jobs):,} scenes in {folder}")

    failed: list[Job] = []
    with closing(_store_all(pending, folder, workers)) as faults:
        progress = tqdm(faults, total=len(pending), unit="scene", disable=None)
        for job, fault in zip(pending, progress, strict=True):
            if fault:
                progress.clear()
                logger.error(f"{job.name}: {fault}")
                failed.append(job)

    scenes = {(job.split, job.name) for job in plan.jobs}
    if plan.official_counts and earlier and earlier.label_versions == plan.index.label_versions:
        # A download may be prepared in parts, each deleted before the next is fetched.
        scenes |= {(split, name) for split, names in earlier.splits.items() for name in names}
    scenes -= {(job.split, job.name) for job in failed}
    splits = {split: sorted(name for part, name in scenes if part == split) for split in SPLITS}
    # Written last: a folder without it is unfinished, and cannot be trained on by mistake.
    if len(failed) < len(plan.jobs):
        write_index(folder, replace(plan.index, splits=splits))
    _report(splits, plan.official_counts)
    if failed:
        names = first_few([job.name for job in failed])
        raise InputError(
            f"{len(failed):,} of {len(plan.jobs):,} scenes failed, for the reasons above: {names}. "
            "Mend them and run again; the rest are kept."
        )


def _refuse_to_hide(plan: Plan, folder: Path, earlier: Index | None) -> None:
    """Only what a folder's index lists is trained on, so a new index must not cover other data."""
    if holds_labelled_scans(folder):
        raise InputError(
            f"{folder} has labelled scans, which prepared data would hide from training. "
            "Give an empty --data_dir."
        )
    if earlier is None:
        return
    if earlier.dataset != plan.index.dataset:
        raise InputError(f"{folder} holds {earlier.dataset} data. Give another --data_dir.")
    stored = {name for names in earlier.splits.values() for name in names}
    dropped = sorted(stored - {job.name for job in plan.jobs})
    if dropped and not plan.official_counts:
        if len(dropped) == len(stored):
            raise InputError(
                f"{folder} was prepared from other scans, which these would hide from training. "
                "Put both in one --source, or give another --data_dir."
            )
        logger.warning(f"{len(dropped):,} scenes are no longer included: {first_few(dropped)}")


def _report(splits: dict[Split, list[str]], official: Mapping[Split, int] | None) -> None:
    for split, names in splits.items():
        if official is None:
            logger.info(f"{split}: {len(names):,} scenes")
        elif len(names) == official[split]:
            logger.info(f"{split}: all {len(names):,} official scenes")
        else:
            logger.warning(f"{split}: {len(names):,} of the official {official[split]:,} scenes")


def _store_all(jobs: list[Job], folder: Path, workers: int) -> Generator[str | None, None, None]:
    """Each job's fault, in order."""
    if min(workers, len(jobs)) <= 1:
        yield from (_store(job, folder) for job in jobs)
        return
    # Jobs can share large tables, so a worker gets all of them once and then only their numbers.
    pool = ProcessPoolExecutor(min(workers, len(jobs)), initializer=_adopt, initargs=(jobs,))
    try:
        yield from pool.map(partial(_store_adopted, folder), range(len(jobs)))
    except BrokenProcessPool:
        raise InputError(
            "A worker was killed, perhaps for lack of memory. Run again with fewer --workers; "
            "finished scenes are kept."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


_adopted: list[Job] = []


def _adopt(jobs: list[Job]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    torch.set_num_threads(1)
    _adopted[:] = jobs


def _store_adopted(folder: Path, number: int) -> str | None:
    return _store(_adopted[number], folder)


def _store(job: Job, folder: Path) -> str | None:
    """Make and write one scene. A fault of its source is returned; a full disk stops the run."""
    try:
        versions = job.make()
    except InputError as error:
        return str(error)
    except Exception as error:  # Decoders raise all kinds of error on a damaged file.
        return f"{type(error).__name__}: {error}"
    write_scene(_path(folder, job), versions, job.stamp)
    return None


def _path(folder: Path, job: Job) -> Path:
    return scene_path(folder, job.split, job.name)


def _single_version(read: Callable[[str], Scene], name: str) -> Versions:
    return {None: read(name)}
