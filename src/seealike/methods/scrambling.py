"""Shuffled tiles, their seam control, and phase scrambling."""

import numpy as np

from seealike.stimuli.images import to_8_bit

GREY = 128


def shuffle_tiles(pixels: np.ndarray, grid: int, rng: np.random.Generator) -> np.ndarray:
    """The grid x grid tiles in a uniformly random order other than their own."""
    tile, count = len(pixels) // grid, grid * grid
    order = rng.permutation(count)
    while count > 1 and (order == np.arange(count)).all():
        order = rng.permutation(count)
    tiles = pixels.reshape(grid, tile, grid, tile, 3).swapaxes(1, 2).reshape(count, tile, tile, 3)
    return tiles[order].reshape(grid, grid, tile, tile, 3).swapaxes(1, 2).reshape(pixels.shape)


def draw_seams(pixels: np.ndarray, grid: int, width: int) -> np.ndarray:
    """A grey frame of `width` pixels inside every tile. A single tile has no seam.

    Framed tiles meet in the same way wherever they go. So this picture is the control for its own
    shuffle: the two have the same seams and the same pixels, and differ in arrangement alone.
    """
    tile = len(pixels) // grid
    within = np.arange(len(pixels)) % tile
    on_seam = ((within < width) | (within >= tile - width)) & (grid > 1)
    framed = pixels.copy()
    framed[on_seam] = framed[:, on_seam] = GREY
    return framed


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
