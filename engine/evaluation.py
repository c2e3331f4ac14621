"""eval.py: scores, as a table, as JSON and as a report."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import tyro

from ..models.config import ClusterSampling
from ..scenes.labels.box_file import read_box_file
from ..scenes.scene import SceneSet, Split
from ..utils.boxes import reframed
from ..utils.errors import InputError, require_at_least, require_fractions
from ..utils.metrics import Objects
from ..utils.nms import Suppression
from . import processes
from .checkpoints import Checkpoint, read_checkpoint, restore
from .datasets import DatasetName, open_dataset
from .devices import Precision, default_workers, describe, pick_device, uses_bfloat16
from .evaluation_folder import EvaluationFolder
from .protocol import PUBLISHED, Protocol
from .report import report_page, table_rows
from .scoring import Detected, Scores, class_numbers, detect_in_set, judge

log = logging.getLogger(__name__)

PUBLIC_SETS = ("scannet", "sunrgbd")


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

    def protocol(self, dataset: str) -> Protocol:
        usual = default_protocol(dataset).suppression.shape
        spelt_out = (
            self.use_3d_nms or self.use_2d_nms or self.use_cls_nms or self.per_class_proposal
        )
        return Protocol(
            suppression=Suppression(
                shape="hull_from_above" if spelt_out and not self.use_3d_nms else usual,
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
    data_dir: Path | None = None
    """The prepared data, or a folder of your own labelled scans."""
    split: Split = "val"
    """The scenes to score."""
    val_scenes: int | None = None
    """Score only this many; on synthetic, simulate this many."""
    use_sunrgbd_v2: bool = False
    """SUN RGB-D's corrected labels. The default, if the checkpoint was trained on them."""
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
    """Processes that load scenes."""
    device: str = "auto"
    """cpu, cuda, cuda:1, mps, or auto."""
    gpu: int | None = None
    """Short for --device cuda:N."""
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


def default_protocol(dataset: str) -> Protocol:
    return PUBLISHED if dataset in PUBLIC_SETS else Protocol()


def evaluate(options: EvalOptions) -> dict[str, Any]:
    """Returns what it writes to metrics.json."""
    with (
        processes.joined(pick_device(options.device, options.gpu)),
        closing(EvaluationFolder(options.dump_dir)) as folder,
    ):
        if options.predictions is None:
            scenes, runs, facts = _score_checkpoint(options, folder)
        else:
            scenes, runs, facts = _score_files(options)
        if not runs[0].curves(options.ap_iou_thresholds[0]):
            raise InputError(
                f"The {options.split} scenes have no labelled object to score against."
            )
        metrics = {
            str(t): _averaged([run.summary(t) for run in runs]) for t in options.ap_iou_thresholds
        }
        metrics["protocol"] = facts | {"scenes": len(scenes), "label_version": scenes.label_version}
        if processes.is_first():
            _print_table(metrics)
            folder.write(metrics, report_page(scenes, runs[0], metrics))
            log.info("Wrote metrics.json and report.html to %s", options.dump_dir)
    return metrics


def _score_checkpoint(
    options: EvalOptions, folder: EvaluationFolder
) -> tuple[SceneSet, list[Scores], dict[str, Any]]:
    checkpoint = _with_overrides(read_checkpoint(options.checkpoint_path), options)
    card, device = checkpoint.card, pick_device(options.device, options.gpu)
    dataset = options.dataset or cast(DatasetName, card.dataset)
    trained_on = card.label_version if card.dataset == dataset else None
    v2 = options.use_sunrgbd_v2 or (trained_on or "").startswith("v2")
    scenes = _open(options, dataset, v2)
    network = restore(checkpoint, options.imports).to(device)
    protocol = options.protocol.protocol(dataset)
    bfloat16 = uses_bfloat16(options.precision, device)
    log.info("Scoring %s on %s; %s", card.name, dataset, describe(device, bfloat16))
    # The authors' export, which `v1` names, is not known to drop any of the full v1 labels.
    versions = {str(v).replace("v1-full", "v1") for v in (trained_on, scenes.label_version)}
    if trained_on and len(versions) > 1:
        log.warning(
            "The weights are for %s labels and the data has %s, so the scores do not compare with "
            "those on %s.", trained_on, scenes.label_version, trained_on,
        )  # fmt: skip

    runs: list[Scores] = []
    for seed in range(options.seed, options.seed + options.repeats):
        detected = detect_in_set(
            network,
            card,
            scenes,
            protocol,
            seed=seed,
            batch_size=options.batch_size,
            workers=default_workers(device) if options.workers is None else options.workers,
            bfloat16=bfloat16,
        )
        if options.save_predictions and not runs:
            detected = folder.saving(detected, scenes)
        runs.append(Scores(scenes.classes, list(map(judge, detected))))
    as_published = protocol == PUBLISHED and card.model.cluster_sampling == "seed_fps"
    published = dataset in PUBLIC_SETS and as_published
    return scenes, runs, {
        "name": "published" if published else "standard" if protocol == Protocol() else "own",
        "steps": f"{card.model.cluster_sampling}, {protocol}",
        "model": card.name,
        "dataset": dataset,
        "split": options.split,
        "trained_label_version": card.label_version,
        "num_point": card.inputs.num_point,
        "seed": options.seed,
        "repeats": options.repeats,
    }  # fmt: skip


