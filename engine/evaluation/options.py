"""The flags of eval.py."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from ...models.proposals import ClusterSampling
from ...scenes.scene import Split
from ...utils.errors import InputError, require_at_least, require_fractions
from ...utils.nms import Suppression
from ...utils.settings import flags_of
from ..datasets import DataOptions, DatasetName, Source
from ..devices import DeviceOptions, Precision
from ..inference import PUBLISHED, PostProcessing


def usual_steps(source: Source) -> PostProcessing:
    return PUBLISHED if source.published_protocol else PostProcessing()


@dataclass(frozen=True, kw_only=True)
class ProtocolFlags:
    """How proposals become detections. Give none of the first four for the usual protocol, which
    on scannet and sunrgbd is the published one. Give any, and only those given apply."""

    use_3d_nms: bool = False
    """NMS in 3D."""
    use_2d_nms: bool = False
    """NMS on axis-aligned footprints."""
    use_cls_nms: bool = False
    """Only boxes of one class suppress each other."""
    per_class_proposal: bool = False
    """Each box is a detection of every class, scored by objectness times probability."""
    use_old_type_nms: bool = False
    """Overlap is the covered share of the lower-scored box, not IoU."""
    nms_iou: float = 0.25
    """The overlap above which a box is suppressed."""
    conf_thresh: float = 0.05
    """The objectness above which a box is kept."""
    faster_eval: bool = False
    """Keep boxes that hold fewer than five points."""

    def __post_init__(self) -> None:
        require_fractions(self, "nms_iou", "conf_thresh")

    def unused(self) -> dict[str, str]:
        return {"use_2d_nms": "beside --use_3d_nms"} if self.use_3d_nms else {}

    def steps(self, source: Source) -> PostProcessing:
        usual = usual_steps(source).suppression.shape
        spelt_out = (
            self.use_3d_nms or self.use_2d_nms or self.use_cls_nms or self.per_class_proposal
        )
        return PostProcessing(
            suppression=Suppression(
                shape="aabb_from_above" if spelt_out and not self.use_3d_nms else usual,
                measure="cover" if self.use_old_type_nms else "iou",
                threshold=self.nms_iou,
                across_classes=self.nms_iou if spelt_out and not self.use_cls_nms else None,
            ),
            conf_thresh=self.conf_thresh,
            drop_empty=not self.faster_eval,
            per_class=self.per_class_proposal or not spelt_out,
        )


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """Score a detector on a data set."""

    checkpoint_path: Path | None = None
    """Ours or the authors'. None: the bundled weights."""
    predictions: Path | None = None
    """Score this folder of box files instead, as they are: no NMS and no threshold."""
    dataset: DatasetName | None = None
    """None: the one that the checkpoint was trained on."""
    data: DataOptions = DataOptions()
    split: Split = "val"
    """The scenes to score."""
    val_scenes: int | None = None
    """Score only this many; on synthetic, simulate this many."""
    dump_dir: Path = Path("eval_results")
    """Where metrics.json and report.html go."""
    save_predictions: bool = False
    """Also write a box file for each scene, in dump_dir/predictions."""
    ap_iou_thresholds: tuple[float, ...] = (0.25, 0.5)
    """The IoU above which a detection is right."""
    repeats: int = 1
    """Average over this many samplings of the points, and give the spread."""
    seed: int = 0
    """Of the first sampling."""
    num_point: int | None = None
    """None: as in training."""
    num_target: int | None = None
    """None: as in training."""
    cluster_sampling: ClusterSampling | None = None
    """None: seed_fps under the paper recipe, as published; otherwise as in training."""
    protocol: ProtocolFlags = ProtocolFlags()
    batch_size: int = 8
    """It does not change the scores."""
    workers: int | None = None
    """Processes that load scenes. On a CPU, two or more also detect in them."""
    hardware: DeviceOptions = DeviceOptions()
    precision: Precision = "fp32"
    """auto is bf16 where the hardware has it."""
    imports: Annotated[tuple[str, ...], tyro.conf.arg(name="import")] = ()
    """Your own modules that the checkpoint may import."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "repeats", "batch_size", "val_scenes")
        require_at_least(0, self, "seed", "workers")
        if not self.ap_iou_thresholds or not all(0 <= t < 1 for t in self.ap_iou_thresholds):
            raise InputError("--ap_iou_thresholds takes fractions, such as 0.25,0.5.")
        if self.predictions and (self.checkpoint_path or not self.dataset):
            raise InputError("--predictions goes with --dataset, and without --checkpoint_path.")

    def unused(self) -> dict[str, str]:
        needs = {} if self.checkpoint_path else {"import": "without --checkpoint_path"}
        if self.predictions:
            flags = ["save_predictions", "repeats", "seed", "num_point", "num_target"]
            flags += ["cluster_sampling", "batch_size", "workers", "precision", "import"]
            flags += [*flags_of(self.protocol), *flags_of(self.hardware)]
            needs |= dict.fromkeys(flags, "beside --predictions, which are scored as they are")
        return needs
