"""Searching for the small changes to an image that change a model's answer."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from seealike.core.errors import SeealikeError, Unsupported
from seealike.core.labels import Readout
from seealike.methods.attacks import Ball, against
from seealike.models.engine import Engine
from seealike.models.hooks import LOGITS

PROBES = (2e-2, 2e-3, 3e-4)  # a curved loss needs a short step, a flat one a step above rounding


class Attacker:
    """Projected gradient ascent on the margin by which the best wrong answer leads.

    Rescaling a model's logits leaves the margin's direction as it is, unlike cross-entropy's.
    """

    def __init__(self, engine: Engine, readout: Readout, steps: int, restarts: int) -> None:
        self.network, self.restarts = engine.network(LOGITS, "gradients"), restarts
        self.shares = [(1 + math.cos(math.pi * step / steps)) / 2 for step in range(steps)]
        members = [torch.tensor(indices) for indices in readout.members.values()]
        self.members = torch.nn.utils.rnn.pad_sequence(members, True, -1).to(engine.device)

    def margin(self, pixels: Tensor, targets: Tensor) -> Tensor:
        """Positive where the answer is wrong. Answers pool their outputs as `Readout` does."""
        logits = self.network(pixels)
        if not logits.isfinite().all():
            raise SeealikeError("The model returned logits that are NaN or infinite.")
        grouped = logits[:, self.members].masked_fill(self.members < 0, -math.inf)
        evidence = grouped.logsumexp(2) - (self.members >= 0).sum(1).log()
        return against(evidence, targets).amax(1)

    def _slope(self, pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            pixels = pixels.detach().requires_grad_()
            if not (margin := self.margin(pixels, targets)).requires_grad:
                raise Unsupported("No gradient reaches the pixels.")
            return margin.detach(), torch.autograd.grad(margin.sum(), pixels)[0]

    def guided(self, pixels: Tensor, targets: Tensor) -> Tensor:
        """Whether each image's margin does rise along its gradient. If not, no attack can work."""
        _, gradient = self._slope(pixels, targets)
        length = torch.linalg.vector_norm(gradient, dim=(1, 2, 3))
        found = torch.zeros_like(length, dtype=torch.bool)
        for probe in PROBES:
            if (todo := ~found & length.isfinite() & (length > 0)).any():
                step = probe * gradient[todo] / length[todo].view(-1, 1, 1, 1)
                up, down = (self.margin(pixels[todo] + s, targets[todo]) for s in (step, -step))
                found[todo] = up - down > 0.2 * 2 * probe * length[todo]
        return found

    def _survivors(self, clean: Tensor, start: Tensor, targets: Tensor, ball: Ball) -> Tensor:
        """The indices of the images that stay right at every step. The others leave the batch."""
        left, current = torch.arange(len(clean), device=clean.device), start
        for share in self.shares:
            margin, gradient = self._slope(current, targets[left])
            if not len(left := left[right := margin < 0]):
                return left
            current = ball.step(current[right], gradient[right], share, clean[left])
        return left[self.margin(current, targets[left]) < 0]

    def withstands(
        self,
        clean: Tensor,
        targets: Tensor,
        balls: Sequence[Ball],
        noise: Callable[[int, int], np.ndarray],
    ) -> Tensor:
        """Images x `balls`, which grow: whether no attack within the ball was found.

        The first attack starts from the image, and later ones from `noise(image, restart)`.
        """
        held = torch.zeros(len(clean), len(balls), dtype=torch.bool, device=clean.device)
        left = torch.arange(len(clean), device=clean.device)
        for column, ball in enumerate(balls):
            for restart in range(self.restarts):
                if not len(left):
                    return held
                start = clean[left]
                if restart:
                    uniform = np.stack([noise(image, restart) for image in left.tolist()])
                    start = ball.start(start, torch.from_numpy(uniform).to(start))
                left = left[self._survivors(clean[left], start, targets[left], ball)]
            held[left, column] = True
        return held
