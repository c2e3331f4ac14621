"""The table of data sets, and the checks that opening any of them shares."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Literal

from .. import scannet, sunrgbd, synthetic
from ..scenes import custom, s3dis
from ..scenes.labels.check import check_labels
from ..scenes.preparation import PlanOptions
from ..scenes.scene import SceneSet, Split
from ..scenes.source import DataOptions, Source
from ..utils.errors import InputError

__all__ = [
    "SOURCES",
    "DataOptions",
    "DatasetName",
    "Source",
    "check_labels",
    "open_scenes",
    "refuse_unused",
]

SOURCES: dict[str, Source] = {
    source.name: source
    for source in (
        scannet.SOURCE,
        sunrgbd.SOURCE,
        s3dis.SOURCE,
        synthetic.SOURCE,
        custom.SOURCE,
    )
}

if TYPE_CHECKING:
    DatasetName = str
else:  # The command line takes its choices from the table.
    DatasetName = Literal[*SOURCES]


def open_scenes(
    source: Source, options: DataOptions, split: Split, count: int | None = None
) -> SceneSet:
    """Open one split, or its first `count` scenes. It is never empty."""
    refuse_unused(source, options, DataOptions)
    folder = options.data_dir and options.data_dir.absolute()
    if folder and not folder.is_dir():
        raise InputError(f"--data_dir {folder} is not a folder. Check the path.")
    if source.simulate and not folder:
        return source.simulate(split, count)
    scenes = source.open(replace(options, data_dir=folder), split)
    if len(scenes) == 0:
        raise InputError(
            f"The {source.name} data in {folder or 'its usual folder'} has no {split} scenes. "
            "Add some, or give another --data_dir."
        )
    return replace(scenes, names=scenes.names[:count])


def refuse_unused(
    source: Source, options: object, kind: type[DataOptions] | type[PlanOptions]
) -> None:
    """Refuse any field of `kind` that is set in `options`, and that `source` would ignore."""
    for field in fields(kind):
        is_read = field.name in ("data_dir", *source.options)
        if not is_read and getattr(options, field.name) != field.default:
            flag = field.metadata.get("flags", f"--{field.name}")
            readers = [name for name, other in SOURCES.items() if field.name in other.options]
            raise InputError(
                f"--dataset {source.name} has no use for {flag}, which is for "
                f"{', '.join(readers)} alone. Leave it out."
            )
