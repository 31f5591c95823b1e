"""The differentiable cochleagram of Feather et al. (2023): 211 channels x 390 frames.

A channel's envelope does not change if its band is shifted down to 0 Hz, and there it needs far
fewer samples. So each band is taken out of the spectrum, and inverted at a rate that suits it.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.media import LENGTH, RATE, SIZE, is_picture

BANDS, EDGE = 203, 4  # band-pass channels; low-pass and high-pass ones at each end
HOP, TAPS = 100, 1001  # samples
STRIDES = (10, 5, 4, 2, 1)  # at which an envelope may be sampled
OVERSAMPLING = 8  # of its band's width, at least


def filters() -> np.ndarray:
    """Channels x frequency bins."""

    def erb(hertz: Any) -> Any:
        return 9.265 * np.log1p(hertz / (24.7 * 9.265))

    points, step = np.linspace(erb(50), erb(RATE / 2), BANDS + 2, retstep=True)
    offsets = erb(np.fft.rfftfreq(LENGTH, 1 / RATE)) - points[1:-1, None]
    bands = np.where(np.abs(offsets) < 4 * step, np.cos(np.pi * offsets / (8 * step)), 0)
    rest = np.sqrt(1 - bands**2)
    low, high = (rest * (offsets < 0))[:EDGE], (rest * (offsets > 0))[-EDGE:]
    return np.concatenate([low, bands, high]) / 2


class _Envelope(torch.autograd.Function):
    """The magnitude, floored at 1e-8, of a spectrum's inverse at `length` points."""

    @staticmethod
    def forward(ctx: Any, bands: Tensor, length: int) -> Tensor:
        wave = torch.fft.ifft(bands, length, norm="forward")
        envelope = torch.addcmul(wave.real.square(), wave.imag, wave.imag).clamp_min_(1e-16).sqrt_()
        ctx.save_for_backward(wave, envelope)
        ctx.width = bands.shape[-1]
        return envelope

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        wave, envelope = ctx.saved_tensors
        gain = (gradient / envelope).masked_fill_(envelope <= 1.000001e-8, 0)
        return torch.fft.fft(wave * gain)[..., : ctx.width], None


class _Compression(torch.autograd.Function):
    """Going back, the rectifier has derivative 1, and the power's is capped at 5."""

    @staticmethod
    def forward(ctx: Any, smoothed: Tensor) -> Tensor:
        base = smoothed.relu() + 1e-8
        ctx.save_for_backward(base)
        return base**0.3

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * (0.3 * ctx.saved_tensors[0] ** -0.7).clamp_max(5)


class _Channels(nn.Module):
    """Channels whose envelopes are sampled at one stride, and then smoothed to frames."""

    bins: Tensor
    gains: Tensor
    kernel: Tensor

    def __init__(self, gains: np.ndarray, stride: int) -> None:
        super().__init__()
        self.stride = stride
        width, last = max(map(np.count_nonzero, gains)), gains.shape[1]
        bins = (gains > 0).argmax(1).clip(max=last - width)[:, None] + np.arange(width)
        taps = np.arange(TAPS)
        kernel = np.kaiser(TAPS, 5) * np.sinc((taps - TAPS / 2) / HOP) / HOP
        kernel = stride * np.pad(kernel, (0, HOP - 1)).reshape(-1, HOP)[:, ::stride]
        self.register_buffer("bins", torch.tensor(bins))
        self.register_buffer("gains", torch.tensor(np.take_along_axis(gains, bins, 1)).float())
        self.register_buffer("kernel", torch.tensor(kernel.T).float())

    def forward(self, spectrum: Tensor) -> Tensor:
        envelopes = _Envelope.apply(spectrum[:, self.bins] * self.gains, LENGTH // self.stride)
        # The filter spans 11 hops. Each hop meets each of its parts, and a frame sums a diagonal.
        parts = envelopes.unflatten(-1, (LENGTH // HOP, -1)) @ self.kernel
        hops = parts.shape[-1]
        return F.pad(parts.mT.flatten(-2), (0, hops)).unflatten(-1, (hops, -1))[..., :-hops].sum(-2)


class Cochleagram(nn.Module):
    """Clips x LENGTH samples in; clips x 1 x 211 x 390 out."""

    order: Tensor

    def __init__(self) -> None:
        super().__init__()
        gains = filters()
        widths = np.count_nonzero(gains, axis=1) * OVERSAMPLING
        strides = np.array([next(s for s in STRIDES if w * s <= LENGTH or s == 1) for w in widths])
        self.groups = nn.ModuleList(
            _Channels(gains[strides == s], int(s)) for s in np.unique(strides)
        )
        self.register_buffer("order", torch.tensor(strides.argsort(kind="stable").argsort()))

    def forward(self, clips: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(clips, norm="forward")
        smoothed = torch.cat([group(spectrum) for group in self.groups], 1)
        return _Compression.apply(smoothed[:, None, self.order])


@cache
def _shared() -> Cochleagram:
    return Cochleagram()


def picture(stimulus: np.ndarray) -> np.ndarray:
    """A picture as it is; a clip as its cochleagram, with time across and frequency upward."""
    from matplotlib import colormaps

    if is_picture(stimulus):
        return stimulus
    values = F.interpolate(_shared()(torch.tensor(stimulus)[None]), SIZE, mode="area")[0, 0]
    return colormaps["magma"]((values / values.max()).flip(0).numpy(), bytes=True)[..., :3]
