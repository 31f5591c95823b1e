"""Where batches come from."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from seealike.core.keys import rng_for
from seealike.methods.training.team import Team

Request = tuple[Sequence[int], int]  # the indices of a batch, and the seed of its epoch


class Source(Dataset, ABC):
    """Labelled examples of any kind. Subclass it to train on something else than images."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int]:
        """An input and the index of its class. Any augmentation draws from `rng` alone."""

    def finish(self, inputs: Tensor) -> Tensor:
        """The network's input, from a stack of examples that has reached the device."""
        return inputs

    def __getitem__(self, request: Request) -> tuple[Tensor, Tensor]:
        indices, seed = request
        inputs, targets = zip(*(self.example(i, rng_for(seed, i)) for i in indices), strict=True)
        return torch.stack(inputs), torch.tensor(targets)

    def batches(
        self, requests: Iterable[Request], device: torch.device, workers: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches on the device. Beside a GPU, other processes read ahead by default."""
        if workers is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
            workers = min(16, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))) * (
                device.type == "cuda"
            )
        loader = DataLoader(
            self,
            None,
            sampler=requests,
            num_workers=workers,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),
        )
        for inputs, targets in loader:
            yield (
                self.finish(inputs.to(device, non_blocking=True)),
                targets.to(device, non_blocking=True),
            )

    def in_order(
        self,
        team: Team,
        batch: int,
        workers: int | None = None,
        indices: Sequence[int] | None = None,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of the examples, once."""
        own = team.share(range(len(self)) if indices is None else indices)
        requests = [(own[start : start + batch], 0) for start in range(0, len(own), batch)]
        return self.batches(requests, team.device, workers)


@dataclass
class Stored(Source):
    """Examples that lie in memory."""

    inputs: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int]:
        return self.inputs[index], int(self.targets[index])

    def batches(
        self, requests: Iterable[Request], device: torch.device, workers: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for indices, _ in requests:
            yield self.inputs[list(indices)].to(device), self.targets[list(indices)].to(device)


@dataclass
class Mapped(Source):
    """Another source, seen through a frozen function."""

    source: Source
    function: Callable[[Tensor], Tensor]

    def __len__(self) -> int:
        return len(self.source)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int]:
        return self.source.example(index, rng)

    def batches(
        self, requests: Iterable[Request], device: torch.device, workers: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for inputs, targets in self.source.batches(requests, device, workers):
            with torch.no_grad():
                inputs = self.function(inputs)
            yield inputs, targets
