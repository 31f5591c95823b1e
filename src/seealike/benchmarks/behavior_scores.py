"""Scoring one observer's 16-way trials beside people's.

Each metric is computed per condition, then averaged over conditions, observers and data sets, in
that order and unweighted, as Geirhos et al. (2021) do.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from seealike.benchmarks.base import Scoring
from seealike.core.records import Estimate, Evidence, Score
from seealike.stats.bootstrap import percentile, proportion, undefined
from seealike.stats.consistency import agreement, mean_of_defined, over_observers

PAIRED = (
    "error_consistency",
    "max_error_consistency",
    "observed_consistency",
    "accuracy_difference",
)
NO_PAIR = "There is one participant, and agreement between people needs two."
NO_KAPPA = "It is 0/0: in every condition, both observers are always right or both always wrong."


def _estimate(metric: str, draws: np.ndarray, n: int) -> Estimate:
    if np.isnan(draws[0]):
        return undefined(
            "No answer was the shape or the texture." if "shape" in metric else NO_KAPPA, n
        )
    if metric in ("accuracy", "observed_consistency", "shape_bias"):
        return proportion(draws, n)
    return percentile(draws, n, (-1 if metric == "error_consistency" else 0, 1))


class _Set:
    """One data set. Its `subjects` are the model alone or, in the human row, every person."""

    def __init__(self, name: str, images: pd.DataFrame, scoring: Scoring, fixed: bool) -> None:
        self.name, self.images, self.bootstrap = name, images, scoring.bootstrap
        humans = scoring.tables["humans"]
        humans = humans[humans["item"].isin(images.index)]
        self.is_human = scoring.result.subject.kind == "human"
        own = humans if self.is_human else scoring.tables["trials"]
        self.subjects, self.people = (
            rows.pivot(index="item", columns="observer", values="response").reindex(images.index)
            for rows in (own, humans)
        )
        k = self.people.shape[1]
        self.drawn = None if fixed else self.bootstrap.of(self.people.columns)
        self.alone = np.eye(k, dtype=bool)  # who is part of each column, of subjects and of pairs
        if self.is_human:
            self.pairs = left, right = np.triu_indices(k, 1)
            self.paired = self.alone[:, left] | self.alone[:, right]
        else:
            self.pairs = np.zeros(k, int), np.arange(1, k + 1)
            self.paired, self.alone = self.alone, np.zeros((0, 1), bool)

    def per_condition(self, images: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each metric as draws x subjects, or draws x pairs. Images resample within a condition."""
        bootstrap, target = self.bootstrap.of(images.index), images["target"].to_numpy()[:, None]
        right = self.subjects.loc[images.index].to_numpy() == target
        metrics = {"accuracy": bootstrap.totals(images.index, right) / len(images)}
        if len(self.pairs[0]):
            if not self.is_human:
                right = np.hstack([right, self.people.loc[images.index].to_numpy() == target])
            metrics |= agreement(bootstrap, images.index, right, self.pairs)
        return metrics

    def collapse(self, metric: str, values: np.ndarray) -> np.ndarray:
        return over_observers(
            values, self.alone if metric == "accuracy" else self.paired, self.drawn
        )

    def shape_bias(self, images: pd.DataFrame) -> np.ndarray:
        """Shape answers among shape and texture answers, pooled over trials and people."""
        answers, bootstrap = (
            self.subjects.loc[images.index].to_numpy(),
            self.bootstrap.of(images.index),
        )
        shape, texture = (
            bootstrap.totals(images.index, answers == images[column].to_numpy()[:, None])
            for column in ("target", "texture")
        )
        either = shape + texture
        return over_observers(shape / np.maximum(either, 1), self.alone, self.drawn, either)


def score_behavior(scoring: Scoring, fixed: bool) -> Iterator[Score]:
    stimuli = scoring.tables["measures"].set_index("item").query("scored")
    own: Evidence = "human" if scoring.result.subject.kind == "human" else "model"
    by_set: dict[str, list[tuple[np.ndarray, int]]] = defaultdict(list)
    skipped = total = 0

    def scores(
        draws: dict[str, np.ndarray], n: int, condition: str, x: float = np.nan
    ) -> Iterator[Score]:
        ceiling = draws["max_error_consistency"][0] if "error_consistency" in draws else np.nan
        for metric in draws:
            estimate = _estimate(metric, draws[metric], n)
            if metric == "error_consistency":
                if skipped and not condition and estimate.status == "ok":
                    note = f"{skipped} of {total} comparisons were 0/0, and were skipped."
                    estimate = replace(estimate, reason=note)
                yield Score(metric, estimate, condition, "human", 0, ceiling, x=x)
            else:
                chance = 1 / scoring.result.choices if metric == "accuracy" else np.nan
                yield Score(
                    metric, estimate, condition, "human" if metric in PAIRED else own, chance
                )

    for place, (name, images) in enumerate(stimuli.groupby("dataset")):
        data, kept = _Set(name, images, scoring, fixed), defaultdict(list)
        for condition, rows in images.groupby("condition"):
            metrics = data.per_condition(rows)
            if not rows["kept"].all():
                metrics = {"accuracy": metrics["accuracy"]}
            else:
                for metric, values in metrics.items():
                    kept[metric].append(values)
                kappas = metrics.get("error_consistency", np.zeros((1, 0)))[0]
                skipped, total = skipped + int(np.isnan(kappas).sum()), total + len(kappas)
            if condition != name:
                yield from scores(
                    {m: data.collapse(m, v) for m, v in metrics.items()}, len(rows), condition
                )
        draws = {metric: data.collapse(metric, mean_of_defined(v)) for metric, v in kept.items()}
        yield from scores(draws, n := int(images["kept"].sum()), name, place)
        for metric in draws:
            by_set[metric].append((draws[metric], n))

        conflict = images[(images["texture"] != "") & (images["texture"] != images["target"])]
        if len(conflict):
            by_set["shape_bias"].append((data.shape_bias(conflict), len(conflict)))
            yield from scores({"shape_bias": by_set["shape_bias"][-1][0]}, len(conflict), name)
            for shape, rows in conflict.groupby("target"):
                yield from scores(
                    {"shape_bias": data.shape_bias(rows)}, len(rows), f"{name}/{shape}"
                )

    overall = {m: mean_of_defined([draws for draws, _ in sets]) for m, sets in by_set.items()}
    sizes = {metric: sum(n for _, n in sets) for metric, sets in by_set.items()}
    for size in set(sizes.values()):
        yield from scores({m: overall[m] for m in overall if sizes[m] == size}, size, "")
    if "error_consistency" not in overall:
        absent = undefined(
            NO_PAIR if "accuracy" in overall else "Every condition is an excluded one."
        )
        if scoring.tables["humans"].empty:
            absent = Estimate(status="awaiting_people", reason="Give human trials with --humans.")
        yield Score("error_consistency", absent, evidence="human")
