"""The analyses of variance of Feather et al. (2023), with their permutation tests.

Degrees of freedom have no sphericity correction, since the p values do not use them.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from seealike.core.keys import rng_for

PERMUTATIONS = 10_000
AT_ONCE = 500


class Effect(NamedTuple):
    effect: str
    f: float
    df1: int
    df2: int
    p: float
    eta_squared: float  # partial
    reason: str = ""


Terms = tuple[np.ndarray, np.ndarray, int, int]  # sums of squares of effect and error; their df


def _squares(data: np.ndarray, kept: str) -> np.ndarray:
    """The uncorrected sum of squares of the means over all axes but `kept`, of axes `xabc`."""
    sums = np.einsum(f"x{'abc'[: data.ndim - 1]}->x{kept}", data).reshape(len(data), -1)
    return np.einsum("xi,xi->x", sums, sums) * sums.shape[1] / data[0].size


def _between(data: np.ndarray) -> Terms:
    """Groups x participants."""
    _, groups, n = data.shape
    of_groups = _squares(data, "a")
    effect, error = of_groups - _squares(data, ""), _squares(data, "ab") - of_groups
    return effect, error, groups - 1, groups * (n - 1)


def _within(data: np.ndarray) -> Terms:
    """Participants x levels."""
    _, n, k = data.shape
    effect = _squares(data, "b") - _squares(data, "")
    return effect, _squares(data, "ab") - _squares(data, "a") - effect, k - 1, (k - 1) * (n - 1)


def _mixed_interaction(data: np.ndarray) -> Terms:
    """Groups x participants x stages."""
    _, groups, n, k = data.shape
    s = {kept: _squares(data, kept) for kept in ("", "a", "c", "ab", "ac", "abc")}
    effect, error = s["ac"] - s["a"] - s["c"] + s[""], s["abc"] - s["ab"] - s["ac"] + s["a"]
    return effect, error, (groups - 1) * (k - 1), groups * (n - 1) * (k - 1)


def _within_interaction(data: np.ndarray) -> Terms:
    """Participants x models x stages."""
    _, n, m, k = data.shape
    s = {kept: _squares(data, kept) for kept in ("", "a", "b", "c", "ab", "ac", "bc", "abc")}
    effect = s["bc"] - s["b"] - s["c"] + s[""]
    error = s["abc"] - s["ab"] - s["ac"] + s["a"] - effect
    return effect, error, (m - 1) * (k - 1), (m - 1) * (k - 1) * (n - 1)


@lru_cache(maxsize=4)
def _shuffles(rows: int, columns: int, across: bool) -> np.ndarray:
    """Flat indices that shuffle within each row and, if `across`, the rows too."""
    rng = rng_for("permutations", rows, columns, across)
    order = np.tile(np.arange(rows, dtype=np.int32), (PERMUTATIONS, 1))
    order = rng.permuted(order, axis=1) if across else order
    return rng.permuted(order[..., None] * columns + np.arange(columns, dtype=np.int32), axis=2)


def _test(
    name: str, terms: Callable[[np.ndarray], Terms], data: np.ndarray, rows: int, across: bool
) -> Effect:
    if not data.size:
        return Effect(name, np.nan, 0, 0, np.nan, np.nan, "No participant has every condition.")
    data = data - data.mean()
    (effect,), (error,), df1, df2 = terms(data[None])
    if df1 < 1 or df2 < 1:
        return Effect(
            name, np.nan, df1, df2, np.nan, np.nan, "It needs two levels and two participants."
        )
    if error < 1e-12:
        return Effect(name, np.nan, df1, df2, np.nan, np.nan, "The participants do not vary.")
    effect, as_large = max(effect, 0), 0
    for indices in np.split(_shuffles(rows, data.size // rows, across), PERMUTATIONS // AT_ONCE):
        null_effect, null_error, *_ = terms(data.ravel().take(indices).reshape(-1, *data.shape))
        # Ties count. Leaving them out would call three participants significant.
        as_large += (null_effect * error >= effect * null_error * (1 - 1e-9) - 1e-15).sum()
    f, p = effect / df1 / (error / df2), max(as_large, 1) / PERMUTATIONS
    return Effect(name, float(f), df1, df2, float(p), float(effect / (effect + error)))


def mixed(human: np.ndarray, model: np.ndarray) -> list[Effect]:
    """People against the model on each one's stimuli. Both are participants x stages."""
    data, rows = np.stack([human, model]), 2 * len(human)
    return [
        _test("observer", _between, data.mean(2), rows, across=True),
        _test("observer:stage", _mixed_interaction, data, rows, across=True),
    ]


def repeated(data: np.ndarray) -> list[Effect]:
    """Model against model, from participants x models x stages."""
    return [
        _test("model", _within, data.mean(2), len(data), across=False),
        _test("model:stage", _within_interaction, data, len(data), across=False),
    ]


def one_way(data: np.ndarray) -> list[Effect]:
    """The effect of stage, from participants x stages."""
    return [_test("stage", _within, data, len(data), across=False)]
