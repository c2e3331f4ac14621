"""The training loop. Killed at any point, the same command carries on to the same weights."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from itertools import islice, starmap
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...scenes.batches import Batches
from ...scenes.loading import Loader
from ...utils.errors import InputError
from ...utils.settings import flags_of
from .. import processes
from ..checkpoints import Checkpoint, read_checkpoint
from ..config import TrainConfig
from ..datasets import SOURCES, check_labels
from ..devices import default_workers, describe, leaving_cores, reuse_memory
from ..evaluation.options import usual_steps
from ..evaluation.scoring import SceneViews, Scores, detect_in_set, judge
from ..fine_tuning import refining
from ..inference import Predictor
from .board import open_board
from .folder import WEIGHTS, RunFolder, newest_run
from .optimizers import batch_size, learning_rate, norm_momentum
from .progress import Progress, plan_epoch
from .resuming import (
    OtherRun,
    explain_finished,
    labels_checksum,
    refuse_changes,
    settings_of,
    with_stored_settings,
)
from .start import make_card, open_split, read_initial_weights, rehearsing, transfer
from .step import Step

log = logging.getLogger(__name__)

# Writing so many parameters takes a good part of an epoch of fewer scenes than this. Such a run is
# saved only with each validation, and by the clock.
LARGE_NETWORK, BRIEF_EPOCH = 10_000_000, 32


def train(config: TrainConfig) -> None:
    device = config.run.hardware.activate()
    reuse_memory()
    with processes.joined(device), ExitStack() as cleanup:
        stored = processes.gather(_stored_run(config) if processes.is_first() else None)[0]
        if stored is not None:
            config = with_stored_settings(config, stored)
        Run(config, stored, device, cleanup).finish()


def _stored_run(config: TrainConfig) -> Checkpoint | None:
    """The run that this command carries on, if there is one."""
    options = config.run
    stored = None if options.overwrite else newest_run(options.log_dir)
    if stored is None and options.checkpoint_path is not None:
        stored = read_checkpoint(options.checkpoint_path)
    if stored is not None and stored.training is None:
        raise InputError(
            "The checkpoint holds weights, but no votelab run to carry on. To start from them, "
            "give it as --init_from, with a new --log_dir."
        )
    return stored


class Run:
    def __init__(
        self,
        config: TrainConfig,
        stored: Checkpoint | None,
        device: torch.device,
        cleanup: ExitStack,
    ) -> None:
        self.train_set, self.val_set = open_split(config, "train"), open_split(config, "val")
        initial = None
        if stored is None and config.init_from:
            initial = read_initial_weights(config.init_from)
            config = refining(config, self.train_set, initial.card)
        self.config, self.device, options = config, device, config.run
        self.source, self.score = SOURCES[config.dataset], f"mAP@{options.ap_iou_thresh}"
        self.settings, self.progress = settings_of(config, self.train_set), Progress()
        self.epochs: int = self.settings["max_epoch"]
        self.schedule = replace(config.schedule, max_epoch=self.epochs)
        self._build_network(stored, initial)
        self._check()
        labels = labels_checksum(config, self.train_set) if processes.is_first() else None
        self.labels = processes.gather(labels)[0]
        self.step = Step(self.network, config)
        if stored is not None:
            self._resume(stored)
        self._start_loading(cleanup)

        hardware = describe(device, self.step.bfloat16)
        log.info("%d scenes, %d epochs; %s", len(self.train_set), self.epochs, hardware)
        self.folder, self.board = None, None
        if processes.is_first():
            self.folder = cleanup.enter_context(closing(RunFolder(options.log_dir)))
            self._take_over(self.folder)
            facts = {"hardware": hardware, "processes": processes.count(), "epochs": self.epochs}
            counted = {"train_scenes": self.settings["train_scenes"]}
            self.folder.describe(flags_of(config) | counted, **facts)
            self.board = open_board(options.log_dir, self.progress.epoch, cleanup)
        self.stop = cleanup.enter_context(_stop_requests())
        self.saved_at = time.monotonic()
        # The first save deletes the old run, so it waits until every scene has proved usable.
        self.replacing = processes.anyone(
            bool(options.overwrite and self.folder and self.folder.outdated)
        )

    def _build_network(self, stored: Checkpoint | None, initial: Checkpoint | None) -> None:
        config = self.config
        if stored is not None:  # its size priors stay, even if a label has been corrected since
            assert stored.training is not None
            refuse_changes(stored.training["settings"], self.settings, config.run.log_dir)
            self.card = stored.card
        else:
            self.card = make_card(config, self.train_set, initial.card if initial else None)
        torch.manual_seed(config.seed)
        self.network = self.card.build(config.run.imports).to(self.device)
        log.info(
            "Training %s, with %s parameters, on %s under the %s recipe",
            self.card.name(config.run.imports),
            f"{sum(parameter.numel() for parameter in self.network.parameters()):,}",
            config.dataset,
            config.recipe,
        )
        if initial is not None:
            transfer(initial, self.network, config)

    def _start_loading(self, cleanup: ExitStack) -> None:
        config, card = self.config, self.card
        if config.keep_classes:
            self.train_set = rehearsing(self.train_set, card)
        self.batches = Batches(
            scenes=self.train_set,
            inputs=card.inputs,
            augmentation=config.augmentation,
            scale=card.scale,
            seed=config.seed,
        )
        self.views = SceneViews(self.val_set, card)
        # The number of threads decides the rounding, so it must not follow --workers.
        usual = default_workers(self.device, config.run.loading_share)
        cleanup.enter_context(leaving_cores(usual))
        workers = usual if config.run.workers is None else config.run.workers
        loader = Loader([self.batches, self.views], workers, self.device)
        self.loader = cleanup.enter_context(closing(loader))

    def finish(self) -> None:
        unfinished = self.progress.epoch < self.epochs
        if self.replacing and not unfinished:
            self._save()
        if self.progress.history and not self.progress.step and not self.replacing:
            self._publish()  # the last run may have died before it could
        while self.progress.epoch < self.epochs:
            self._train_epoch()
            self._end_epoch()
        log.info(
            "%sThe weights are in %s",
            "Done. " if unfinished else "",
            self.config.run.log_dir / WEIGHTS,
        )

    def _train_epoch(self) -> None:
        config, schedule, progress = self.config, self.schedule, self.progress
        epoch = progress.epoch
        size, shares = batch_size(schedule, epoch), processes.count()
        plan = plan_epoch(len(self.train_set), size, shares, config.seed, epoch)
        passes = [min(schedule.accumulate, len(scenes) // shares) for scenes in plan]
        groups = [
            part.tolist()
            for scenes, count in islice(zip(plan, passes, strict=True), progress.step, None)
            for part in np.array_split(scenes[processes.rank() :: shares], count)
        ]
        batches = self.loader.map(self.batches, [(epoch, group) for group in groups])
        momentum = norm_momentum(schedule, epoch)
        self.step.start_epoch(momentum)

        # Terms are read a step late, so that the device always has work queued.
        unread: list[tuple[dict[str, Tensor], np.ndarray]] = []
        title, clock = f"epoch {epoch + 1}/{self.epochs}", time.monotonic()
        with processes.progress_bar(title, len(self.train_set), progress.scenes) as bar:
            for number in range(progress.step, len(plan)):
                parts = [batch.to(self.device) for batch in islice(batches, passes[number])]
                # For a researcher's own part, which may use dropout.
                torch.manual_seed(hash((config.seed, epoch, number, processes.rank())))
                if config.init_from is None:
                    # A plain mean at first, or a short run would keep the statistics' placeholders.
                    self.step.set_momentum(max(momentum, 1 / (epoch * len(plan) + number + 1)))
                rate = learning_rate(schedule, epoch + (number + 0.5) / len(plan))
                unread.append((self.step(parts, rate), plan[number]))

                stopping = processes.anyone(self.stop.is_set())
                if stopping and self.replacing:  # perhaps because --overwrite was a mistake
                    log.info("Stopped. The run that --overwrite would replace is still there.")
                    raise KeyboardInterrupt
                due = time.monotonic() - self.saved_at > config.run.save_every
                saving = stopping or (due and not self.replacing)
                while len(unread) > (0 if saving or number == len(plan) - 1 else 1):
                    terms, scenes = unread.pop(0)
                    numbers = torch.stack(list(terms.values())).tolist()
                    values = dict(zip(terms, numbers, strict=True))
                    progress.add(values, [self.train_set.names[scene] for scene in scenes])
                    bar.set_postfix(loss=f"{values['loss']:.3f}", refresh=False)
                    bar.update(len(scenes))
                before, clock = clock, time.monotonic()
                progress.seconds += clock - before
                if saving:
                    self._save()
                if stopping:
                    but = ", without --overwrite," if config.run.overwrite else ""
                    log.info("Stopped and saved. The same command%s carries on.", but)
                    raise KeyboardInterrupt

    def _end_epoch(self) -> None:
        progress, done = self.progress, self.progress.epoch + 1
        progress.require_a_good_step()
        self.step.share_statistics()
        validated = done in (1, self.epochs) or done % self.config.run.eval_every == 0
        scores = self._validate() if validated else {}
        rate = learning_rate(self.schedule, done - 0.5)
        line = progress.finish_epoch({"learning_rate": rate} | scores)
        if self.board is not None:
            self.board.add_epoch(line)
        is_large = sum(map(torch.numel, self.network.parameters())) > LARGE_NETWORK
        if validated or not is_large or line["scenes"] >= BRIEF_EPOCH:
            self._save()
            self._publish()

        figures = "".join(f", {name} {value:.3f}" for name, value in scores.items())
        pace = f"rate {rate:.2g}, {line['scenes'] / line['seconds']:.1f} scenes/s"
        log.info("epoch %d/%d: loss %.3f, %s%s", done, self.epochs, line["loss"], pace, figures)
        if progress.just_found_nothing():
            log.warning(
                "No proposal has come near an object. The labels are probably in another "
                "frame or unit than their points, or the scenes have none."
            )

    def _validate(self) -> dict[str, float]:
        threshold, steps = self.config.run.ap_iou_thresh, usual_steps(self.source, self.network)
        size = max(1, self.schedule.batch_size // processes.count() // self.schedule.accumulate)
        predictor = Predictor(self.network, self.card)
        detected = detect_in_set(predictor, self.views, self.loader, steps, batch_size=size)
        scores = Scores(self.val_set.classes, list(starmap(judge, detected)))
        if self.board is not None:
            self.board.add_validation(self.progress.epoch, scores, self.val_set, threshold)
        return {
            f"{key}@{t}": scores.summary(t)[key] for t in (threshold, 0.5) for key in ("mAP", "AR")
        }

    def _check(self) -> None:
        if self.config.run.capture and (processes.count() > 1 or self.device.type != "cuda"):
            raise InputError("--capture needs one process on a CUDA device. Leave it out.")
        if len(self.train_set) < processes.count():
            raise InputError(
                f"Each of {processes.count()} processes needs a training scene, and the data has "
                f"{len(self.train_set)}. Start fewer processes."
            )
        if (least := batch_size(self.schedule, 0)) < processes.count():
            raise InputError(
                f"A batch of {least} cannot be shared by {processes.count()} processes. "
                "--batch_size counts the scenes of all of them; raise it."
            )
        if self.source.user_labels and processes.is_first():
            check_labels(self.train_set, self.val_set)

    def _take_over(self, folder: RunFolder) -> None:
        config, options = self.config, self.config.run
        if options.overwrite:
            for source in filter(None, (config.init_from, options.checkpoint_path)):
                if folder.holds(Path(str(source))):
                    raise InputError(f"--overwrite would delete {source}. Give another --log_dir.")
            folder.start_again()
            return
        # The folder was read before it was claimed, and a run that was ending may have saved since.
        last = folder.last_checkpoint()
        if last and last.training and last.training["progress"] != asdict(self.progress):
            raise InputError(f"Another run has just written to {folder.path}. Run this again.")

    def _resume(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.training is not None
        self.progress = Progress(**checkpoint.training["progress"])
        if self.progress.epoch + bool(self.progress.step) > self.epochs:
            raise OtherRun(
                f"The run in {self.config.run.log_dir} is past --max_epoch {self.epochs}",
                "Raise it, or give another --log_dir.",
            )
        self.network.load_state_dict(checkpoint.weights)
        for optimizer, state in zip(
            self.step.optimizers, checkpoint.training["optimizers"], strict=True
        ):
            optimizer.load_state_dict(state)
        epoch, trained_on = self.progress.epoch, checkpoint.training.get("labels")
        log.info("Resuming after %d epochs and %d steps", epoch, self.progress.step)
        if epoch == self.epochs:
            explain_finished(epoch, trained_on, self.labels, self.config.run.log_dir)

    def _checkpoint(self) -> Checkpoint:
        training = {
            "settings": self.settings,
            "given": list(self.config.run.given),
            "labels": self.labels,
            "progress": asdict(self.progress),
            "optimizers": [optimizer.state_dict() for optimizer in self.step.optimizers],
        }
        return Checkpoint(self.card, self.network.state_dict(), training)

    def _save(self) -> None:
        if self.folder is not None and not self.progress.only_skipped:
            self.folder.save(self._checkpoint())
        self.saved_at, self.replacing = time.monotonic(), False

    def _publish(self) -> None:
        if self.folder is not None:
            best = self.progress.is_best(self.score)
            self.folder.publish(self._checkpoint(), self.progress.history, best)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only ask to stop, so that the step can end. A second Ctrl-C insists."""
    stop = threading.Event()

    def request(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT and processes.count() == 1:
            raise KeyboardInterrupt
        stop.set()

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