def _open(options: EvalOptions, dataset: DatasetName, v2: bool) -> SceneSet:
    return open_dataset(
        dataset, options.data_dir, options.split, sunrgbd_v2=v2, count=options.val_scenes
    )


def _with_overrides(checkpoint: Checkpoint, options: EvalOptions) -> Checkpoint:
    card = checkpoint.card
    trained = card.model.cluster_sampling
    usual = "seed_fps" if (card.recipe, trained) == ("paper", "vote_fps") else trained
    model = replace(
        card.model,
        cluster_sampling=options.cluster_sampling or usual,
        num_target=options.num_target or card.model.num_target,
    )
    inputs = replace(card.inputs, num_point=options.num_point or card.inputs.num_point)
    return checkpoint._replace(card=replace(card, model=model, inputs=inputs))


def _score_files(options: EvalOptions) -> tuple[SceneSet, list[Scores], dict[str, Any]]:
    folder, dataset = options.predictions, options.dataset
    assert folder is not None and dataset is not None
    scenes = _open(options, dataset, options.use_sunrgbd_v2)
    files = [folder / f"{name}.json" for name in scenes.names]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(
            f"{folder} lacks {len(missing)} of {len(files)} box files, such as {missing[0]}. "
            'A scene with no detections needs one too: {"boxes": []}.'
        )
    results, unknown = [], set()
    for number in range(processes.rank(), len(scenes), processes.count()):
        given, scene = read_box_file(files[number]), scenes[number]
        scores = np.ones(len(given)) if given.scores is None else given.scores
        boxes = given.boxes
        if given.transform is not None:  # the demo levels a scan, and labels are not levelled
            boxes = reframed(boxes, given.transform, scene.transform)
        found = Objects(boxes, class_numbers(given.labels, scenes.classes), scores)
        unknown |= {
            name for name, label in zip(given.labels, found.labels, strict=True) if label < 0
        }
        truth = Objects(scene.boxes, scene.labels)
        results.append(judge(Detected(number, found.take(found.labels >= 0), truth)))
    if unknown:
        log.warning("Not classes of the data set, so not scored: %s", ", ".join(sorted(unknown)))
    facts = {"name": "as given", "steps": "no NMS, no threshold", "model": str(folder)}
    return (
        scenes,
        [Scores(scenes.classes, results)],
        facts | {"dataset": dataset, "split": options.split},
    )


def _averaged(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of several samplings' summaries, with the standard deviations of mAP and AR."""

    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: mean([value[key] for value in values]) for key in values[0]}
        return values[0] if isinstance(values[0], int) else float(np.mean(values))

    averaged = mean(summaries)
    for key in ("mAP", "AR") if len(summaries) > 1 else ():
        averaged[f"{key}_std"] = float(np.std([summary[key] for summary in summaries], ddof=1))
    return averaged


def _print_table(metrics: dict[str, Any]) -> None:
    rows = table_rows(metrics)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        log.info("%s  %s", name.ljust(widths[0]), "  ".join(aligned))
    log.info("Protocol: %(name)s (%(steps)s)", metrics["protocol"])
