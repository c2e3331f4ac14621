"""Everything that describes a training run. Each field is a flag of train.py."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from ..models import DETECTOR, DetectionModel
from ..scenes.augmentation import Augmentation
from ..scenes.inputs import InputConfig
from ..utils.errors import InputError, require_at_least, require_fractions
from ..utils.parts import Part
from .datasets import DataOptions, DatasetName
from .devices import LOADING_SHARE, DeviceOptions, Precision

RecipeName = Literal["paper", "modern", "fine_tune"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The optimiser and its schedules."""

    max_epoch: int | None = 180
    """Epochs in all. None: enough to see scene_budget scenes, and at least min_epochs."""
    scene_budget: int = 4000
    """The scenes to see, where max_epoch is None."""
    min_epochs: int = 1
    """The fewest epochs, where max_epoch is None."""
    batch_size: int = 8
    """Scenes for each step, over all processes."""
    half_batch_epochs: int = 0
    """Epochs at the start that use half the batch size."""
    optimizer: Literal["adam", "adamw", "muon"] = "adam"
    """muon is for the hidden matrices, with AdamW for the rest."""
    learning_rate: float = 0.001
    """The highest rate."""
    output_rate: float = 1.0
    """How many times faster the output layers learn, which new classes need."""
    slow_parts: tuple[str, ...] = ()
    """Parts of the network that learn at a tenth of the rate, such as backbone."""
    weight_decay: float = 0.0
    """An L2 term inside adam; decoupled with adamw and muon."""
    clip_norm: float = 0.0
    """The gradient is shortened to this norm, where it is longer. 0 leaves it as it is."""
    lr_schedule: Literal["steps", "cosine", "trapezoid"] = "steps"
    """cosine warms up, then falls to nothing at the last step. trapezoid holds the rate for a
    while before it falls in a straight line."""
    lr_decay_steps: tuple[int, ...] = (80, 120, 160)
    """Epochs from which the rate is lower."""
    lr_decay_rates: tuple[float, ...] = (0.1, 0.1, 0.1)
    """The factor at each of them."""
    bn_momentum: float = 0.5
    """The weight of a new batch in the norms' running statistics, at the start."""
    bn_decay_step: int = 20
    """Epochs between changes of that weight."""
    bn_decay_rate: float = 0.5
    """The factor at each change."""
    freeze: tuple[str, ...] = ()
    """Parts of the network that do not learn, such as backbone."""
    freeze_norms: bool = False
    """The norms keep the statistics that they start with, and ignore each batch's."""
    accumulate: int = 1
    """Split each step into this many passes, to save memory. Norms then see smaller batches."""
    sync_norm: bool = False
    """Under torchrun, take the norms' statistics over all processes."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "max_epoch", "scene_budget", "min_epochs", "batch_size")
        require_at_least(1, self, "bn_decay_step", "accumulate")
        require_at_least(0, self, "learning_rate", "output_rate", "weight_decay")
        require_at_least(0, self, "half_batch_epochs", "clip_norm")
        require_fractions(self, "bn_momentum", "bn_decay_rate")
        if self.lr_schedule == "steps" and len(self.lr_decay_steps) != len(self.lr_decay_rates):
            raise InputError("Give --lr_decay_rates one factor for each of --lr_decay_steps.")

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if self.max_epoch is not None:
            needs |= dict.fromkeys(("scene_budget", "min_epochs"), "without --max_epoch None")
        if self.lr_schedule != "steps":
            decay = "lr_decay_steps", "lr_decay_rates"
            needs |= dict.fromkeys(decay, "without --lr_schedule steps")
        if self.bn_decay_rate == 1:
            needs["bn_decay_step"] = "without a --bn_decay_rate below 1"
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            needs["sync_norm"] = "without torchrun and two or more processes"
        if self.freeze_norms:
            flags = "bn_momentum", "bn_decay_step", "bn_decay_rate", "sync_norm"
            needs |= dict.fromkeys(flags, "without --no_freeze_norms")
        if self.batch_size == 1:
            needs |= dict.fromkeys(("half_batch_epochs", "accumulate"), "with --batch_size 1")
        return needs

    def epochs(self, scenes: int) -> int:
        """For an epoch of so many scenes."""
        return self.max_epoch or max(self.min_epochs, math.ceil(self.scene_budget / scenes))


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How the run is carried out. These may change when it is resumed."""

    config: Path | None = None
    """Take flags from a TOML file, or from an earlier run's run.json. The command line wins."""
    log_dir: Path = Path("log")
    """Where the run is kept. Running the same command again carries on from there."""
    overwrite: bool = False
    """Replace the run in log_dir, and nothing else there."""
    checkpoint_path: Path | None = None
    """Carry on from this checkpoint, if log_dir has none yet."""
    imports: Annotated[tuple[str, ...], tyro.conf.arg(name="import")] = ()
    """Your own modules that a checkpoint or a run.json may import."""
    hardware: DeviceOptions = DeviceOptions()
    workers: int | None = None
    """Processes that load scenes. None: as many as the device leaves cores for."""
    loading_share: float = LOADING_SHARE
    """On a CPU, the share of the cores that is left to those processes."""
    eval_every: int = 10
    """Epochs between validations. The first and the last epoch are validated too."""
    ap_iou_thresh: float = 0.25
    """The IoU at which validation picks the best weights."""
    save_every: float = 180.0
    """Seconds between checkpoints within an epoch."""
    capture: bool = False
    """Replay each step as a CUDA graph."""
    plain: bool = False
    """Compute every layer as its paper writes it. It is slower and gives the same results."""
    given: tyro.conf.Suppress[tuple[str, ...]] = ()  # the flags that the user set

    def __post_init__(self) -> None:
        require_at_least(1, self, "eval_every")
        require_at_least(0, self, "workers", "save_every")
        require_fractions(self, "ap_iou_thresh", "loading_share")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Train a detector. The defaults, and the flags that there are, follow from the data set, the
    recipe, the parts and --init_from that you give with --help."""

    dataset: DatasetName = "synthetic"
    """synthetic needs no download."""
    data: DataOptions = DataOptions()
    train_scenes: int | None = None
    """Use only this many training scenes; on synthetic, simulate this many."""
    val_scenes: int | None = None
    """The same, for validation."""
    recipe: RecipeName = "modern"
    """paper is the authors' released behaviour, and modern learns far faster. fine_tune is the
    default with --init_from."""
    init_from: str | None = None
    """Weights to start from, or `bundled`. Their classes need not be yours."""
    keep_classes: bool = False
    """The classes of --init_from stay beside the data's, and are rehearsed on simulated rooms."""
    seed: int = 0
    """Fixes the initial weights and every random draw."""
    precision: Precision = "auto"
    """auto is bf16 where the hardware has it."""
    model: Part[DetectionModel] = DETECTOR
    inputs: InputConfig = InputConfig()
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule()
    run: RunOptions = RunOptions()

    def __post_init__(self) -> None:
        require_at_least(1, self, "train_scenes", "val_scenes")
        require_at_least(0, self, "seed")

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if not self.inputs.use_color:
            needs |= dict.fromkeys(("recolor", "pool_color"), "without --use_color")
        if not (self.init_from or self.run.config or self.run.checkpoint_path):
            needs["import"] = "without --init_from, --config or --checkpoint_path"
        if not self.inputs.voxel_size:
            needs["mosaic"] = "without a --voxel_size"
        if not self.augmentation.mosaic:
            needs["pad_views"] = "without --mosaic, as views are then always padded"
        if self.init_from is None:
            needs |= dict.fromkeys(
                ("keep_classes", "freeze", "freeze_norms"), "without --init_from"
            )
        return needs
