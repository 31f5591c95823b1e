"""Shuffled tiles, their seam control, and phase scrambling."""

import numpy as np

from seealike.stimuli.images import to_8_bit


def shuffle_tiles(pixels: np.ndarray, grid: int, rng: np.random.Generator) -> np.ndarray:
    """The grid x grid tiles in a uniformly random order other than their own."""
    tile, count = len(pixels) // grid, grid * grid
    order = rng.permutation(count)
    while count > 1 and (order == np.arange(count)).all():
        order = rng.permutation(count)
    tiles = pixels.reshape(grid, tile, grid, tile, 3).swapaxes(1, 2).reshape(count, tile, tile, 3)
    return tiles[order].reshape(grid, grid, tile, tile, 3).swapaxes(1, 2).reshape(pixels.shape)


def seam_control(pixels: np.ndarray, shuffled: np.ndarray, grid: int, width: int) -> np.ndarray:
    """The intact picture with the shuffled one's seams.

    The pixels on both sides of each seam are the shuffled picture's, so every seam has the very
    same step. They fade into the intact picture over `width` pixels.
    """
    size = len(pixels)
    seams = np.arange(1, grid) * (size // grid) - 0.5
    distance = np.abs(np.arange(size)[:, None] - seams).min(axis=1, initial=size) - 0.5
    near = (1 - distance / width).clip(0, None).astype(np.float32)
    weight = np.maximum.outer(near, near)[..., None]
    return np.rint(weight * shuffled + (1 - weight) * pixels).astype(np.uint8)


def scramble_phase(pixels: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """Uniform noise within +-degrees on each frequency's phase (Geirhos et al. 2018).

    The channels share the noise, which keeps the colours.
    """
    size = len(pixels)
    # White noise has uniform phases, with the symmetry that keeps a picture real.
    noise = np.angle(np.fft.rfft2(rng.standard_normal((size, size)))) * degrees / 180
    noise[:: size // 2, :: size // 2] = 0  # these four frequencies have no phase
    spectrum = np.fft.rfft2(pixels / 255, axes=(0, 1)) * np.exp(1j * noise)[..., None]
    return to_8_bit(np.fft.irfft2(spectrum, axes=(0, 1)))
