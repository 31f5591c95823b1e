"""What comes between a clip and an audio network. It always runs in float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.media import LENGTH, RATE
from seealike.models.cochleagram import Cochleagram


def probe_sounds(count: int) -> Tensor:
    """Fixed clips of a pulsing buzz in noise, to try a network on."""
    generator, time = torch.Generator().manual_seed(0), torch.arange(LENGTH) / RATE
    pitch, pulse = 100 + 100 * torch.rand(2, count, 1, generator=generator)
    buzz = (pitch * time % 1 - 0.5) * torch.sin(pulse / 20 * time).square()
    return 0.5 * buzz + 0.01 * torch.randn(count, LENGTH, generator=generator)


class LogMel(nn.Module):
    """Whisper's input: 30 s of log mel power. The silence after the clip is not transformed."""

    WINDOW, HOP, FRAMES, FLOOR = 400, 160, 3000, 1e-10
    window: Tensor
    filters: Tensor

    def __init__(self, bands: int) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        bank = mel_filter_bank(self.WINDOW // 2 + 1, bands, 0, 8000, 16_000, "slaney", "slaney")
        self.register_buffer("window", torch.hann_window(self.WINDOW))
        self.register_buffer("filters", torch.tensor(np.float32(bank)))

    def forward(self, clips: Tensor) -> Tensor:
        mirrored = clips[:, 1 : self.WINDOW // 2 + 1].flip(1)
        padded = F.pad(torch.cat([mirrored, clips], 1), (0, self.WINDOW))
        spectra = torch.fft.rfft(padded.unfold(1, self.WINDOW, self.HOP) * self.window)
        power = (torch.view_as_real(spectra).square().sum(-1) @ self.filters).mT
        # The floor passes gradients. Synthesis starts below it, and could not otherwise move.
        power = power + (self.FLOOR - power.detach()).relu()
        logs = F.pad(power, (0, self.FRAMES - power.shape[-1]), value=self.FLOOR).log10()
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4


class Standardize(nn.Module):
    def forward(self, clips: Tensor) -> Tensor:
        return F.layer_norm(clips, clips.shape[-1:], eps=1e-7)


FRONT_ENDS: dict[str, Callable[[], nn.Module]] = {
    "waveform": nn.Identity,
    "standardized": Standardize,
    "cochleagram": Cochleagram,
    "mel80": lambda: LogMel(80),
    "mel128": lambda: LogMel(128),
}


class Ear(nn.Module):
    """Resamples a clip to the network's rate, and applies its front end."""

    def __init__(self, front_end: str, sample_rate: int) -> None:
        super().__init__()
        self.recipe: dict[str, Any] = {"front_end": front_end, "sample_rate": sample_rate}
        self.samples, self.front_end = LENGTH * sample_rate // RATE, FRONT_ENDS[front_end]()
        self.register_buffer("anchor", torch.zeros(0))  # shows which device it is on

    def forward(self, clips: Tensor) -> Tensor:
        if self.samples != LENGTH:
            clips = torch.fft.irfft(
                torch.fft.rfft(clips, norm="forward"), self.samples, norm="forward"
            )
        return self.front_end(clips)
