"""What fine-tuning the bundled weights gains and keeps. A section that misses exits non-zero."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, islice, starmap
from pathlib import Path

import numpy as np
import torch
from harness import evaluate, header, row, run_sections, samples, train

from votelab import synthetic
from votelab.engine.checkpoints import Card, read_checkpoint, restore
from votelab.engine.datasets import SOURCES, DataOptions, open_scenes
from votelab.engine.evaluation.scoring import SceneViews, Scores, detect_in_set, judge
from votelab.engine.inference import PostProcessing, Predictor
from votelab.engine.training import parse_flags
from votelab.engine.training.start import make_card, transfer
from votelab.models import DetectionModel
from votelab.scenes.labels.box_file import write_box_file
from votelab.scenes.loading import Loader
from votelab.scenes.scene import Scene, SceneSet
from votelab.synthetic.annotation import annotate
from votelab.synthetic.catalogue.clutter import person
from votelab.synthetic.dice import Dice
from votelab.synthetic.furnished import pack
from votelab.synthetic.item import Item
from votelab.synthetic.layouts import furnished_room
from votelab.synthetic.scanner import scan

THRESHOLDS = 0.25, 0.5
COLUMNS = "mAP@0.25", "mAP@0.5"
ADDITIONS = "", "--keep_classes", "--use_color", "--relation arm3d", "--attention cbam"


def start(_: Path) -> None:
    """Before the first step, every way to start scores within 0.01 of the bundled weights."""
    header("Scenes", "Flags", *COLUMNS)
    simulated, initial = synthetic.open_split("val", 50), read_checkpoint(None)
    sets = {"50 simulated": replace(simulated, read=lambda name: _coloured(simulated.read(name)))}
    if samples():
        sets["170 real"] = open_scenes(SOURCES["custom"], DataOptions(data_dir=_frames()), "val")
    gaps = []
    for title, scenes in sets.items():
        row(
            title,
            "the bundled weights",
            *(before := _score(restore(initial), initial.card, scenes)),
        )
        for flags in ADDITIONS:
            config = parse_flags(f"--init_from bundled {flags}".split())
            card = make_card(config, scenes, initial.card)
            transfer(initial, network := card.build(), config)
            row(title, flags or "none", *(after := _score(network, card, scenes)))
            gaps.append(abs(after - before).max())
    _require(max(gaps) <= 0.01, "A start is over 0.01 from the bundled weights.")


def real_frames(folder: Path) -> None:
    """Tune on half of the frames, and score on the others. Neighbours often show one room."""
    header(
        "Tuned on", "Seconds", *(f"{when}: {c}" for when in ("Before", "After") for c in COLUMNS)
    )
    labels = sorted((_frames() / "val").glob("*.json"))
    first, second = labels[: len(labels) // 2], labels[len(labels) // 2 :]
    gains = []
    for name, halves in ("first half", (first, second)), ("second half", (second, first)):
        for split, half in zip(("train", "val"), halves, strict=True):
            (folder / name / split).mkdir(parents=True)
            for file in (file for label in half for file in label.parent.glob(f"{label.stem}.*")):
                shutil.copyfile(file, folder / name / split / file.name)
        weights, seconds = _tune(folder / name)
        before, after = _evaluate(folder, folder / name), _evaluate(folder, folder / name, weights)
        row(name, seconds, *before, *after)
        gains.append((after - before).min())
    _require(min(gains) >= 0, "Fine-tuning lowered a score.")


def new_class(folder: Path) -> None:
    """People, whom the weights have learnt to ignore, from two rooms with no other labels."""
    two = islice(filter(None, (_with_people(seed, 2) for seed in count(1, 2))), 2)
    others = islice(filter(None, (_with_people(seed, 1) for seed in count(100_001, 2))), 40)
    _write(folder / "two", two, ("person",))
    _write(folder / "others", others, ("person",))
    weights, seconds = _tune(folder / "two", "--keep_classes")

    header("Scored on", *COLUMNS)
    row("people, the two rooms", *(learnt := _evaluate(folder, folder / "two", weights)))
    row("people, 40 other rooms", *_evaluate(folder, folder / "others", weights))
    row("real frames, before", *(before := _evaluate(folder, _frames())))
    row("real frames, after", *(after := _evaluate(folder, _frames(), weights)))
    print(f"Training took {seconds:.0f} s.")
    _require(learnt[0] > 0.8, "The new class is below 0.8 AP.")
    _require((before - after).max() < 0.03, "The old classes lost 0.03 or more.")


def other_name(folder: Path) -> None:
    """Chairs labelled `seat`, beside the other classes, must unlearn the name that they had."""
    classes = tuple("seat" if name == "chair" else name for name in synthetic.CLASSES)
    rooms, data = synthetic.open_split("val"), folder / "data"
    _write(data, (rooms[number] for number in range(8)), classes, ["train"])
    _write(data, (rooms[number] for number in range(8, 58)), classes, ["val"])
    _write(folder / "named", (rooms[number] for number in range(8, 58)), synthetic.CLASSES, ["val"])
    weights, _ = _tune(data)

    header("Weights", "Class", "Its AP@0.25", "mAP@0.25")
    scores = []
    for title, name, flags in (
        ("bundled", "chair", [folder / "named"]),
        ("tuned on 8 rooms", "seat", [data, "--checkpoint_path", weights]),
    ):
        result = evaluate(folder / "scores", "--dataset", "custom", "--data_dir", *flags)["0.25"]
        scores.append(result["classes"][name]["AP"])
        row(title, name, scores[-1], result["mAP"])
    _require(scores[1] > scores[0] - 0.05, "Seats score over 0.05 below chairs.")


def _require(is_met: bool, miss: str) -> None:
    if not is_met:
        sys.exit(miss)


def _frames() -> Path:
    return (samples() or sys.exit("Set VOTELAB_SAMPLES to the folder of real scans.")) / "frames"


def _tune(data: Path, *flags: object) -> tuple[Path, float]:
    """With the defaults, but for validation, which changes no weight."""
    own = ["--dataset", "custom", "--data_dir", data, "--init_from", "bundled"]
    _, finished = train(data / "log", *own, "--eval_every", 10_000, *flags)
    return data / "log/model.safetensors", finished.seconds


def _evaluate(folder: Path, data: Path, weights: Path | None = None) -> np.ndarray:
    flags = ["--dataset", "custom", "--data_dir", data, "--repeats", 3]
    scores = evaluate(folder / "scores", *flags, *["--checkpoint_path", weights] * bool(weights))
    return np.array([scores[str(threshold)]["mAP"] for threshold in THRESHOLDS])


def _score(network: DetectionModel, card: Card, scenes: SceneSet) -> np.ndarray:
    job = SceneViews(scenes, card)
    loader = Loader([job], 0, torch.device("cpu"))
    found = detect_in_set(Predictor(network, card), job, loader, PostProcessing())
    scores = Scores(scenes.classes, list(starmap(judge, found)))
    return np.array([scores.summary(threshold)["mAP"] for threshold in THRESHOLDS])


def _coloured(scene: Scene) -> Scene:
    return replace(scene, colors=np.random.default_rng(0).random(scene.xyz.shape, np.float32))


def _with_people(seed: int, least: int) -> Scene | None:
    """A simulated room in which only people get boxes, if it shows so many of them."""
    room = furnished_room(rng := Dice(seed))
    if sum(map(_is_person, room.items)) < least:
        return None
    targets = pack(room, room.items).targets  # the camera is still aimed at the furniture
    for item in room.items:
        item.label = synthetic.CLASSES[0] if _is_person(item) else None
    packed = pack(room, room.items)._replace(targets=targets)
    scene = annotate(f"room{seed}", packed, scan(rng, packed))
    return scene if len(scene.boxes) >= least and np.ptp(scene.xyz, axis=0).max() < 8 else None


def _is_person(item: Item) -> bool:
    """Things without a class have no name either, but all people have one footprint."""
    someone = person(Dice(0))
    return (item.w, item.d) == (someone.w, someone.d)


def _write(
    folder: Path,
    scenes: Iterable[Scene],
    classes: tuple[str, ...],
    splits: Iterable[str] = ("train", "val"),
) -> None:
    for scene in scenes:
        for split in splits:
            (folder / split).mkdir(parents=True, exist_ok=True)
            np.save(folder / split / f"{scene.name}.npy", scene.xyz)
            truth = scene.truth(classes)
            write_box_file(folder / split / f"{scene.name}.json", truth)


if __name__ == "__main__":
    run_sections([start, real_frames, new_class, other_name])
