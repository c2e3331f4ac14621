"""Preparing scenes in parallel. Worker processes start once, however many epochs there are."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from ..utils.errors import InputError

Request = TypeVar("Request")
Result = TypeVar("Result")

MOST_THREADS = 3  # much of the work is Python, which only one thread can run at a time
REQUESTS_A_TURN = 12


class Loader:
    def __init__(
        self, jobs: Sequence[Callable[[Any], Any]], workers: int, device: torch.device
    ) -> None:
        """Each job is a picklable function of a request. With no workers, threads run them."""
        self.jobs = list(jobs)
        self.requests: list[tuple[int, Any]] = []
        self.loader: DataLoader[Any] | None = None
        if workers:
            self.loader = DataLoader(
                _Jobs(self.jobs),
                batch_size=None,
                sampler=self.requests,
                collate_fn=_unchanged,
                num_workers=workers,
                persistent_workers=True,
                pin_memory=device.type == "cuda",
                worker_init_fn=_follow_the_parent,
                generator=torch.Generator(),  # or it would draw from the global one
            )

    def map(
        self, job: Callable[[Request], Result], requests: Sequence[Request]
    ) -> Iterator[Result]:
        """The results in order. Starting another `map` ends this one."""
        if self.loader is None or not requests:
            yield from _on_threads(job, requests)
            return
        # Doing the first here compiles its kernels once, and not again in every worker.
        yield job(requests[0])
        number = next(number for number, known in enumerate(self.jobs) if known is job)
        self.requests[:] = [(number, request) for request in requests[1:]]
        for result in self.loader:
            if isinstance(result, Exception):
                raise result
            yield result

    def close(self) -> None:
        self.loader = None  # which ends its workers


def _on_threads(job: Callable[[Request], Result], requests: Sequence[Request]) -> Iterator[Result]:
    """The threads take turns with the caller, whose own work needs the same cores."""
    threads = min(torch.get_num_threads(), MOST_THREADS)
    if threads == 1:
        yield from map(job, requests)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(requests), REQUESTS_A_TURN):
            turn = [pool.submit(job, one) for one in requests[start : start + REQUESTS_A_TURN]]
            wait(turn)
            yield from (future.result() for future in turn)


class _Jobs(Dataset):
    def __init__(self, jobs: Sequence[Callable[[Any], Any]]) -> None:
        self.jobs = jobs

    def __getitem__(self, task: tuple[int, Any]) -> Any:
        number, request = task
        try:
            return self.jobs[number](request)
        except (InputError, OSError) as error:
            return error  # raised in a worker, its one line would become a traceback


def _unchanged(result: object) -> object:
    return result


def _follow_the_parent(worker: int) -> None:
    """End when the parent does or says so. Signals to the whole group must leave it time to save.

    Under forkserver, the parent is not the process that `os.getppid` names.
    """
    parent = multiprocessing.parent_process()
    assert parent is not None

    def end_after(event: Callable[[], object]) -> None:
        event()
        os._exit(0)

    def sigterm_from_parent() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent.pid:
            pass

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    events: list[Callable[[], object]] = [parent.join]
    if hasattr(signal, "sigwaitinfo"):  # macOS and Windows lack it
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        events.append(sigterm_from_parent)
    for event in events:
        threading.Thread(target=end_after, args=[event], daemon=True).start()
