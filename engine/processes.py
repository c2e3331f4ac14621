"""The processes that torchrun starts. Without it there is one, and all of this is trivial."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed
from tqdm import tqdm

Item = TypeVar("Item")


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    if not is_first():
        logging.getLogger("votelab").setLevel(logging.ERROR)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_first() -> bool:
    """Only the first process writes and reports."""
    return rank() == 0


def share(items: int) -> range:
    """The numbers of the items that this process sees to."""
    return range(rank(), items, count())


def progress_bar(title: str, scenes: int, done: int = 0) -> tqdm:
    hidden = None if is_first() else True  # None hides it outside a terminal
    return tqdm(desc=title, total=scenes, initial=done, unit=" scenes", leave=False, disable=hidden)


def gather(item: Item) -> list[Item]:
    """Every process's item, by rank."""
    items = [item] * count()
    if count() > 1:
        distributed.all_gather_object(items, item)
    return items


def anyone(condition: bool) -> bool:
    if count() == 1:
        return condition
    votes = torch.tensor(int(condition))
    distributed.all_reduce(votes)
    return bool(votes)
