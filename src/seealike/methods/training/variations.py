"""What a method does to a training pass: nothing, ADL, or a perturbation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seealike.methods.adl import ADL
from seealike.methods.attacks import Ball, ascend, log_odds_of_error
from seealike.models.hooks import Cut, Site, intercept


class Moment(NamedTuple):
    done: float  # the share of the training, with this step
    rng: np.random.Generator  # draws alike in every process and every part of a batch


# From the network, a batch's inputs and targets, and the moment, to the logits to learn from.
Variation = Callable[[nn.Module, Tensor, Tensor, Moment], Tensor]


def plain(network: nn.Module, inputs: Tensor, targets: Tensor, moment: Moment) -> Tensor:
    return network(inputs)


@dataclass(frozen=True)
class WithADL:
    adl: ADL

    def __call__(
        self, network: nn.Module, inputs: Tensor, targets: Tensor, moment: Moment
    ) -> Tensor:
        with self.adl.attached(network, moment.rng):
            return network(inputs)


@dataclass(frozen=True)
class Perturbed:
    """Adversarial training (Madry et al. 2018), or with no `steps` its random control.

    The perturbation is of the input, or of the tensor at `site`. `step` is a share of the radius,
    and `ramp` the share of the training over which the radius grows from nothing.
    """

    ball: Ball
    steps: int = 0
    step: float = 0.5
    random_start: bool = False
    site: Site | None = None
    ramp: float = 0

    def __call__(
        self, network: nn.Module, inputs: Tensor, targets: Tensor, moment: Moment
    ) -> Tensor:
        ball = replace(
            self.ball, radius=self.ball.radius * moment.done / max(self.ramp, moment.done)
        )
        network.eval()  # the attack must not move batch norm's statistics
        with torch.no_grad():
            clean = Cut(network, self.site)(inputs).float() if self.site else inputs

        def logits(moved: Tensor) -> Tensor:
            if not self.site:
                return network(moved)
            with intercept(network, self.site, lambda own: own + (moved - clean)):
                return network(inputs)

        if self.steps:
            start = ball.start(clean, torch.rand_like(clean)) if self.random_start else clean
            moved = ascend(
                lambda x: log_odds_of_error(logits(x), targets),
                clean,
                start,
                ball,
                [self.step] * self.steps,
            )
        else:
            moved = ball.surface(clean, torch.rand_like(clean))
        network.train()
        return logits(moved)
