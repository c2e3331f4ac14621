"""The prepare command: store a data set for training, or check and draw a user's own labels."""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..scenes.labels.check import check_labels
from ..scenes.preparation import PlanOptions, carry_out
from ..scenes.prepared import SPLITS
from ..scenes.scene import SceneSet
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .datasets import SOURCES, DataOptions, DatasetName, Source, refuse_unused
from .devices import allowed_cores

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(PlanOptions):
    """Store a data set for training, or check your own labels and draw them over their scans."""

    dataset: DatasetName
    """What to prepare. For custom, the labels in --data_dir are checked and drawn."""
    data_dir: Path | None = None
    """Where the prepared data goes, by default data/DATASET."""
    workers: int | None = None
    """How many processes work at once, by default one a core."""
    dump_dir: Path = Path("label_check")
    """For custom: where the pictures go."""


def prepare(options: PrepareOptions) -> None:
    source = SOURCES[options.dataset]
    data_dir = options.data_dir or Path("data", source.name)
    if source.plan is None:
        raise InputError(f"--dataset {source.name} is read as it is. Train on it directly.")
    _check(options, source, data_dir)
    if options.source or not source.user_labels:
        carry_out(source.plan(options), data_dir, options.workers or allowed_cores())
    if source.user_labels:
        data = DataOptions(data_dir=data_dir)
        _review_labels({split: source.open(data, split) for split in SPLITS}, options.dump_dir)
    folder = shlex.quote(str(data_dir))
    logger.info(f"Done. Use it with --dataset {source.name} --data_dir {folder}")


def _check(options: PrepareOptions, source: Source, data_dir: Path) -> None:
    refuse_unused(source, options, PlanOptions)
    if options.dump_dir != PrepareOptions.dump_dir and not source.user_labels:
        raise InputError(f"--dataset {source.name} draws no pictures. Leave out --dump_dir.")
    if options.workers is not None and options.workers < 1:
        raise InputError(f"--workers is {options.workers}. Give 1 or more.")
    if folder := options.source:
        if not folder.is_dir():
            raise InputError(
                f"--source {folder} is not a folder. Give the folder that holds the files."
            )
        if folder.resolve() == data_dir.resolve():
            raise InputError(f"--source {folder} is never written to. Give another --data_dir.")
    elif source.user_labels:
        if options.scan != PlanOptions.scan or options.workers:
            raise InputError(
                "Flags such as --up, --unit and --workers are for making a converted copy of your "
                "scans. Use them with --source SCANS --data_dir COPY, then train on COPY."
            )
        if not data_dir.is_dir():
            raise InputError(
                f"--data_dir {data_dir} is not a folder. Give that of your labelled scans."
            )


def _review_labels(splits: dict[str, SceneSet], dump_dir: Path) -> None:
    """Every scan is drawn before the check, since pictures help most when it fails."""
    for split, scenes in splits.items():
        if len(scenes):
            _draw(scenes, dump_dir / split)
    logger.info(f"The labels are drawn over their scans in {dump_dir}")
    check_labels(*splits.values())


def _draw(scenes: SceneSet, folder: Path) -> None:
    from ..utils.drawing import draw_scene, png

    folder.mkdir(parents=True, exist_ok=True)
    for name in tqdm(scenes.names, desc="drawing", unit="scan", disable=None):
        scene = scenes.read(name)
        truth = scene.truth(scenes.classes)
        figure = draw_scene(scene.xyz, scene.colors, None, truth, title=name, scale=scenes.scale)
        # Not <name>.png, which could be the scan itself.
        with atomic_write(folder / f"{name}.labels.png") as file:
            file.write(png(figure))
