"""eval.py: scores, as a table, as JSON and as a report."""

import logging
from contextlib import closing
from dataclasses import replace
from itertools import compress, starmap
from typing import Any

import numpy as np
import torch

from ...scenes.labels.box_file import read_box_file
from ...scenes.loading import Loader
from ...scenes.scene import SceneSet
from ...utils.boxes import reframed
from ...utils.class_names import class_numbers
from ...utils.errors import InputError
from ...utils.settings import flags_of, updated
from .. import processes
from ..checkpoints import Card, read_checkpoint, restore
from ..datasets import SOURCES, open_scenes
from ..devices import default_workers, describe, reuse_memory, uses_bfloat16
from ..inference import PUBLISHED, Predictor
from .folder import EvaluationFolder
from .options import EvalOptions, usual_steps
from .report import report_page
from .scoring import (
    SceneDetections,
    SceneViews,
    Scores,
    Truth,
    detect_in_set,
    detect_in_workers,
    judge,
)
from .table import table_lines

log = logging.getLogger(__name__)

SCENES_PER_WORKER = 24
MOST_WORKERS = 8  # each holds its own scans in memory


def evaluate(options: EvalOptions) -> dict[str, Any]:
    """Returns what it writes to metrics.json."""
    device = options.hardware.activate()
    reuse_memory()
    with processes.joined(device), closing(EvaluationFolder(options.dump_dir)) as folder:
        if options.predictions is None:
            scenes, runs, facts = _score_checkpoint(options, folder, device)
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
            for line in table_lines(metrics):
                log.info("%s", line)
            log.info("Protocol: %(name)s (%(steps)s)", metrics["protocol"])
            folder.write(metrics, report_page(options, scenes, runs[0], metrics))
            log.info("Wrote metrics.json and report.html to %s", options.dump_dir)
    return metrics


def _score_checkpoint(
    options: EvalOptions, folder: EvaluationFolder, device: torch.device
) -> tuple[SceneSet, list[Scores], dict[str, Any]]:
    checkpoint = read_checkpoint(options.checkpoint_path)
    card = _for_scoring(checkpoint.card, options)
    source, name = SOURCES[options.dataset or card.dataset], card.name(options.imports)
    card = card if source.name == card.dataset else card.for_any_scan()
    trained_on, data = card.label_version if card.dataset == source.name else None, options.data
    if "use_sunrgbd_v2" in source.options and (trained_on or "").startswith("v2"):
        data = replace(data, use_sunrgbd_v2=True)
    scenes = open_scenes(source, data, options.split, options.val_scenes)
    network = restore(checkpoint._replace(card=card), options.imports).to(device)
    predictor = Predictor(network, card, uses_bfloat16(options.precision, device))
    log.info("Scoring %s on %s; %s", name, source.name, describe(device, predictor.bfloat16))
    # The authors' export, which `v1` names, is not known to drop any of the full v1 labels.
    versions = {str(v).replace("v1-full", "v1") for v in (trained_on, scenes.label_version)}
    if trained_on and len(versions) > 1:
        log.warning(
            "The weights are for %s labels and the data has %s, so the scores do not compare with "
            "those on %s.", trained_on, scenes.label_version, trained_on,
        )  # fmt: skip

    runs: list[Scores] = []
    views, steps = SceneViews(scenes, card), options.protocol.steps(source, network)
    whole = SceneDetections(views, predictor, steps, options.hardware.backend)
    workers = _default_workers(device, len(scenes)) if options.workers is None else options.workers
    in_workers, batch_size = device.type == "cpu" and workers > 1, options.batch_size
    with closing(Loader([whole if in_workers else views], workers, device)) as loader:
        for seed in range(options.seed, options.seed + options.repeats):
            if in_workers:
                detected = detect_in_workers(whole, loader, seed=seed, batch_size=batch_size)
            else:
                detected = detect_in_set(
                    predictor, views, loader, steps, seed=seed, batch_size=batch_size
                )
            if options.save_predictions and not runs:
                detected = folder.saving(detected, scenes)
            runs.append(Scores(scenes.classes, list(starmap(judge, detected))))
    sampling = card.model.get("cluster_sampling")
    published = source.published_protocol and steps == PUBLISHED and sampling in (None, "seed_fps")
    standard = steps == usual_steps(source, network) and steps != PUBLISHED
    if network.independent_classes:
        published = standard and card.inputs.as_stored
    return scenes, runs, {
        "name": "published" if published else "standard" if standard else "own",
        "steps": f"{sampling}, {steps}" if sampling else str(steps),
        "model": name,
        "dataset": source.name,
        "split": options.split,
        "trained_label_version": card.label_version,
        "num_point": card.inputs.num_point,
        "seed": options.seed,
        "repeats": options.repeats,
    }  # fmt: skip


def _default_workers(device: torch.device, scenes: int) -> int:
    """On a CPU, one in place of each of PyTorch's threads, if there are scenes to repay them."""
    if device.type != "cpu":
        return default_workers(device)
    workers = min(torch.get_num_threads(), scenes // SCENES_PER_WORKER, MOST_WORKERS)
    return workers if workers > 1 else 0


def _for_scoring(card: Card, options: EvalOptions) -> Card:
    detector = card.detector(options.imports)
    detector = replace(detector, config=detector.config.for_scoring())
    flags = {
        flag: getattr(options, flag) for flag in ("num_target", "cluster_sampling", "num_point")
    }
    given = {flag: value for flag, value in flags.items() if value is not None}
    for flag in given.keys() - {*card.model, *flags_of(card.inputs)}:
        raise InputError(f"--{flag} is no setting of {detector.name}. Leave it out.")
    return replace(
        card, model=flags_of(updated(detector, given)), inputs=updated(card.inputs, given)
    )


def _score_files(options: EvalOptions) -> tuple[SceneSet, list[Scores], dict[str, Any]]:
    folder, dataset = options.predictions, options.dataset
    assert folder is not None and dataset is not None
    scenes = open_scenes(SOURCES[dataset], options.data, options.split, options.val_scenes)
    files = [folder / f"{name}.json" for name in scenes.names]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(
            f"{folder} lacks {len(missing)} of {len(files)} box files, such as {missing[0]}. "
            'A scene with no detections needs one too: {"boxes": []}.'
        )
    results, unknown = [], set()
    for number in processes.share(len(scenes)):
        given, scene = read_box_file(files[number]), scenes[number]
        scores = np.ones(len(given)) if given.scores is None else given.scores
        boxes = given.boxes
        if given.transform is not None:  # the demo levels a scan, and labels are not levelled
            boxes = reframed(boxes, given.transform, scene.transform)
        found = replace(given.moved_to(boxes), scores=scores)
        unknown |= set(compress(given.classes, class_numbers(given.classes, scenes.classes) < 0))
        results.append(judge(Truth.of(number, scene, scenes.classes), found))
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
