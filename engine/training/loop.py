"""The training loop. Killed at any point, the same command carries on to the same weights."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ...scenes.batches import Batches
from ...utils.errors import InputError
from .. import processes
from ..checkpoints import Checkpoint, read_checkpoint
from ..config import TrainConfig, flags_of
from ..datasets import check_labels
from ..devices import default_workers, describe, pick_device, reuse_memory
from ..evaluation import default_protocol
from ..recipes import suitable_epochs
from ..scoring import Scores, detect_in_set, judge, progress_bar
from .board import open_board
from .folder import WEIGHTS, RunFolder
from .optimizers import batch_size, learning_rate, norm_momentum
from .progress import (
    OtherRun,
    Progress,
    explain_finished,
    labels_checksum,
    plan_epoch,
    refuse_changes,
    settings_of,
)
from .start import make_card, open_split, read_initial_weights, transfer
from .step import Step

log = logging.getLogger(__name__)


def train(config: TrainConfig) -> None:
    device = pick_device(config.running.device, config.running.gpu)
    reuse_memory()
    with processes.joined(device), ExitStack() as cleanup:
        Run(config, device, cleanup).finish()


class Run:
    def __init__(self, config: TrainConfig, device: torch.device, cleanup: ExitStack) -> None:
        self.train_set, self.val_set = open_split(config, "train"), open_split(config, "val")
        self.epochs = config.schedule.max_epoch or suitable_epochs(config, len(self.train_set))
        self.schedule = replace(config.schedule, max_epoch=self.epochs)
        self.config, self.device, running = config, device, config.running
        self.workers = default_workers(device) if running.workers is None else running.workers
        self.settings = settings_of(config, self.train_set)
        self.score = f"mAP@{running.ap_iou_thresh}"
        self.card, self.progress = make_card(config, self.train_set), Progress()

        torch.manual_seed(config.seed)
        self.network = self.card.build().to(device)
        log.info("Training %s, %s recipe, on %s", self.card.name, config.recipe, config.dataset)
        self._check()
        self.labels = labels_checksum(config, self.train_set) if processes.is_first() else None
        self.folder, self.board, resumed = None, None, None
        if processes.is_first():
            self.folder = cleanup.enter_context(closing(RunFolder(running.log_dir)))
            resumed = self._find_checkpoint(self.folder)
        resumed, self.labels = processes.gather((resumed, self.labels))[0]
        if resumed is not None:  # size priors stay, even if a label has been corrected since
            self.card, self.network = resumed.card, resumed.card.build().to(device)
        elif config.init_from is not None:
            transfer(read_initial_weights(config.init_from), self.network, self.card)
        self.step = Step(self.network, config)
        if resumed is not None:
            self._resume(resumed)

        hardware = describe(device, self.step.bfloat16)
        log.info("%d scenes, %d epochs; %s", len(self.train_set), self.epochs, hardware)
        if self.folder is not None:
            facts = {"hardware": hardware, "processes": processes.count(), "epochs": self.epochs}
            self.folder.describe(dict(flags_of(config)), **facts)
            self.board = open_board(running.log_dir, self.progress.epoch, cleanup)
        self.stop = cleanup.enter_context(_stop_requests())
        self.saved_at = time.monotonic()
        # The first save deletes the old run, so it waits until every scene has proved usable.
        self.replacing = running.overwrite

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
            self.config.running.log_dir / WEIGHTS,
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
        batches = Batches(
            scenes=self.train_set,
            inputs=self.card.inputs,
            scale=self.card.scale,
            seed=config.seed,
            epoch=epoch,
            augmentation=config.augmentation,
        ).load(groups, self.workers, self.device)
        self.step.start_epoch(norm_momentum(schedule, epoch))

        # Terms are read a step late, so that the device always has work queued.
        unread: list[tuple[dict[str, Tensor], np.ndarray]] = []
        title, clock = f"epoch {epoch + 1}/{self.epochs}", time.monotonic()
        with progress_bar(title, len(self.train_set), progress.scenes) as bar:
            for number in range(progress.step, len(plan)):
                parts = [batch for batch, _ in islice(batches, passes[number])]
                # For a researcher's own part, which may use dropout.
                torch.manual_seed(hash((config.seed, epoch, number, processes.rank())))
                rate = learning_rate(schedule, epoch + (number + 0.5) / len(plan))
                unread.append((self.step(parts, rate), plan[number]))

                stopping = processes.anyone(self.stop.is_set())
                due = time.monotonic() - self.saved_at > config.running.save_every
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
                    but = ", without --overwrite," if config.running.overwrite else ""
                    log.info("Stopped and saved. The same command%s carries on.", but)
                    raise KeyboardInterrupt

    def _end_epoch(self) -> None:
        progress, done = self.progress, self.progress.epoch + 1
        progress.require_a_good_step()
        self.step.share_statistics()
        validated = done in (1, self.epochs) or done % self.config.running.eval_every == 0
        scores = self._validate() if validated else {}
        line = progress.finish_epoch(scores)
        if self.board is not None:
            self.board.add_epoch(line)
        self._save()
        self._publish()

        figures = "".join(f", {name} {value:.3f}" for name, value in scores.items())
        loss, speed = line["loss"], line["scenes"] / line["seconds"]
        log.info("epoch %d/%d: loss %.3f, %.1f scenes/s%s", done, self.epochs, loss, speed, figures)
        if line.get("positive_share") == 0:
            log.warning(
                "No proposal came near an object in this epoch. The labels are probably in another "
                "frame or unit than their points, or the scenes have none."
            )

    def _validate(self) -> dict[str, float]:
        protocol = default_protocol(self.config.dataset)
        threshold = self.config.running.ap_iou_thresh
        size = max(1, self.schedule.batch_size // processes.count() // self.schedule.accumulate)
        detected = detect_in_set(
            self.network,
            self.card,
            self.val_set,
            protocol,
            seed=0,
            batch_size=size,
            workers=self.workers,
        )
        scores = Scores(self.val_set.classes, list(map(judge, detected)))
        if self.board is not None:
            self.board.add_validation(self.progress.epoch, scores, self.val_set, threshold)
        return {
            f"{key}@{t}": scores.summary(t)[key] for t in (threshold, 0.5) for key in ("mAP", "AR")
        }

    def _check(self) -> None:
        if self.config.running.capture and (processes.count() > 1 or self.device.type != "cuda"):
            raise InputError("--capture needs one process on a CUDA device. Leave it out.")
        least = min(batch_size(self.schedule, 0), len(self.train_set))
        if least < processes.count():
            raise InputError(
                f"A batch of {least} cannot be shared by {processes.count()} processes. "
                "--batch_size counts the scenes of all of them; raise it."
            )
        if self.config.dataset == "custom" and processes.is_first():
            check_labels(self.train_set)

    def _find_checkpoint(self, folder: RunFolder) -> Checkpoint | None:
        running = self.config.running
        if running.overwrite:
            for source in filter(None, (self.config.init_from, running.checkpoint_path)):
                if str(source) != "bundled" and not source.exists():
                    raise InputError(f"There is no checkpoint file {source} to start from.")
                if folder.holds(source):
                    raise InputError(f"--overwrite would delete {source}. Give another --log_dir.")
            folder.start_again()
        checkpoint = None if running.overwrite else folder.last_checkpoint()
        if checkpoint is None and running.checkpoint_path is not None:
            checkpoint = read_checkpoint(running.checkpoint_path)
        if checkpoint is not None:
            if checkpoint.training is None:
                raise InputError(
                    "The checkpoint holds weights, but no votelab run to carry on. To start from "
                    "them, give it as --init_from, with a new --log_dir."
                )
            refuse_changes(checkpoint.training["settings"], self.settings, running.log_dir)
        return checkpoint

    def _resume(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.training is not None
        self.progress = Progress(**checkpoint.training["progress"])
        if self.progress.epoch + bool(self.progress.step) > self.epochs:
            raise OtherRun(
                f"The run in {self.config.running.log_dir} is past --max_epoch {self.epochs}",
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
            explain_finished(epoch, trained_on, self.labels, self.config.running.log_dir)

    def _checkpoint(self) -> Checkpoint:
        training = {
            "settings": self.settings,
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
