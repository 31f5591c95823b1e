"""Perturbations within an L2 or L-infinity ball, of a batch of tensors of any shape."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Norm = Literal["l2", "linf"]


def _length(batch: Tensor) -> Tensor:
    axes = tuple(range(1, batch.ndim))
    return torch.linalg.vector_norm(batch, dim=axes, keepdim=True).clamp_min(1e-30)


def unit(batch: Tensor) -> Tensor:
    """Each member scaled to length 1, however small it is. Zeros stay zeros."""
    batch = batch / batch.abs().amax(tuple(range(1, batch.ndim)), keepdim=True).clamp_min(1e-37)
    return batch / _length(batch)


@dataclass(frozen=True)
class Ball:
    """The tensors within `radius` of a clean one, and within `bounds`."""

    norm: Norm
    radius: float
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def project(self, moved: Tensor, clean: Tensor) -> Tensor:
        change = moved - clean
        if self.norm == "linf":
            change = change.clamp(-self.radius, self.radius)
        else:
            change = change * (self.radius / _length(change)).clamp_max(1)
        return (clean + change).clamp(*self.bounds)

    def _direction(self, change: Tensor) -> Tensor:
        return change.sign() if self.norm == "linf" else unit(change)

    def step(self, current: Tensor, gradient: Tensor, share: float, clean: Tensor) -> Tensor:
        """A projected step up the gradient, whose size is `share` of the radius."""
        direction = self._direction(gradient.nan_to_num(0, 0, 0))
        return self.project(current + share * self.radius * direction, clean)

    def surface(self, clean: Tensor, uniform: Tensor) -> Tensor:
        """The random control of Feather et al. (2023), from noise that is uniform in 0..1."""
        return (clean + self.radius * self._direction(uniform - 0.5)).clamp(*self.bounds)

    def start(self, clean: Tensor, uniform: Tensor) -> Tensor:
        """A random point for an attack to start from."""
        if self.norm == "l2":  # with many dimensions, a ball's volume lies at its surface
            return self.surface(clean, uniform)
        return (clean + self.radius * (2 * uniform - 1)).clamp(*self.bounds)


def ascend(
    loss: Callable[[Tensor], Tensor],
    clean: Tensor,
    start: Tensor,
    ball: Ball,
    shares: Sequence[float],
) -> Tensor:
    """Projected gradient ascent on each member's `loss`, in steps of `shares` of the radius."""
    current = start
    for share in shares:
        with torch.enable_grad():
            current = current.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(loss(current).sum(), current)
        current = ball.step(current.detach(), gradient, share, clean)
    return current


def against(logits: Tensor, targets: Tensor) -> Tensor:
    """Each output's lead over the target's, which itself is left out."""
    logits = logits.float()
    return (logits - logits.gather(1, targets[:, None])).scatter(1, targets[:, None], -math.inf)


def log_odds_of_error(logits: Tensor, targets: Tensor) -> Tensor:
    """Its gradient points where cross-entropy's does, but does not vanish for a confident model."""
    return against(logits, targets).logsumexp(1)
