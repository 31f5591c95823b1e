import numpy as np
import pytest
from scipy import stats

from seealike import Power, SeealikeError


def test_power_for_accuracy_equals_the_noncentral_t():
    plan = Power(
        difference=0.05, baseline=0.5, participant_sd=0.08, participants=(10, 40), trials=(20, 200)
    )
    for people, trials, power in plan.simulate().itertuples(index=False):
        variance = 0.08**2 + (0.5 * 0.5 + 0.55 * 0.45 - 2 * 0.08**2) / trials
        shift = 0.05 / np.sqrt(variance / people)
        assert power == pytest.approx(
            stats.nct.sf(stats.t.isf(0.025, people - 1), people - 1, shift), abs=0.03
        )


def test_power_for_consistency_equals_a_simulation_of_every_trial():
    rng, gains = np.random.default_rng(0), []
    for _ in range(1500):
        a, b, *own = rng.random((7, 320)) < 0.75
        draw = rng.random((5, 320))
        people = np.where(draw < 0.2, a, np.where(draw < 0.5, b, own))
        p = people.mean(1)
        kappa = [1 - (people != m).mean(1) / (p + m.mean() - 2 * p * m.mean()) for m in (a, b)]
        gains.append((kappa[1] - kappa[0]).mean())
    assert np.mean(gains) == pytest.approx(0.1, abs=0.005)
    plan = Power(
        difference=0.1, measure="error_consistency", participant_sd=0, participants=5, trials=320
    )
    assert plan.simulate()["power"][0] == pytest.approx(
        np.mean(gains > 1.96 * np.std(gains)), abs=0.04
    )


def test_an_impossible_plan_is_refused():
    with pytest.raises(SeealikeError, match="leave room"):
        Power.parse({"difference": 0.2, "baseline": 0.9}, "power")
