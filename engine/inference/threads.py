"""Sharing PyTorch's threads out among jobs, which is faster than giving each job all of them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock, Thread
from typing import TypeVar, cast

import torch

from ...pointnet2.backends import Backend, backend_name, is_plain, plain_layers, use_backend

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_AT_ONCE = 4  # more would only wait for the interpreter's lock

_setting_threads = Lock()


def side_by_side(job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The results in order. Each job runs on the CPU, with the kernels that the caller chose."""
    threads = torch.get_num_threads()
    workers = min(threads, len(items), MOST_AT_ONCE)
    if workers < 2:
        yield from map(job, items)
        return
    backend, plain = cast(Backend, backend_name(torch.device("cpu"))), is_plain()

    def as_the_caller(item: Item) -> Result:
        with use_backend(backend), plain_layers(plain):
            return job(item)

    with ThreadPoolExecutor(workers, initializer=_limit, initargs=(threads // workers,)) as pool:
        yield from pool.map(as_the_caller, items)


def _limit(threads: int) -> None:
    """Set this new thread's count. That also sets the count of later threads, which is put back."""
    with _setting_threads:
        usual = torch.get_num_threads()
        torch.set_num_threads(threads)
        (other := Thread(target=torch.set_num_threads, args=[usual])).start()
        other.join()
