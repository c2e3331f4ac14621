"""The flags of eval.py."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import tyro

from ...models import DetectionModel
from ...models.proposals import ClusterSampling
from ...scenes.scene import Split
from ...utils.errors import InputError, require_at_least, require_fractions
from ...utils.settings import flags_of
from ..datasets import DataOptions, DatasetName, Source
from ..devices import DeviceOptions, Precision
from ..inference import PUBLISHED, PostProcessing
from ..inference.postprocessing import BY_CLASS


def usual_steps(source: Source, model: DetectionModel | None = None) -> PostProcessing:
    if model is not None and model.independent_classes:
        return BY_CLASS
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
    nms_iou: float | None = None
    """The overlap above which a box is suppressed. None: 0.25, or 0.5 for TR3D."""
    conf_thresh: float | None = None
    """The objectness above which a box is kept. None: 0.05, or 0.01 for TR3D's scores."""
    faster_eval: bool = False
    """Keep boxes that hold fewer than five points."""

    def __post_init__(self) -> None:
        given = (flag for flag in ("nms_iou", "conf_thresh") if getattr(self, flag) is not None)
        require_fractions(self, *given)

    def unused(self) -> dict[str, str]:
        return {"use_2d_nms": "beside --use_3d_nms"} if self.use_3d_nms else {}

    def steps(self, source: Source, model: DetectionModel | None = None) -> PostProcessing:
        usual = usual_steps(source, model)
        threshold = usual.suppression.threshold if self.nms_iou is None else self.nms_iou
        rule = replace(
            usual.suppression,
            measure="cover" if self.use_old_type_nms else "iou",
            threshold=threshold,
        )
        steps = replace(
            usual,
            suppression=rule,
            conf_thresh=usual.conf_thresh if self.conf_thresh is None else self.conf_thresh,
            drop_empty=usual.drop_empty and not self.faster_eval,
        )
        if not (self.use_3d_nms or self.use_2d_nms or self.use_cls_nms or self.per_class_proposal):
            return steps
        in_3d = usual_steps(source).suppression.shape
        rule = replace(
            rule,
            shape=in_3d if self.use_3d_nms else "aabb_from_above",
            across_classes=None if self.use_cls_nms else threshold,
        )
        return replace(
            steps, suppression=rule, per_class=self.per_class_proposal, independent_classes=False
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
