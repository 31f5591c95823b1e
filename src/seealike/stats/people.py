"""Scores from studies, with intervals over participants and items."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seealike.core.records import Estimate
from seealike.stats.bootstrap import Bootstrap, percentile
from seealike.stats.consistency import kappa, mean_of_defined, over_observers


class Sample:
    """Trials with the columns `observer`, `item`, `condition` and `right`, resampled both ways."""

    def __init__(self, trials: pd.DataFrame, bootstrap: Bootstrap) -> None:
        self.bootstrap, self.people = bootstrap, bootstrap.of(trials["observer"])
        self.by_condition = dict(iter(trials.groupby("condition", sort=False)))
        self._alone = np.eye(len(self.people.items), dtype=bool)

    def images(self, conditions: Sequence[str]) -> int:
        return len({item for name in conditions for item in self.by_condition[name]["item"]})

    def _totals(self, condition: str, *columns: str) -> list[np.ndarray]:
        """Draws x people: the number of trials, then the sum of each column."""
        rows = self.by_condition[condition]
        places, items = pd.factorize(rows["item"])
        cells = np.zeros((len(items), 1 + len(columns), len(self.people.items)), np.uint16)
        values = np.column_stack([np.ones(len(rows), bool), *(rows[column] for column in columns)])
        who = self.people.items.get_indexer(rows["observer"])
        np.add.at(cells.swapaxes(1, 2), (places, who), values.astype(np.uint16))
        return np.hsplit(
            self.bootstrap.totals(items, cells.reshape(len(items), -1)), 1 + len(columns)
        )

    def accuracy(self, condition: str, column: str = "right") -> np.ndarray:
        """Draws of the proportion correct, pooled over people."""
        seen, right = self._totals(condition, column)
        return over_observers(right / np.maximum(seen, 1), self._alone, self.people, seen)

    def gap(self, condition: str) -> np.ndarray:
        """Draws of the model's accuracy minus people's, on the same trials."""
        seen, theirs, models = self._totals(condition, "right", "model_right")
        return over_observers(
            (models - theirs) / np.maximum(seen, 1), self._alone, self.people, seen
        )

    def error_consistency(self, conditions: Sequence[str]) -> np.ndarray:
        """Draws of kappa between the model and each person, over conditions and then people."""
        kappas = []
        for condition in conditions:
            seen, *sums = self._totals(condition, "right", "model_right", "both_right")
            a, b, both = (total / np.maximum(seen, 1) for total in sums)
            kappas.append(kappa(a, b, a + b - 2 * both))
        return over_observers(mean_of_defined(kappas), self._alone, self.people)


def mean_distance(gaps: np.ndarray, n: int) -> Estimate:
    """The mean size of the gaps between two curves, from conditions x draws.

    Noise alone gives a gap some size. So wherever a gap could be zero, the interval reaches down
    by what noise would add.
    """
    estimate = percentile(np.where(gaps[:, :1] < 0, -gaps, gaps).mean(0).clip(0), n, (0, 1))
    error = np.nanstd(gaps, axis=1)
    noise = np.sqrt(2 / np.pi) * error * (np.abs(gaps[:, 0]) < 2 * error)
    return replace(estimate, low=max(estimate.low - float(noise.mean()), 0))
