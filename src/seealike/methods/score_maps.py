"""Score maps and their pixel-wise precision, as Choe et al. (2020) define them."""

from functools import cache

import numpy as np

from seealike.core.media import SIZE

BIN_EDGES = np.r_[np.arange(0, 1, 0.001), 1, 2]  # a score of exactly 1 has its own bin


@cache
def _bicubic(source: int) -> np.ndarray:
    """OpenCV's bicubic resize along one axis (a = -0.75, half-pixel centres), as a matrix."""
    centres = (np.arange(SIZE) + 0.5) * source / SIZE - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(centres[:, None] - taps), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((SIZE, source))
    np.add.at(matrix, (np.arange(SIZE)[:, None], taps.clip(0, source - 1).astype(int)), weights)
    return matrix


def is_flat(coarse: np.ndarray) -> bool:
    """Whether a map says nothing: it is constant but for rounding, or is not finite."""
    return not np.isfinite(coarse).all() or np.ptp(coarse) <= 1e-6 * np.abs(coarse).max()


def score_map(coarse: np.ndarray) -> np.ndarray:
    """A map resized to the frame, then scaled to 0..1. A flat one becomes zeros."""
    if is_flat(coarse):
        return np.zeros((SIZE, SIZE))
    # einsum stays on one thread; BLAS would start threads that fight the network's.
    wide = np.einsum("hw,xw->hx", coarse.astype(np.float64), _bicubic(coarse.shape[1]))
    scores = np.einsum("yh,hx->yx", _bicubic(coarse.shape[0]), wide)
    return (scores - scores.min()) / np.ptp(scores)


def centre_map() -> np.ndarray:
    """The baseline that ignores the image: one centred Gaussian."""
    squares = np.linspace(-1, 1, SIZE) ** 2
    return score_map(np.exp(-np.add.outer(squares, squares) / 2))


def pixel_histograms(
    scores: np.ndarray, mask: np.ndarray, background: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many of the object's pixels, and of the background's, fall in each bin."""
    inside, outside = (np.histogram(scores[part], BIN_EDGES)[0] for part in (mask, background))
    return inside.astype(np.uint16), outside.astype(np.uint16)


def average_precision(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """PxAP from histograms pooled over images, along the last axis."""
    # Running sums of integers take a tenth of the time.
    inside, outside = (counts[..., ::-1].astype(np.int64) for counts in (inside, outside))
    found = inside.cumsum(-1)
    chosen = outside.cumsum(-1, out=outside)
    chosen += found
    precision = found / np.maximum(chosen, 1, out=chosen)
    with np.errstate(invalid="ignore"):
        return np.einsum("...i,...i", precision, inside) / found[..., -1]
