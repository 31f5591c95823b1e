"""Statistics with the participant as the unit."""

import numpy as np
import pandas as pd

from seealike.stats.bootstrap import t_quantile
from seealike.stats.ranks import t_test


def mean_interval(values: pd.Series) -> tuple[float, float, float, int]:
    """The mean of participants' values, the ends of its t interval, and their number."""
    mean, n = float(values.mean()), int(values.count())
    half = t_quantile(n) * float(values.sem()) if n > 1 else np.nan
    return mean, mean - half, mean + half, n


def paired(a: pd.Series, b: pd.Series) -> tuple[float, float, float, int, float]:
    """`mean_interval` of the differences, and the p value of their t test."""
    mean, low, high, n = mean_interval(a - b)
    return mean, low, high, n, t_test(mean, float((a - b).sem()), n) if n > 1 else np.nan


def agreement(
    vectors: np.ndarray, people: pd.Series, groups: pd.Series, unlike: pd.Series | None = None
) -> pd.Series:
    """A value for each person. Their mean is that, over groups, of the cosines within a group
    between different people's vectors, counting only pairs that differ in `unlike`.

    Two people share each cosine, so their own means would not be independent. These are jackknife
    pseudo-values, which can be tested as independent values are.
    """
    who, names = pd.factorize(people)
    means = []  # for each group: with everyone, then without each person
    for rows in map(np.flatnonzero, (groups.to_numpy() == group for group in groups.unique())):
        pairs = who[rows, None] != who[rows]
        if unlike is not None:
            pairs &= unlike.to_numpy()[rows, None] != unlike.to_numpy()[rows]
        sums = np.stack([(vectors[rows] @ vectors[rows].T * pairs).sum(1), pairs.sum(1)])
        own = np.stack([np.bincount(who[rows], each, len(names)) for each in sums])
        total, count = sums.sum(1, keepdims=True) - 2 * np.pad(own, [(0, 0), (1, 0)])
        means.append(np.where(count > 0, total / np.maximum(count, 1), np.nan))
    value, *without = pd.DataFrame(means).mean()
    others = pd.Series(without, names)
    # Centred on the value itself, so that the tested difference is the reported one.
    return value + (others.count() - 1) * (others.mean() - others)
