import numpy as np
import pytest
from scipy import stats

from seealike.stats import models_as_units
from seealike.stats.models_as_units import spearman, welch


def test_spearman_and_its_partial_form_equal_the_textbook():
    x, y, z = np.random.default_rng(0).normal(size=(3, 30)) + np.linspace(0, 4, 30)
    xy, xz, yz = (stats.spearmanr(*pair).statistic for pair in ((x, y), (x, z), (y, z)))
    assert spearman(x, y).value == pytest.approx(xy)
    assert spearman(x, y, z).value == pytest.approx(
        (xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2))
    )


def test_a_relation_that_accuracy_explains_goes_when_adjusted():
    rng = np.random.default_rng(1)
    accuracy = rng.normal(size=60)
    x, y = accuracy + 0.5 * rng.normal(size=(2, 60))
    assert spearman(x, y).p < 0.001
    adjusted = spearman(x, y, accuracy)
    assert adjusted.low < 0 < adjusted.high


def test_a_correlations_interval_covers_the_truth(monkeypatch):
    monkeypatch.setattr(models_as_units, "PERMUTATIONS", 1)
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (2000, 30))
    truth = 6 / np.pi * np.arcsin(0.3)
    assert 0.93 <= np.mean([(o := spearman(*s.T)).low <= truth <= o.high for s in samples]) <= 0.97


def test_few_constant_or_perfect_scores():
    steps = np.arange(6.0)
    assert "Too few models: 3" in spearman(steps[:3], steps[:3]).reason
    assert "does not vary" in spearman(steps, np.ones(6)).reason
    assert spearman(steps, steps).low < 0.9


def test_welch_equals_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(1, 1, 5), rng.normal(0, 3, 9)
    ours, theirs = welch(a, b), stats.ttest_ind(a, b, equal_var=False)
    assert (ours.low, ours.high, ours.p) == pytest.approx(
        (*theirs.confidence_interval(), theirs.pvalue)
    )
    assert "two models" in welch(a[:1], b).reason
    assert np.isnan(welch(np.ones(3), np.zeros(3)).p)
