"""Resampling source items, and the intervals that follow.

A statistic is computed once as an array over draws. Draw 0 is the data as they are.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from seealike.core.keys import rng_for
from seealike.core.records import Estimate

RESAMPLES = 2000
CELLS_AT_ONCE = 1 << 23


class Bootstrap:
    """Draws with replacement. They depend on the items alone, so all models share them."""

    def __init__(self, items: Iterable[str], resamples: int = RESAMPLES) -> None:
        self.items = pd.Index(sorted(set(items)), dtype=object)
        n = len(self.items)
        rng = rng_for("bootstrap", self.items.tolist())
        self.counts = np.ones((1 + resamples, n), np.uint8)
        for draw in self.counts[1:]:
            draw[:] = np.bincount(rng.integers(n, size=n), minlength=n)

    def totals(self, items: Iterable[str], values: np.ndarray) -> np.ndarray:
        """Each draw's column sums of `values`, which has one row for each of `items`."""
        places = self.items.get_indexer(pd.Index(items, dtype=object))
        if (places < 0).any() or len(set(places)) < len(places):
            raise ValueError("The rows must be distinct items of this bootstrap.")
        order = np.argsort(places)  # so that the order of the rows cannot touch the rounding
        places, values = places[order], np.asarray(values, np.float64)[order]
        blocks = np.array_split(self.counts, 1 + self.counts.size // CELLS_AT_ONCE)
        return np.concatenate([block[:, places].astype(np.float64) @ values for block in blocks])

    def means(self, table: pd.DataFrame) -> np.ndarray:
        """Each draw's column means of a table with a row per item. NaN is a missing value."""
        values = table.to_numpy(np.float64)
        present = ~np.isnan(values)
        both = self.totals(table.index, np.hstack([np.where(present, values, 0), present]))
        with np.errstate(invalid="ignore"):
            return np.divide(*np.hsplit(both, 2))


def by_item(rows: pd.DataFrame, values: pd.Series, columns: str = "condition") -> pd.DataFrame:
    """A row per item and a column per condition. Repeated rows are averaged, not counted again."""
    return values.astype(float).groupby([rows["item"], rows[columns]]).mean().unstack()


@cache
def t_quantile(n: int) -> float:
    return float(special.stdtrit(n - 1, 0.975))


def spread(draws: np.ndarray, n: int) -> float:
    """The standard error, without the bootstrap's shrinkage in small samples."""
    finite = draws[1:][np.isfinite(draws[1:])]
    return float(finite.std() * np.sqrt(n / max(n - 1, 1))) if len(finite) else 0.0


def undefined(reason: str, n: int = 0) -> Estimate:
    return Estimate(n=n, status="undefined", reason=reason)


def proportion(draws: np.ndarray, n: int) -> Estimate:
    """A value in 0..1 with Wilson's interval, at the sample size that the draws' spread implies.

    Unlike percentiles, this keeps its width and its coverage near 0 and 1.
    """
    value = float(np.clip(draws[0], 0, 1))
    if n == 0 or np.isnan(value):
        return undefined("There are no images to score.")
    if n == 1:
        return Estimate(value, 0, 1, n, draws)
    error = spread(draws, n)
    effective = value * (1 - value) / error**2 if error > 1e-9 else n
    k = t_quantile(n) ** 2 / effective
    centre, half = value + k / 2, np.sqrt(k * value * (1 - value) + k * k / 4)
    low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
    return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)), n, draws)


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
