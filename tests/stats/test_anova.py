from itertools import product

import numpy as np
import pytest
from scipy import stats

from seealike.stats import anova

DATA = np.random.default_rng(0).random((8, 2, 2))


def test_two_by_two_effects_are_squared_t_statistics():
    a, b = DATA[:, 0], DATA[:, 1]
    for effects, test in (
        (anova.mixed(a, b), stats.ttest_ind),
        (anova.repeated(DATA), stats.ttest_rel),
    ):
        expected = [test(a @ weights, b @ weights).statistic ** 2 for weights in ([1, 1], [1, -1])]
        assert [effect.f for effect in effects] == pytest.approx(expected)


def test_the_permutation_p_is_the_exact_one():
    gain = DATA[:, 0, 0] - DATA[:, 1, 0]
    exact = np.mean(
        [abs(gain @ signs) >= abs(gain.sum()) - 1e-12 for signs in product([1, -1], repeat=8)]
    )
    assert anova.one_way(DATA[..., 0])[0].p == pytest.approx(exact, abs=0.015)


def test_three_participants_cannot_be_significant():
    (effect,) = anova.one_way(np.array([[0.9, 0.1], [0.8, 0.11], [0.95, 0.1]]))
    assert effect.p == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("data", [np.ones((5, 3)), DATA[:1, 0], DATA[:0, 0]])
def test_an_undefined_f_has_a_reason(data):
    (effect,) = anova.one_way(data)
    assert np.isnan([effect.f, effect.p]).all()
    assert effect.reason
