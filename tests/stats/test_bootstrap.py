import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seealike.stats.bootstrap import Bootstrap, by_item, percentile, proportion
from seealike.stats.chance import near_chance
from seealike.stats.ranks import holm, paired_p, rank


def estimates(values, resamples=1000):
    """One estimate for each column of an items x columns array."""
    table = pd.DataFrame(values, index=[f"item{i}" for i in range(len(values))])
    draws = Bootstrap(table.index, resamples).means(table)
    return [proportion(column, len(table)) for column in draws.T]


@pytest.mark.parametrize(("n", "truth"), [(100, 0.5), (400, 0.05), (400, 0.8)])
def test_intervals_cover_the_truth(n, truth):
    found = estimates(np.random.default_rng(0).random((n, 2000)) < truth)
    assert 0.93 <= np.mean([e.low <= truth <= e.high for e in found]) <= 0.97


def test_a_plain_proportion_gets_wilsons_interval():
    (ours,) = estimates(np.arange(400)[:, None] < 100, 20_000)
    assert (ours.low, ours.high) == pytest.approx(
        stats.binomtest(100, 400).proportion_ci(method="wilson"), abs=1e-3
    )


@given(st.lists(st.sampled_from([0, 1 / 3, 1]), min_size=1, max_size=12))
def test_an_interval_holds_its_value_and_has_width(values):
    (share,) = estimates(np.array(values)[:, None], 200)
    for e in (share, percentile(share.draws, share.n, (0, 1))):
        assert -1e-9 <= e.low <= e.value <= e.high <= 1 + 1e-9
        assert e.high - e.low > 0.01


def test_repeated_and_shuffled_rows_change_nothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"item": list("abcdefgh"), "condition": "c", "right": rng.random(8)})
    messy = pd.concat([rows] * 4, ignore_index=True).sample(frac=1, random_state=0)
    clean, repeated = (Bootstrap(r["item"]).means(by_item(r, r["right"])) for r in (rows, messy))
    np.testing.assert_allclose(clean, repeated)


def test_equal_models_differ_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    found = estimates(rng.random((200, 4000)) < rng.beta(2, 1, (200, 1)))
    p = [paired_p(a, b) for a, b in zip(found[::2], found[1::2], strict=True)]
    assert 0.035 < np.mean(np.array(p) < 0.05) < 0.06


def test_ranks_tie_what_cannot_be_told_apart():
    base = np.arange(100) < 50
    close, far = np.arange(100) < 51, np.arange(100) < 90
    found = estimates(np.column_stack([base, base, close, far]))
    assert rank(found, True) == [(3.5, 2, 4), (3.5, 2, 4), (2, 2, 4), (1, 1, 1)]
    assert rank(found, False)[3] == (4, 4, 4)


def test_three_images_cannot_separate_two_models():
    assert paired_p(*estimates(np.array([[1, 0]] * 3))) == 0.25


def test_holm():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.005])
    np.testing.assert_allclose(adjusted, [0.06, np.nan, 0.03, 0.06, 0.02])


@pytest.mark.parametrize(
    ("targets", "responses", "expected"),
    [
        ("abcd" * 5, "abcd" * 5, False),
        ("a" * 18 + "bc", "a" * 20, True),
        ("a" * 9, "a" * 9, False),
        ("ab", "ab", True),
    ],
    ids=["right", "always the commonest class", "one class", "too few to tell"],
)
def test_near_chance(targets, responses, expected):
    trials = pd.DataFrame({"target": list(targets), "response": list(responses)})
    assert near_chance(trials.assign(item=range(len(trials))), 4) == expected


@pytest.mark.parametrize("kept", [12, 9])
def test_a_table_by_item_is_the_pivot_of_its_rows_in_any_order(kept):
    rows = pd.DataFrame({"item": [*"dbca"] * 3, "condition": np.repeat([*"zxy"], 4)})
    rows = rows.assign(value=np.arange(12.0)).sample(kept, random_state=0)
    expected = rows.pivot(index="item", columns="condition", values="value")
    pd.testing.assert_frame_equal(by_item(rows, rows["value"]), expected)
