"""The attention-based dropout layer of Choe and Shim (2019)."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError
from seealike.models.hooks import Site, intercept
from seealike.models.stages import as_grid


def attention(features: Tensor) -> Tensor:
    """The mean over channels: batch x 1 x rows x columns."""
    if (grid := as_grid(features)) is None:
        raise SeealikeError("ADL needs a spatial map. Name other `positions`.")
    return grid.float().mean(1, keepdim=True)


def drop_mask(attended: Tensor, threshold: float) -> Tensor:
    """0 where the attention reaches `threshold` times the image's own maximum, and 1 elsewhere."""
    return (attended < threshold * attended.amax((2, 3), keepdim=True)).to(attended.dtype)


def _times(features: Tensor, gate: Tensor) -> Tensor:
    """Features times a map, in their own layout. Class and register tokens pass as they are."""
    gate = gate.to(features.dtype)
    if features.ndim == 3:
        gate = gate.flatten(1)
        return (
            features
            * nn.functional.pad(gate, (features.shape[1] - gate.shape[1], 0), value=1)[..., None]
        )
    return features * (gate if as_grid(features) is features else gate.permute(0, 2, 3, 1))


@dataclass(frozen=True)
class ADL:
    """ADL at some sites of any network. It attaches by hooks, so no weight changes its name."""

    sites: Sequence[Site]
    drop_rate: float = 0.75
    threshold: float = 0.9

    def layer(self, features: Tensor, drop: bool) -> Tensor:
        """Hide the most attended part, or else weigh each place by its importance."""
        attended = attention(features)
        return _times(
            features, drop_mask(attended, self.threshold) if drop else torch.sigmoid(attended)
        )

    @contextmanager
    def attached(self, net: nn.Module, rng: np.random.Generator) -> Iterator[None]:
        """For one forward pass, with one draw a layer. In evaluation mode it does nothing."""
        with ExitStack() as hooks:
            for site in self.sites if net.training else ():
                layer = partial(self.layer, drop=rng.random() < self.drop_rate)
                hooks.enter_context(intercept(net, site, layer))
            yield
