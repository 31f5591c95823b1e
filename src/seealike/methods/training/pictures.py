"""Image files as a source of batches, with the papers' augmentations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from seealike.core.media import SIZE
from seealike.methods.training.sources import Source
from seealike.stimuli.images import View, decode, fit

Augmentation = Literal["none", "crop", "resized_crop", "colour"]

# The principal components of ImageNet's colours, in columns, each times its weight.
LIGHT = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
) * [0.2175, 0.0188, 0.0045]


@cache
def _transform(augmentation: Augmentation) -> v2.Compose:
    crop = (
        [v2.Resize((256, 256)), v2.RandomCrop(SIZE)]
        if augmentation == "crop"
        else [v2.RandomResizedCrop(SIZE)]
    )
    jitter = [v2.ColorJitter(0.1, 0.1, 0.1)] * (augmentation == "colour")
    return v2.Compose([*crop, v2.RandomHorizontalFlip(), *jitter])


@dataclass
class Pictures(Source):
    paths: Sequence[Path]
    targets: Sequence[int]
    augmentation: Augmentation = "none"
    view: View = "square"  # without augmentation

    def __len__(self) -> int:
        return len(self.paths)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int]:
        image = decode(self.paths[index])
        if self.augmentation == "none":
            return torch.tensor(fit(image, self.view)), self.targets[index]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            pixels = np.asarray(_transform(self.augmentation)(image))
        if self.augmentation == "colour":
            shift = np.rint(255 * LIGHT @ rng.normal(0, 0.05, 3)).astype(np.int16)
            pixels = (pixels + shift).clip(0, 255).astype(np.uint8)
        return torch.tensor(pixels), self.targets[index]

    def finish(self, inputs: Tensor) -> Tensor:
        return inputs.permute(0, 3, 1, 2).float() / 255  # still channels last in memory
