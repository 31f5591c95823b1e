"""The cochleagram exactly as its definition reads, with no regard for speed."""

import numpy as np
import torch
from torch.nn import functional as F


def _gains():
    def scale(f):
        return 9.265 * np.log(1 + f / (24.7 * 9.265))

    points, e = np.linspace(scale(50), scale(10_000), 205), scale(np.arange(20_001) / 2)
    d, centres = points[1] - points[0], points[1:-1]
    bands = [np.cos(np.pi * (e - c) / (8 * d)) * (abs(e - c) < 4 * d) for c in centres]
    low = [np.sqrt(1 - b**2) * (e < c) for b, c in zip(bands[:4], centres, strict=False)]
    high = [np.sqrt(1 - b**2) * (e > c) for b, c in zip(bands[-4:], centres[-4:], strict=True)]
    return torch.tensor(np.array(low + bands + high) / 2).float()


GAINS, N = _gains(), np.arange(1001)
KERNEL = torch.tensor(np.kaiser(1001, 5) * np.sinc((N - 500.5) / 100) / 100).float()


def cochleagram(clips):
    waves = torch.fft.ifft(torch.fft.rfft(clips)[:, None] * GAINS.to(clips.device), 40_000)
    envelopes = (waves.real**2 + waves.imag**2).clamp_min(1e-16).sqrt()
    y = F.conv2d(envelopes[:, None], KERNEL.to(clips).view(1, 1, 1, -1), stride=(1, 100))
    base = y.detach().relu() + 1e-8
    return base**0.3 + (0.3 * base**-0.7).clamp_max(5) * (y - y.detach())
