"""How high a rank correlation across models could be, given the noise in one of its scores."""

import numpy as np
from scipy import stats

from seealike.core.keys import rng_for

HALVINGS = 1000


def split_half_ceiling(values: np.ndarray, groups: np.ndarray) -> float:
    """For observers x models, with NaN where an observer did not see a model.

    Each group of observers is halved many times. The mean Spearman correlation between the
    halves' means is stepped up to the whole sample, and its root is the ceiling.
    """
    rng = rng_for("halves", values.shape)
    first = np.zeros((HALVINGS, len(values)), bool)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        places = rng.permuted(np.tile(np.arange(len(members)), (HALVINGS, 1)), axis=1)
        first[:, members] = (places + rng.integers(2, size=(HALVINGS, 1))) % 2
    seen, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    with np.errstate(invalid="ignore"):
        a, b = (stats.rankdata(half @ filled / (half @ seen), axis=1) for half in (first, ~first))
        a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
        rho = (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    if np.isnan(rho).mean() > 0.5:  # too few observers of some model, or no model differs
        return np.nan
    r = max(float(np.nanmean(rho)), 0)
    return float(np.sqrt(2 * r / (1 + r)))
