"""Statistics whose unit is the model: correlations across models, and groups of models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from seealike.core.keys import rng_for
from seealike.stats.bootstrap import t_quantile

FEWEST = 5  # models for a correlation: with four, even a perfect one has p = 0.08
PERMUTATIONS = 10_000


class Outcome(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    effect_size: float = np.nan
    reason: str = ""


def spearman(x: np.ndarray, y: np.ndarray, control: np.ndarray | None = None) -> Outcome:
    """A rank correlation, with `control` partialled out if given.

    The interval is Bonett and Wright's (2000), and p is from permutations.
    """
    n, controls = len(x), int(control is not None)
    if n < FEWEST + controls:
        return Outcome(reason=f"Too few models: {n}, and it needs {FEWEST + controls}.")
    design = np.column_stack([np.ones(n), *([] if control is None else [stats.rankdata(control)])])
    residual = np.eye(n) - design @ np.linalg.pinv(design)
    a, b = (residual @ stats.rankdata(values) for values in (x, y))
    if min(a @ a, b @ b) < 1e-9:
        return Outcome(reason="One score does not vary" + " beyond the control" * controls + ".")
    rho = float(np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), -1, 1))

    null = rng_for("spearman", n).permuted(np.tile(b, (PERMUTATIONS, 1)), axis=1) @ residual
    scale = np.sqrt((a @ a) * np.maximum((null * null).sum(1), 1e-12))
    p = (1 + (np.abs(null @ a) / scale >= abs(rho) - 1e-9).sum()) / (1 + PERMUTATIONS)
    # A perfect order is read as half a swap short of perfect, so that its interval has width.
    most = 1 - 6 / (n**3 - n)
    centre = np.arctanh(np.clip(rho, -most, most))
    half = special.ndtri(0.975) * np.sqrt((1 + rho**2 / 2) / (n - 3 - controls))
    low, high = np.tanh([centre - half, centre + half])
    return Outcome(rho, min(float(low), rho), max(float(high), rho), float(p))


def clustered(
    correlation: Callable[..., float], x: np.ndarray, y: np.ndarray, models: np.ndarray
) -> Outcome:
    """A correlation over points of which each model has several; a jackknife over the models."""
    names = np.unique(models)
    subsets = [models != name for name in names]
    if len(x) < FEWEST or min(np.ptp(x), np.ptp(y)) == 0:
        return Outcome(reason="There are too few points, or they do not vary.")
    value = correlation(x, y)
    if len(names) < FEWEST or any(min(np.ptp(x[s]), np.ptp(y[s])) == 0 for s in subsets):
        return Outcome(value, reason=f"An interval needs {FEWEST} models that vary.")
    most = 1 - 6 / (len(x) ** 3 - len(x))
    z = np.arctanh(np.clip([value, *(correlation(x[s], y[s]) for s in subsets)], -most, most))
    error = max(z[1:].std() * np.sqrt(len(names) - 1), 1 / np.sqrt(len(x)) / 2)
    low, high = np.tanh(z[0] + np.array([-1, 1]) * t_quantile(len(names)) * error)
    return Outcome(value, min(float(low), value), max(float(high), value))


def welch(a: np.ndarray, b: np.ndarray) -> Outcome:
    """The difference between two groups' means, with Welch's test and Hedges' g."""
    if min(len(a), len(b)) < 2:
        return Outcome(reason="Each group needs two models with a score.")
    difference, df = float(a.mean() - b.mean()), len(a) + len(b) - 2
    if (pooled := np.sqrt((len(a) * a.var() + len(b) * b.var()) / df)) < 1e-12:
        return Outcome(difference, reason="The scores do not vary within the groups.")
    parts = np.array([group.var(ddof=1) / len(group) for group in (a, b)])
    error = np.sqrt(parts.sum())
    freedom = parts.sum() ** 2 / (parts**2 / [len(a) - 1, len(b) - 1]).sum()
    half = float(special.stdtrit(freedom, 0.975) * error)
    p = float(2 * special.stdtr(freedom, -abs(difference) / error))
    g = float(difference / pooled * (1 - 3 / (4 * df - 1)))
    return Outcome(difference, difference - half, difference + half, p, g)
