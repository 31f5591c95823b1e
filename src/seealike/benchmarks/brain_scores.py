"""From the brain benchmark's stored predictions to scores with intervals."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from seealike.benchmarks.base import Scoring
from seealike.core.records import Estimate, Score
from seealike.methods.voxels import held_out
from seealike.stats.bootstrap import Bootstrap, spread, t_quantile, undefined

METRIC = "brain_score"
TESTED = 0.1  # the share of the images in the test set of each of the library's splits


def _interval(draws: np.ndarray, n: int) -> Estimate:
    """About the value itself: resampling a split's few test images shifts a correlation's draws."""
    if not np.isfinite(value := float(draws[0])):
        return undefined("The responses or their predictions do not vary.", n)
    half = t_quantile(n) * spread(draws, n)
    return Estimate(value, value - half, value + half, n, draws)


def _over_splits(values: np.ndarray, n: int, scale: Callable = float) -> Estimate:
    """A mean over splits that overlap (Nadeau and Bengio 2003)."""
    if len(values := np.asarray(values, float)[np.isfinite(values)]) < 2:
        return undefined("The responses or their predictions do not vary.", n)
    error = values.std(ddof=1) * np.sqrt(1 / len(values) + TESTED / (1 - TESTED))
    ends = values.mean() + np.array([0, -1, 1]) * t_quantile(len(values)) * error
    value, low, high = (float(scale(end)) for end in ends.clip(-1, 1))
    return Estimate(value, low, high, n)


def _reliability(value: float, n: int) -> Estimate:
    """With Fisher's interval for one unit's correlation between halves, stepped up again."""
    centre = np.arctanh(min(value / (2 - value), 1 - 1e-9))
    r = np.tanh(centre + np.array([-1, 1]) * t_quantile(n) / np.sqrt(n - 3))
    low, high = 2 * r / (1 + r)
    return Estimate(value, float(low), max(float(high), value), n)


def correlation_draws(tested: pd.DataFrame, bootstrap: Bootstrap) -> np.ndarray:
    """The library's raw score in each draw of images: the median unit's r, over the splits."""
    splits = []
    with warnings.catch_warnings(action="ignore"):  # a draw can leave a split too few images
        for _, rows in tested.groupby("split"):
            x, y = (
                np.stack(rows[side].to_list()).astype(float) for side in ("predicted", "recorded")
            )
            x, y = x - x.mean(axis=0), y - y.mean(axis=0)
            counts = bootstrap.counts[:, bootstrap.items.get_indexer(rows["item"])]
            medians = []
            for block in np.array_split(counts, 1 + len(counts) * x.shape[1] // 2**20):
                weights = block / block.sum(axis=1, keepdims=True)
                a, b, aa, bb, ab = (weights @ term for term in (x, y, x * x, y * y, x * y))
                varies = (aa - a * a > 1e-9 * aa) & (bb - b * b > 1e-9 * bb)
                r = np.where(varies, (ab - a * b) / np.sqrt((aa - a * a) * (bb - b * b)), np.nan)
                medians.append(np.median(r, axis=1))
                gaps = np.isnan(medians[-1])  # the slower median only where it is needed
                medians[-1][gaps] = np.nanmedian(r[gaps], axis=1)
            splits.append(np.concatenate(medians))
        return np.nanmean(splits, axis=0)


def _summary(scores: dict[str, Estimate], n: int, stages: dict[str, str]) -> Iterator[Score]:
    mean = undefined("A region has no score.")
    if all(estimate.status == "ok" for estimate in scores.values()):
        mean = _interval(np.mean([estimate.draws for estimate in scores.values()], axis=0), n)
    chosen = ", ".join(f"{stage} for {region}" for region, stage in stages.items())
    yield Score(METRIC, replace(mean, reason=mean.reason or f"the stage is {chosen}."), ceiling=1)
    yield from (Score(METRIC, estimate, region, ceiling=1) for region, estimate in scores.items())


def _curve(region: str, estimates: dict[str, Estimate]) -> Iterator[Score]:
    for x, (stage, estimate) in enumerate(estimates.items(), 1):
        yield Score("stage_fit", estimate, f"{region}/{stage}", panel=region, x=x)


def score_pictures(scoring: Scoring) -> Iterator[Score]:
    measures, tested = scoring.tables["measures"], scoring.tables["predictions"]
    scores, others = {}, []
    for row in measures.itertuples():
        rows = tested[tested["region"] == row.region]
        bootstrap = scoring.bootstrap.of(rows["item"])
        r, n = correlation_draws(rows, bootstrap), len(bootstrap.items)

        def ceiled(r: np.ndarray, ceiling: float = row.ceiling) -> np.ndarray:
            return r * abs(r) / ceiling  # the library's r squared, but a negative r stays negative

        scores[row.region] = _interval(ceiled(r), n)
        estimates = {
            "whole_set_score": _over_splits(row.whole_set, row.images, ceiled),
            "correlation": _interval(r, n),
            "ceiling": _reliability(row.ceiling, row.images),
        }
        others += [Score(metric, estimate, row.region) for metric, estimate in estimates.items()]
        fits = scoring.tables["stages"].query("region == @row.region").set_index("stage")["splits"]
        curve = {stage: _over_splits(fit, row.images // 2) for stage, fit in fits.items()}
        others += _curve(row.region, curve)
    stages = dict(zip(measures["region"], measures["stage"], strict=True))
    yield from _summary(scores, tested["item"].nunique(), stages)
    yield from others


def score_sounds(scoring: Scoring) -> Iterator[Score]:
    table = scoring.tables["stages"]
    bootstrap = scoring.bootstrap.of(table["participant"])

    def means(values: pd.DataFrame) -> dict[str, Estimate]:
        draws = bootstrap.means(values).T
        return {name: _interval(draws[i], len(values)) for i, name in enumerate(values)}

    scores, stages, others = {}, {}, []
    for region, rows in table.groupby("region", sort=False):
        stages[region], values = held_out(rows)
        reliability = rows.groupby("participant")["reliability"].first()
        found = means(pd.DataFrame({"score": values, "reliability": reliability}))
        scores[region] = found["score"]
        others.append(Score("ceiling", found["reliability"], region))
        fits = rows.pivot(index="participant", columns="stage", values="value")
        others += _curve(region, means(fits[rows["stage"].unique()]))
    yield from _summary(scores, len(bootstrap.items), stages)
    yield from others
