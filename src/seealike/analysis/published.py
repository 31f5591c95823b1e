"""Human results that others have published for exactly the weights on a leaderboard.

`published.csv` has, from the data that Feather et al. (2023) released under the MIT licence, each
model's recognizability to people: the mean over its stages, and over the participants of all
experiments that had it. `analysis/metamer_curves.py` computes it.
"""

import csv
from functools import cache
from pathlib import Path

from seealike.core.records import Estimate, Subject

METRIC = "published_recognizability"


@cache
def _by_weights() -> dict[str, Estimate]:
    lines = Path(__file__).with_name("published.csv").read_text(encoding="utf-8").splitlines()
    return {
        weights: Estimate(float(row["value"]), float(row["low"]), float(row["high"]), int(row["n"]))
        for row in csv.DictReader(lines)
        for weights in row["weights"].split(";")
    }


def published(subject: Subject) -> Estimate | None:
    """Only for a library's own weights and preprocessing: a name alone proves nothing."""
    return _by_weights().get(subject.about["weights"]) if subject.about.get("stock") else None
