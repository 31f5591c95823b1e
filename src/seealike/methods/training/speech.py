"""Recordings as a source of batches: words in noise, as in Feather et al. (2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from seealike.core.media import LENGTH, RATE
from seealike.methods.training.sources import Source
from seealike.stimuli import sounds

SHIFT = RATE // 5  # samples, either way, by which a word that has room is moved


@dataclass
class Words(Source):
    """Without `snr`, the clips are as a benchmark has them."""

    paths: Sequence[Path]
    targets: Sequence[int]
    snr: tuple[float, float] | None = None  # decibels
    noises: Sequence[Path] = ()  # by default, generated noise of a random colour
    quiet: float = 0  # the share of examples that get no noise

    def __len__(self) -> int:
        return len(self.paths)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int]:
        word = sounds.decode(self.paths[index])
        room = min(SHIFT, (LENGTH - len(word)) // 2) * bool(self.snr)
        clip = sounds.placed(word, rng, int(rng.integers(-room, room + 1)))
        if self.snr and rng.random() >= self.quiet:
            share = 10 ** (-rng.uniform(*self.snr) / 20)
            clip = (clip + sounds.RMS * share * self._noise(rng)) / np.hypot(1, share)
        return torch.tensor(clip, dtype=torch.float32), self.targets[index]

    def _noise(self, rng: np.random.Generator) -> np.ndarray:
        """A clip of RMS 1."""
        if not self.noises:
            return sounds.coloured_noise(rng, rng.uniform(0, 2))
        noise = sounds.decode(self.noises[int(rng.integers(len(self.noises)))], 5 * LENGTH)
        start = rng.integers(max(len(noise) - LENGTH, 0) + 1)
        noise = np.resize(noise[start:], LENGTH)
        return noise / max(sounds.level(noise), sounds.FLOOR)
