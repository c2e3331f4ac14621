"""Everything that describes a training run. Each field is a flag of train.py."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from ..models import LossConfig, ModelConfig
from ..scenes.augmentation import Augmentation
from ..scenes.inputs import InputConfig
from ..utils.errors import InputError, require_at_least, require_fractions
from .datasets import DatasetName
from .devices import Precision

Recipe = Literal["paper", "modern"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The optimiser and its schedules."""

    max_epoch: int | None = 180
    """Epochs in all. None: as many as suit the number of scenes."""
    batch_size: int = 8
    """Scenes for each step, over all processes."""
    half_batch_epochs: int = 0
    """Epochs at the start that use half the batch size."""
    optimizer: Literal["adam", "muon"] = "adam"
    """muon is for the hidden matrices, with AdamW for the rest."""
    learning_rate: float = 0.001
    """The highest rate."""
    weight_decay: float = 0.0
    """An L2 term inside adam; decoupled with muon."""
    lr_schedule: Literal["steps", "cosine"] = "steps"
    """cosine warms up, then falls to nothing at the last step."""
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
    accumulate: int = 1
    """Split each step into this many passes, to save memory. Norms then see smaller batches."""
    sync_norm: bool = False
    """Under torchrun, take the norms' statistics over all processes."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "max_epoch", "batch_size", "bn_decay_step", "accumulate")
        require_at_least(0, self, "learning_rate", "weight_decay")
        require_fractions(self, "bn_momentum", "bn_decay_rate")
        if self.lr_decay_steps and self.lr_schedule != "steps":
            raise InputError("--lr_decay_steps goes with --lr_schedule steps.")
        if len(self.lr_decay_steps) != len(self.lr_decay_rates):
            raise InputError("Give --lr_decay_rates one factor for each of --lr_decay_steps.")


@dataclass(frozen=True, kw_only=True)
class Running:
    """How the run is carried out. These may change when it is resumed."""

    log_dir: Path = Path("log")
    """Where the run is kept. Running the same command again carries on from there."""
    overwrite: bool = False
    """Delete the run in log_dir, and nothing else there, and start again."""
    checkpoint_path: Path | None = None
    """Carry on from this checkpoint, if log_dir has none yet."""
    device: str = "auto"
    """cpu, cuda, cuda:1, mps, or auto."""
    gpu: int | None = None
    """Short for --device cuda:N."""
    workers: int | None = None
    """Processes that load scenes. None: as many as the device leaves cores for."""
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

    def __post_init__(self) -> None:
        require_at_least(1, self, "eval_every")
        require_at_least(0, self, "workers", "save_every")
        require_fractions(self, "ap_iou_thresh")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Train a detector. Defaults follow the data set, recipe, model, relation and --init_from."""

    dataset: DatasetName = "synthetic"
    """synthetic needs no download."""
    data_dir: Path | None = None
    """The prepared data, or a folder of your own labelled scans."""
    use_sunrgbd_v2: bool = False
    """SUN RGB-D's corrected labels. The papers use v1."""
    train_scenes: int | None = None
    """Use only this many training scenes; on synthetic, simulate this many."""
    val_scenes: int | None = None
    """The same, for validation."""
    recipe: Recipe = "modern"
    """paper is the authors' released behaviour; modern learns far faster."""
    init_from: Path | None = None
    """Weights to fine-tune, or `bundled`. Their classes need not be yours."""
    seed: int = 0
    """Fixes the initial weights and every random draw."""
    precision: Precision = "auto"
    """auto is bf16 where the hardware has it."""
    model: ModelConfig
    inputs: InputConfig
    augmentation: Augmentation
    loss: LossConfig
    schedule: Schedule
    running: Running = Running()

    def __post_init__(self) -> None:
        require_at_least(1, self, "train_scenes", "val_scenes")
        require_at_least(0, self, "seed")
        if {len(self.loss.semantic_weights), len(self.loss.spatial_weights)} != {2}:
            raise InputError("--semantic_weights and --spatial_weights each take two numbers.")


def flags_of(config: Any) -> Iterator[tuple[str, Any]]:
    """Every flag of a nested configuration, with a value that JSON keeps as it is."""
    for field in fields(config):
        value = getattr(config, field.name)
        if is_dataclass(value):
            yield from flags_of(value)
        elif isinstance(value, tuple):
            yield field.name, ",".join(map(str, value))
        else:
            yield field.name, str(value) if isinstance(value, Path) else value
