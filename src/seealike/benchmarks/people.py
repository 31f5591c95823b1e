"""Scoring a model beside the people who saw its masked or scrambled stimuli."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from seealike.benchmarks.base import Headline, Plot, Scoring, correct
from seealike.core.records import Score
from seealike.stats.bootstrap import percentile, proportion, undefined
from seealike.stats.people import Sample, mean_distance

PLOT = Plot("human_accuracy", "level", "accuracy")


def headline(title: str) -> Headline:
    return Headline(
        "error_consistency",
        f"{title}, with people",
        higher_is_better=True,
        meaning="Whether the model and each person are right and wrong on the same stimuli beyond "
        "chance (Cohen's kappa), averaged over conditions. The distance is the mean gap between "
        "their accuracy curves.",
        evidence="human",
    )


def join(humans: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """People's trials on this model's stimuli, under this model's names for the conditions."""
    theirs = humans[["observer", "stimulus", "item", "response", "condition"]]
    joined = theirs.merge(
        own[["stimulus", "item", "condition", "target"]],
        on=["stimulus", "item"],
        suffixes=("_shown", ""),
    )
    # Two conditions can have the same pixels. A trial belongs to the one that it was planned as.
    planned = [
        f"/{shown}".endswith(f"/{name}")
        for shown, name in joined[["condition_shown", "condition"]].to_numpy()
    ]
    joined = joined[np.array(planned, bool)].drop_duplicates(["observer", "item"])
    return joined.assign(right=correct(joined))


def versus_people(scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
    own = scoring.tables["trials"]
    own = own.assign(model_right=correct(own))
    # A condition counts only if it is this model's throughout, not on a chance few images.
    planned = humans["study"] + humans["condition"]
    foreign = planned.isin(planned[~humans["stimulus"].isin(own["stimulus"])])
    trials = join(humans[~foreign], own).merge(own[["item", "condition", "model_right"]])
    shown = set(trials["condition"]) - {"intact"}
    if not (disturbed := [name for name in own["condition"].unique() if name in shown]):
        return
    sample = Sample(
        trials.assign(both_right=trials["right"] & trials["model_right"]), scoring.bootstrap
    )
    n, kappas = sample.images(disturbed), sample.error_consistency(disturbed)
    estimate = percentile(kappas, n, (-1, 1))
    if np.isnan(kappas[0]):
        estimate = undefined("It is 0/0: both are always right, or both always wrong.", n)
    yield Score("error_consistency", estimate, evidence="human", chance=0)

    distance = mean_distance(np.array([sample.gap(name) for name in disturbed]), n)
    yield Score("human_distance", distance, evidence="human")
    for name in [*{"intact"} & set(sample.by_condition), *disturbed]:
        kind, _, level = name.partition("/")
        n, chance, x = sample.images([name]), 1 / scoring.result.choices, float(level or np.nan)
        theirs, models = (proportion(sample.accuracy(name, c), n) for c in ("right", "model_right"))
        yield Score("human_accuracy", theirs, name, "human", chance, panel=kind, x=x)
        yield Score("matched_accuracy", models, name, "model", chance, panel=kind, x=x)
