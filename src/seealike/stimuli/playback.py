"""What listeners hear: the calibration noise, the headphone check, and clips at a safe level."""

from functools import cache

import numpy as np

from seealike.core.keys import rng_for
from seealike.core.media import RATE
from seealike.stimuli.sounds import coloured_noise

LEVEL = 0.05  # the RMS of the calibration noise, of a full scale of 1
PEAK = 6 * LEVEL  # no sample is ever larger
WINDOW = RATE // 8  # a sound level meter's "fast"


def _ramped(samples: np.ndarray, seconds: float) -> np.ndarray:
    to_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1]) / RATE
    return (samples * np.sin(np.pi / 2 * (to_edge / seconds).clip(max=1)) ** 2).astype(np.float32)


@cache
def calibration() -> np.ndarray:
    """Noise with about the spectrum of speech."""
    return _ramped(LEVEL * coloured_noise(rng_for("calibration")), 0.05)


def loudest(clip: np.ndarray) -> np.ndarray:
    """The RMS of the loudest eighth of a second: as it is, and A-weighted (IEC 61672)."""
    squares = np.fft.rfftfreq(len(clip), 1 / RATE) ** 2
    low, a, b, high = (squares + corner**2 for corner in (20.6, 107.7, 737.9, 12_194))
    weighting = 1.259 * 12_194**2 * squares**2 / (low * np.sqrt(a * b) * high)
    both = np.stack([clip, np.fft.irfft(np.fft.rfft(clip) * weighting, len(clip))])
    energy = np.square(both, dtype=float).cumsum(1)
    return np.sqrt((energy[:, WINDOW:] - energy[:, :-WINDOW]).max(1) / WINDOW)


def levelled(clip: np.ndarray) -> tuple[np.ndarray, float]:
    """A clip made as loud as the calibration noise and no louder by any measure, and the gain."""
    clip = _ramped(clip, 0.005)
    if not clip.any():
        return clip, 1.0
    gain = float(min(*loudest(calibration()) / loudest(clip), PEAK / np.abs(clip).max()))
    return clip * np.float32(gain), gain


def headphone_tones(softest: int, rng: np.random.Generator) -> np.ndarray:
    """Samples x 2: three 200 Hz tones, of which the one at `softest` (from 0) is 6 dB down.

    Another is in antiphase, and over loudspeakers that one sounds softest (Woods et al. 2017).
    """
    tone = _ramped(LEVEL * np.sqrt(2) * np.sin(2 * np.pi * 200 * np.arange(RATE) / RATE), 0.1)
    ears = rng.permutation([[1, 1], [1, -1]]).tolist()
    ears.insert(softest, [10 ** (-6 / 20)] * 2)
    spaced = [np.pad(np.outer(tone, gains), [(0, RATE // 2), (0, 0)]) for gains in ears]
    return np.concatenate(spaced)[: -RATE // 2].astype(np.float32)
