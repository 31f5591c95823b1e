from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from seealike.stats.participants import agreement, paired


def test_the_paired_test_is_scipys():
    a, b = map(pd.Series, np.random.default_rng(0).normal([[0], [0.4]], size=(2, 15)))
    theirs = stats.ttest_rel(a, b)
    expected = ((a - b).mean(), *theirs.confidence_interval(), 15, theirs.pvalue)
    assert paired(a, b) == pytest.approx(expected)


def descriptions(rng, people=12, concepts=6):
    """Each person has a habit of their own, which makes all their cosines move together."""
    habits = rng.uniform(0, 2, people).repeat(concepts)[:, None]
    vectors = rng.normal(size=(people * concepts, 30)) / 4 + habits * np.tile(
        np.eye(concepts, 30), (people, 1)
    )
    who, what = np.divmod(np.arange(people * concepts), concepts)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), pd.Series(who), pd.Series(what)


def test_agreement_is_the_mean_cosine_between_different_people():
    vectors, people, concepts = descriptions(np.random.default_rng(0))
    people[6] = 0  # one person has described concept 0 twice
    means = [
        np.mean(
            [vectors[i] @ vectors[j] for i, j in combinations(rows, 2) if people[i] != people[j]]
        )
        for rows in concepts.groupby(concepts).groups.values()
    ]
    assert agreement(vectors, people, concepts).mean() == pytest.approx(np.mean(means))
    assert abs(agreement(vectors, people, 0 * concepts, unlike=concepts).mean()) < 0.05


def test_equal_conditions_differ_in_agreement_about_five_percent_of_the_time():
    rng = np.random.default_rng(0)
    p = [paired(*(agreement(*descriptions(rng)) for _ in "ab"))[-1] for _ in range(300)]
    assert 0.02 <= np.mean(np.less(p, 0.05)) <= 0.09
