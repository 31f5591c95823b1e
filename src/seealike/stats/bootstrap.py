"""Resampling source items, and the intervals that follow.

A statistic is computed once as an array over draws. Draw 0 is the data as they are.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import special

from seealike.core.keys import rng_for
from seealike.core.records import Estimate

RESAMPLES = 2000
CELLS_AT_ONCE = 1 << 20
IN_CACHE = 1 << 16  # cells


class Bootstrap:
    """Draws with replacement. They depend on the items alone, so all models share them."""

    def __init__(self, items: Iterable[str], resamples: int = RESAMPLES) -> None:
        self.items, self.resamples = pd.Index(sorted(set(items)), dtype=object), resamples
        self._parts: dict[frozenset[str], Bootstrap] = {}

    def of(self, items: Iterable[str]) -> "Bootstrap":
        """Independent draws of other units, such as one condition's images or the observers."""
        if (key := frozenset(items)) not in self._parts:
            self._parts[key] = Bootstrap(key, self.resamples)
        return self._parts[key]

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each item is in each draw."""
        n, rng = len(self.items), rng_for("bootstrap", self.items.tolist())
        counts = np.ones((1 + self.resamples, n), np.uint8)
        for block in np.array_split(counts[1:], 1 + counts.size // CELLS_AT_ONCE):
            picks = rng.integers(n, size=block.shape) + n * np.arange(len(block))[:, None]
            block[:] = np.bincount(picks.ravel(), minlength=block.size).reshape(block.shape)
        return counts

    def totals(
        self, items: Iterable[str], values: np.ndarray, then: Callable[..., np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Each draw's column sums of `values`, which has one row for each of `items`.

        `then` reduces the rows of some draws' sums, while they are still in the processor's cache.
        """
        places = self.items.get_indexer(pd.Index(items, dtype=object))
        if (places < 0).any() or len(set(places)) < len(places):
            raise ValueError("The rows must be distinct items of this bootstrap.")
        # Small counts are exact in float32, at twice the speed.
        kind = "f4" if values.dtype in (bool, np.uint16) else "f8"
        full = np.zeros((len(self.items), values.shape[1]), kind)
        full[places] = values
        parts = 1 + self.counts.size // CELLS_AT_ONCE
        if kind == "f4":  # no rounding depends on where these are cut
            parts = max(parts, len(self.counts) // max(64, IN_CACHE // max(full.shape)))
        sums = (block.astype(kind) @ full for block in np.array_split(self.counts, parts))
        return np.concatenate([then(block) for block in sums], dtype=float)

    def means(self, table: pd.DataFrame) -> np.ndarray:
        """Each draw's column means of a table with a row per item. NaN is a missing value."""
        values = table.to_numpy(np.float64)
        present = ~np.isnan(values)
        both = self.totals(table.index, np.hstack([np.where(present, values, 0), present]))
        with np.errstate(invalid="ignore"):
            return np.divide(*np.hsplit(both, 2))


def by_item(rows: pd.DataFrame, values: pd.Series, columns: str = "condition") -> pd.DataFrame:
    """A row per item and a column per condition. Repeated rows are averaged, not counted again."""
    (down, items), (across, names) = (pd.factorize(rows[c], sort=True) for c in ("item", columns))
    if len(rows) == len(items) * len(names) > 0 and values.index.equals(rows.index):
        table = np.full((len(items), len(names)), np.nan)
        table[down, across] = values.to_numpy(float)
        if not np.isnan(table).any() and min(down.min(), across.min()) >= 0:  # each cell once
            return pd.DataFrame(table, items.rename("item"), names.rename(columns))
    return values.astype(float).groupby([rows["item"], rows[columns]]).mean().unstack()


@cache
def t_quantile(n: int) -> float:
    return float(special.stdtrit(n - 1, 0.975))


def spread(draws: np.ndarray, n: int) -> float:
    """The standard error, without the bootstrap's shrinkage in small samples."""
    finite = draws[1:]
    if not (known := np.isfinite(finite)).all():
        finite = finite[known]
    if not len(finite):
        return 0.0
    variance = np.square(finite - finite.sum() / len(finite)).sum() / len(finite)
    return math.sqrt(variance) * math.sqrt(n / max(n - 1, 1))


def undefined(reason: str, n: int = 0) -> Estimate:
    return Estimate(n=n, status="undefined", reason=reason)


def _wilson(value: float, error: float, n: int) -> tuple[float, float]:
    """Wilson's interval, at the sample size that the standard error implies."""
    if n == 1:
        return 0.0, 1.0
    effective = value * (1 - value) / error**2 if error > 1e-9 and 0 < value < 1 else n
    k = t_quantile(n) ** 2 / effective
    centre, half = value + k / 2, math.sqrt(k * value * (1 - value) + k * k / 4)
    low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
    return min(max(low, 0), value), max(min(high, 1), value)


def proportion(draws: np.ndarray, n: int) -> Estimate:
    """A value in 0..1. Unlike percentiles, its interval keeps width and coverage near the ends."""
    if n == 0 or math.isnan(draws[0]):
        return undefined("There are no images to score.")
    value = min(max(float(draws[0]), 0), 1)
    return Estimate(value, *_wilson(value, spread(draws, n), n), n, draws)


def tuned_proportion(draws: np.ndarray, n: int) -> Estimate:
    """A proportion at the best of many thresholds, chosen anew in each draw.

    Choosing flatters the value, by about as much as it flatters the draws over the value. The
    value stays as its definition has it; the interval reaches down by that much more.
    """
    estimate = proportion(draws, n)
    optimism = max(float(np.nanmean(draws)) - estimate.value, 0)
    return replace(estimate, low=max(estimate.low - optimism, 0))


def mean_of_proportions(values: np.ndarray) -> Estimate:
    """The mean of independent values in 0..1, such as participants' accuracies."""
    value, n = float(values.mean()), len(values)
    return Estimate(value, *_wilson(value, float(values.std()) / math.sqrt(max(n - 1, 1)), n), n)


def percentile(draws: np.ndarray, n: int, bounds: tuple[float, float]) -> Estimate:
    """Any other value, with percentiles widened for small samples (Hesterberg 2015).

    If all draws agree, the interval allows for the share of items that `n` could have missed,
    lying anywhere within `bounds`.
    """
    value = float(draws[0])
    if n == 0 or not np.isfinite(value):
        return undefined("The statistic has no value on these images.", n)
    if spread(draws, n) > 1e-9:
        tail = special.ndtr(-t_quantile(n) * np.sqrt(n / (n - 1)))
        low, high = np.quantile(draws[np.isfinite(draws)], [tail, 1 - tail])
    else:
        unseen = 1 / (1 + n / t_quantile(n) ** 2) if n > 1 else 1
        low, high = (value + unseen * (bound - value) for bound in bounds)
    return Estimate(value, min(float(low), value), max(float(high), value), n, draws)
