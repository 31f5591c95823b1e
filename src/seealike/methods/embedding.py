"""Shrinking a stage's activations to as many numbers as there are images, and losing nothing."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from seealike.methods.spool import column_blocks

ROUNDING = 1e-11  # of the largest variance: anything smaller is float32's noise


def embed(activations: Iterable[np.ndarray], count: int, scratch: Path) -> np.ndarray:
    """The images' coordinates in the space that they span, about their mean.

    All distances and angles are kept, so a regression that ignores rotations, such as partial
    least squares, predicts the same from these. The activations wait in a temporary file.
    """
    products = np.zeros((count, count))
    for block in column_blocks(activations, scratch):
        block -= block.mean(axis=0)
        products += block @ block.T
    if not np.isfinite(products).all():
        return np.zeros((count, 0))
    variances, directions = np.linalg.eigh(products)
    kept = variances > ROUNDING * variances[-1]
    return directions[:, kept] * np.sqrt(variances[kept])
