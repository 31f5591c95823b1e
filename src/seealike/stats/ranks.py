"""Paired tests on shared resamples, and ranks with their uncertainty."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from seealike.core.records import Estimate
from seealike.stats.bootstrap import percentile, spread, t_quantile

ALPHA = 0.05


class Rank(NamedTuple):
    place: float  # equal values share their average
    best: int  # one more than the number of models that are reliably better
    worst: int


def paired_p(a: Estimate, b: Estimate) -> float:
    """The two-sided p value of a difference between estimates that share their draws."""
    difference, n = a.draws - b.draws, min(a.n, b.n)
    return t_test(difference[0], spread(difference, n), n)


def t_test(difference: float, error: float, n: int) -> float:
    if n < 2 or abs(difference) < 1e-12:
        return 1.0
    t = abs(difference) / max(error, 1e-300)
    # Even if every item agrees, n items show no more than n coin tosses can.
    return max(float(2 * special.stdtr(n - 1, -t)), 2.0 ** (1 - n))


def paired_difference(a: Estimate, b: Estimate) -> tuple[float, float, float, float, float]:
    """`a` minus `b`, the ends of its interval, its effect size per item, and its p value."""
    draws, n = a.draws - b.draws, min(a.n, b.n)
    value, error = float(draws[0]), spread(draws, n)
    if n < 2 or error <= 1e-9:
        wide = percentile(draws, n, (-1, 1))
        return value, wide.low, wide.high, np.nan, paired_p(a, b)
    half = t_quantile(n) * error
    return value, value - half, value + half, value / error / n**0.5, paired_p(a, b)


def holm(p: Sequence[float] | np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. A NaN stays one, and does not count as a test."""
    p = np.asarray(p, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def rank(estimates: Sequence[Estimate], higher_is_better: bool) -> list[Rank]:
    """Each model's place, and the places that its comparisons with the others leave open."""
    values = np.round([e.value if higher_is_better else -e.value for e in estimates], 12)
    p = [paired_p(a, b) for a, b in combinations(estimates, 2)]
    differ = np.zeros((len(values), len(values)), bool)
    differ[np.triu_indices(len(values), 1)] = holm(p) < ALPHA
    ranks = []
    for value, apart in zip(values, differ | differ.T, strict=True):
        ranks.append(
            Rank(
                place=float((values > value).sum() + ((values == value).sum() + 1) / 2),
                best=int(1 + (apart & (values > value)).sum()),
                worst=int(len(values) - (apart & (values < value)).sum()),
            )
        )
    return ranks
