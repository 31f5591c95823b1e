"""Decoding a recording once, the same way for listeners and models."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from seealike.core.errors import SeealikeError
from seealike.core.keys import rng_for
from seealike.core.media import LENGTH, RATE

RMS = 0.1
FLOOR = RMS / 100  # of the noise in which a short recording is set
LONGEST_S = 3600
SUFFIXES = frozenset(
    ".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .caf .sph "
    # libsndfile cannot read these, but they are sounds: name them rather than skip them.
    ".m4a .aac .wma".split()
)


def is_sound(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def level(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=float))))


def decode(path: Path, middle: int | None = LENGTH) -> np.ndarray:
    """Mono samples at RATE, without their mean, at RMS. Of a long file, only the `middle`."""
    from scipy.signal import resample_poly

    try:
        import soundfile
    except ImportError:
        raise SeealikeError('Sound files need the audio extra: pip install ".[audio]"') from None
    with soundfile.SoundFile(path) as file:
        rate, frames = file.samplerate, file.frames
        if not 4000 <= rate <= 384_000 or frames > LONGEST_S * rate:
            raise ValueError(f"sounds must have 4 to 384 kHz, and last up to {LONGEST_S} s")
        wanted = min(frames, round(middle * rate / RATE)) if middle else frames
        file.seek((frames - wanted) // 2)
        channels = file.read(wanted, always_2d=True)
    if not np.isfinite(channels).all():
        raise ValueError("it has samples that are not numbers")
    samples = channels.mean(1)
    if len(samples) < rate // 50 or not np.ptp(samples):
        raise ValueError("it is silent, or its channels cancel, or it lasts under 20 ms")
    samples = resample_poly(samples - samples.mean(), RATE, rate)[:middle]
    return (samples * RMS / level(samples)).astype(np.float32)


def coloured_noise(rng: np.random.Generator, slope: float = 2) -> np.ndarray:
    """A clip of RMS 1 whose power is flat from 50 to 500 Hz, and falls above as f ** -slope.

    The default is about the spectrum of speech.
    """
    hertz = np.fft.rfftfreq(LENGTH, 1 / RATE)
    shape = (hertz >= 50) * np.maximum(hertz / 500, 1) ** (-slope / 2)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(LENGTH)) * shape)
    return (noise / noise.std()).astype(np.float32)


def placed(samples: np.ndarray, rng: np.random.Generator, shift: int = 0) -> np.ndarray:
    """LENGTH samples, with these in the middle.

    A short recording lies in faint noise. Digital silence is the same in every clip and beyond
    any descent's reach, so unrelated clips would match each other better than a metamer could.
    """
    if len(samples) == LENGTH:
        return np.roll(samples, shift)
    clip, start = FLOOR * coloured_noise(rng), (LENGTH - len(samples)) // 2
    clip[start : start + len(samples)] += samples
    return np.roll(clip, shift)


@lru_cache(maxsize=1024)
def load(path: Path, content: str) -> np.ndarray:
    """A file's clip, read-only. `content` is the key of the file's bytes."""
    clip = placed(decode(path), rng_for("floor", content))
    clip.flags.writeable = False
    return clip


def problem_with(path: Path) -> str:
    """Why a file cannot be decoded; empty if it can."""
    try:
        decode(path)
    except RuntimeError as error:  # libsndfile's
        return f"{getattr(error, 'error_string', error)} Convert it to WAV or FLAC."
    except (OSError, ValueError) as error:
        return str(error)
    return ""
