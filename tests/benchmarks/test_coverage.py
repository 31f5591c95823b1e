"""Seeded simulations through each benchmark's own scoring: do 95% intervals hold the truth?"""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from seealike.benchmarks.base import Scoring
from seealike.benchmarks.localization import Localization
from seealike.benchmarks.masking import Masking
from seealike.benchmarks.metamers import Metamers
from seealike.benchmarks.scrambling import Scrambling
from seealike.core.records import Result, Subject
from seealike.stats.bootstrap import Bootstrap
from seealike.stats.ranks import paired_difference

IMAGES, STUDIES = 400, 1000
ITEMS = [f"{index:03}" for index in range(IMAGES)]


def trials(right, **columns):
    """`right` maps each condition to whether each image's answer is."""
    targets = np.tile(np.arange(IMAGES) % 16, len(right))
    return pd.DataFrame(
        {
            "item": ITEMS * len(right),
            "condition": np.repeat(list(right), IMAGES),
            "target": targets,
            "response": np.where(np.concatenate(list(right.values())), targets, -1),
            **columns,
        }
    )


def scrambling(rng, ease):
    rates = {"intact": 1, "tiles/4": 0.5, "seams/4": 0.9, "phase/90": 0.5}
    rows = trials({name: rng.random(IMAGES) < rate * ease for name, rate in rates.items()})
    truth = (0.5 * 2 / 3 - 1 / 16) / (0.9 * 2 / 3 - 1 / 16)
    return Scrambling(grids=4, phases=90), {"trials": rows}, truth


def masking(rng, ease):
    survives = rng.random(IMAGES)
    right = {f"occlusion/{count}": survives < rate for count, rate in ((10, 0.8), (20, 0.5))}
    rows = trials({"intact": rng.random(IMAGES) < ease, **right}, probability=0.5)
    return Masking(rankings="occlusion", counts="10,20"), {"trials": rows, "measures": rows}, 0.35


def metamers(rng, ease):
    rates = {"natural": 1, "early": 0.9, "late": 0.15}
    seen = [
        trials({s: rng.random(IMAGES) < rate * ease for s, rate in rates.items()}, observer=o)
        for o in "abc"
    ]
    made = seen[0][IMAGES:].assign(stage=lambda rows: rows["condition"], accepted=True, copy=False)
    return Metamers(panel="a,b,c"), {"trials": pd.concat(seen), "measures": made}, 0.525 * 2 / 3


def localization(rng, ease):
    """An image is a hit at the levels near its own best one, and nearer for a stricter overlap."""
    distance = np.abs(np.arange(255) - rng.normal(127, 50, (IMAGES, 1)))
    reach = np.array([70, 45, 25])
    reached = (distance[..., None] < reach).sum(2) * (rng.random(IMAGES) < ease)[:, None]
    rows = pd.DataFrame(
        {"item": ITEMS, "any": list(reached), "largest": list(reached), "inside": ""}
    )
    return Localization(), {"measures": rows}, (2 * ndtr(reach / 50) - 1).mean() * 2 / 3


@pytest.mark.parametrize("simulate", [scrambling, masking, metamers, localization])
def test_headlines_cover_the_truth_and_equal_models_rarely_differ(simulate):
    rng, bootstrap, found = np.random.default_rng(0), Bootstrap(ITEMS, 400), []
    notes = {"stages": ["early", "late"]}
    result = Result.model_construct(subject=Subject(name="model"), choices=16, notes=notes)
    for _ in range(STUDIES):
        benchmark, tables, truth = simulate(rng, rng.beta(2, 1, IMAGES))
        found.append(next(benchmark.score(Scoring(result, tables, bootstrap, []))).estimate)
    covered = np.mean([e.low <= truth <= e.high for e in found])
    differ = np.mean([paired_difference(a, b)[-1] < 0.05 for a, b in pairwise(found)])
    print(f"{simulate.__name__}: coverage {covered:.3f}, equal models differ {differ:.3f}")
    assert 0.93 <= covered <= 0.97
    assert differ <= 0.065
