"""A network in two halves: pixels to a stage's feature map, and any such map to the logits."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from seealike.core.errors import Unsupported
from seealike.models.engine import Engine
from seealike.models.hardware import exact
from seealike.models.hooks import Cut, Site, branch, intercept, main_tensor
from seealike.models.model import probe_images
from seealike.models.stages import as_grid


def _positions(tensor: Tensor) -> Tensor:
    """A view as images x rows x columns x channels, without class and register tokens."""
    grid = as_grid(tensor)
    assert grid is not None
    return grid.permute(0, 2, 3, 1)


class Features(NamedTuple):
    images: list[np.ndarray]
    tensor: Tensor  # as the network has it

    @property
    def map(self) -> Tensor:
        return _positions(self.tensor)


class Split:
    def __init__(self, engine: Engine, name: str, site: Site) -> None:
        self.engine, self.name, self.site = engine, name, site
        self._preprocess, self._net = engine.placed
        pixels = probe_images().to(engine.device)
        with exact(engine.device), torch.no_grad():
            inputs = self._preprocess(pixels)
            tensor, expected = Cut(self._net, site)(inputs), main_tensor(self._net(inputs))
            if as_grid(tensor) is None:
                raise Unsupported(f"'{name}' has no spatial map, so it has no regions to show.")
            self.numbers = tensor[0].numel()
            # What comes before the site is run on a stand-in: no image at all, or else one. If
            # neither gives the right logits, some of the image reaches them past the site.
            stand_ins = (inputs[:0], inputs[:1].flip(-1))
            self._stand_in = next((s for s in stand_ins if self._agrees(s, tensor, expected)), None)

    @classmethod
    def at(cls, engine: Engine, stage: str = "") -> Self:
        """At a named stage, or else at the last map through which the whole image passes."""
        model = engine.model
        if stage:
            return cls(engine, *model.stage(stage))
        site, names = model.cam[0], {site: name for name, site in model.stages.items()}
        while (split := cls(engine, names.get(site, str(site)), site))._stand_in is None:
            if "." not in site.module:
                break
            site = model.anatomy.site(site.module.rpartition(".")[0] + ":input")
        return split

    def _agrees(self, stand_in: Tensor, tensor: Tensor, expected: Tensor) -> bool:
        try:
            logits = self._resume(stand_in, tensor.clone())
        except (RuntimeError, ValueError, AssertionError, IndexError, ZeroDivisionError):
            return False
        same_shape = logits.shape == expected.shape
        return same_shape and bool((logits - expected).norm() <= 1e-5 * expected.norm())

    def _resume(self, inputs: Tensor, tensor: Tensor) -> Tensor:
        with intercept(self._net, self.site, lambda _: tensor):
            return main_tensor(self._net(inputs))

    def _head(self, images: list[np.ndarray], tensor: Tensor) -> Tensor:
        if self._stand_in is not None:
            return self._resume(self._stand_in, tensor)
        return self._resume(self._preprocess(self.engine.tensor(images)), tensor)

    def features(self, images: Iterable[np.ndarray]) -> Features:
        images, network = list(images), self.engine.network(self.site)
        return Features(
            images, self._in_parts(lambda b: network(self.engine.tensor(images[b])), len(images))
        )

    def _in_parts(self, work: Callable[[slice], Tensor], total: int) -> Tensor:
        with exact(self.engine.device), torch.no_grad():
            return torch.cat(self.engine.room.in_parts(work, total))

    def logits(self, features: Features, replacement: Tensor | None = None) -> Tensor:
        """The head's output, with the map replaced if need be. Class tokens stay as they are."""
        tensor = features.tensor.clone()
        if replacement is not None:
            _positions(tensor).copy_(replacement)
        return self._in_parts(lambda b: self._head(features.images[b], tensor[b]), len(tensor))

    def slopes(self, features: Features, outputs: list[int]) -> Tensor:
        """Outputs x channels: how each logit grows if a channel grows at every position."""
        total = features.tensor.new_zeros(len(outputs), features.map.shape[-1])
        for index, image in enumerate(features.images):
            with exact(self.engine.device), torch.enable_grad():
                leaf, onward = branch(features.tensor[index, None])
                logits = self._head([image], onward)[0]
                for row, output in enumerate(outputs if logits.requires_grad else ()):
                    (gradient,) = torch.autograd.grad(logits[output], leaf, retain_graph=True)
                    total[row] += _positions(gradient).sum((0, 1, 2))
        if not total.any():
            raise Unsupported(
                f"The logits do not depend on the map at '{self.name}'. In a transformer with a "
                "class token, take a stage before the last block."
            )
        return total / len(features.images)
