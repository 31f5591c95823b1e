"""The processes that train one model together, as torchrun starts them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from seealike.core.errors import SeealikeError
from seealike.models.hardware import pick_device

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes files and messages."""
        return self.rank == 0

    def share(self, values: Sequence[T]) -> Sequence[T]:
        """This process's part. The parts in the order of rank make up the whole."""
        return values[
            len(values) * self.rank // self.size : len(values) * (self.rank + 1) // self.size
        ]

    def gather(self, work: Callable[[], T]) -> list[T]:
        """What `work` returns in each process. A user's error in one is raised in all."""
        if self.size == 1:
            return [work()]
        outcomes: list[Any] = [None] * self.size
        try:
            own: Any = work()
        except SeealikeError as error:
            own = SeealikeError(str(error))
        dist.all_gather_object(outcomes, own)
        if errors := [str(each) for each in outcomes if isinstance(each, SeealikeError)]:
            raise SeealikeError("\n".join(dict.fromkeys(errors)))
        return outcomes

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes.

        One sum in a fixed order, since DistributedDataParallel regroups its sums after the first
        step, and a resumed run would round differently.
        """
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            parts = (flat / self.size).split([tensor.numel() for tensor in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))


@contextmanager
def join(device: str | None) -> Iterator[Team]:
    """The team that torchrun's variables describe, or else one process."""
    chosen = pick_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield Team(chosen)
        return
    if chosen.type == "cuda":
        chosen = pick_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(chosen)
    if ours := not dist.is_initialized():
        backend = "nccl" if chosen.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=timedelta(hours=1))
    try:
        yield Team(chosen, dist.get_rank(), dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()
