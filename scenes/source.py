"""A data set as the engine sees it: how to open it, how to prepare it, and a few facts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..utils.errors import InputError
from .scene import SceneSet, Split

if TYPE_CHECKING:  # Importing the simulator must not load PyTorch.
    from .preparation import Plan, PlanOptions


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Where the data is, and which of its labels to use."""

    data_dir: Path | None = None
    """The prepared data, or your labelled scans. Without it, synthetic rooms are simulated when
    read, and a public data set is looked for in ./DATASET and ./data/DATASET."""
    use_sunrgbd_v2: bool = False
    """For sunrgbd: use the v2 labels. VoteNet's published figures are on v1."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """A data set. `engine/datasets.py` has the table of them."""

    name: str  # as given to --dataset
    open: Callable[[DataOptions, Split], SceneSet]  # may give an empty set
    # The scenes that prepare.py is to store; None if the data is only read as it is.
    plan: "Callable[[PlanOptions], Plan] | None" = None
    # The fields of DataOptions and PlanOptions that it reads, besides data_dir.
    options: tuple[str, ...] = ()
    # Makes any number of a split's scenes, with no files. None asks for the usual number.
    simulate: Callable[[Split, int | None], SceneSet] | None = None

    default_recipe: Literal["paper", "modern"] = "modern"
    published_protocol: bool = False  # scored as in the papers, with axis-aligned NMS
    single_views: bool = False  # a scene is one depth frame, not a whole room
    user_labels: bool = False  # nobody has vetted the labels, so they are checked before training
    epochs: int | None = None  # the customary length of a run, if it has one

    @property
    def simulated(self) -> bool:
        return self.simulate is not None


def required_folder(folder: Path | None, dataset: str, flag: str, holding: str) -> Path:
    """The value of a flag that this data set cannot do without."""
    if folder is None:
        raise InputError(f"--dataset {dataset} needs --{flag}, the folder of {holding}.")
    return folder
