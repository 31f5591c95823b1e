"""A linear read-out on frozen features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from seealike.core.progress import progress
from seealike.methods.training.sources import Source, Stored
from seealike.methods.training.team import Team

SAMPLE = 2048  # examples from which the features' means and spreads are taken
MEMORY = 2**30  # values: features that are no more than this are computed only once


def store(
    source: Source,
    team: Team,
    batch: int,
    workers: int | None,
    indices: Sequence[int] | None = None,
) -> Stored:
    """A source's examples, computed once and shared out among the processes."""

    def compute() -> list[tuple[Tensor, Tensor]]:
        parts = []
        with progress("features", len(team.share(indices or range(len(source))))) as bar:
            bar.disable = bar.disable or not team.leads
            for inputs, targets in source.in_order(team, batch, workers, indices):
                parts.append((inputs.cpu(), targets.cpu()))
                bar.update(len(inputs))
        return parts

    inputs, targets = zip(*(part for parts in team.gather(compute) for part in parts), strict=True)
    return Stored(torch.cat(inputs), torch.cat(targets))


def sample_of(source: Source) -> list[int]:
    return np.linspace(0, len(source) - 1, min(len(source), SAMPLE)).astype(int).tolist()


class Standardised(nn.Module):
    """A linear layer on features of mean 0 and spread 1, so that one rate suits every stage."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: Tensor, outputs: int) -> None:
        super().__init__()
        variance = features.var(0)
        self.register_buffer("mean", features.mean(0))
        # A floor, or a feature that is silent in the sample would count without limit.
        self.register_buffer("spread", (variance + 0.01 * variance.mean() + 1e-30).sqrt())
        self.weight = nn.Parameter(torch.zeros(outputs, features.shape[1]))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear((features - self.mean) / self.spread, self.weight, self.bias)

    @torch.no_grad()
    def folded(self) -> dict[str, Tensor]:
        """The weights of the plain linear layer that computes the same."""
        weight = self.weight / self.spread
        return {"weight": weight, "bias": self.bias - weight @ self.mean}
