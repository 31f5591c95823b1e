"""Shrinking a stage's activations to as many numbers as there are images, and losing nothing."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

COLUMNS_AT_ONCE = 8192
ROUNDING = 1e-11  # of the largest variance: anything smaller is float32's noise


def embed(activations: Iterable[np.ndarray], count: int, scratch: Path) -> np.ndarray:
    """The images' coordinates in the space that they span, about their mean.

    All distances and angles are kept, so a regression that ignores rotations, such as partial
    least squares, predicts the same from these. The activations wait in a temporary file.
    """
    products = np.zeros((count, count))
    with tempfile.TemporaryFile(dir=scratch) as file:
        for row in activations:
            file.write(np.ascontiguousarray(row, np.float32).data)
        file.flush()
        stored = np.memmap(file, np.float32, "r").reshape(count, -1)
        for start in range(0, stored.shape[1], COLUMNS_AT_ONCE):
            block = stored[:, start : start + COLUMNS_AT_ONCE].astype(np.float64)
            block -= block.mean(axis=0)
            products += block @ block.T
        del stored
    if not np.isfinite(products).all():
        return np.zeros((count, 0))
    variances, directions = np.linalg.eigh(products)
    kept = variances > ROUNDING * variances[-1]
    return directions[:, kept] * np.sqrt(variances[kept])
