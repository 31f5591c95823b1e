from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from seealike.methods import spool
from seealike.methods.criteria import MEASURES, null_maxima, similarity


def by_scipy(a, b):
    a, b = a.astype(float), b.astype(float)
    return {
        "spearman": stats.spearmanr(a, b).statistic,
        "pearson": stats.pearsonr(a, b).statistic,
        "snr": 10 * np.log10(np.linalg.norm(a) / np.linalg.norm(a - b)),
    }


@pytest.mark.parametrize("seed", range(5))
def test_measures_and_null_equal_a_loop_over_pairs(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "COLUMNS_AT_ONCE", 64)
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(11, 300)) + rng.normal(size=300)) * rng.uniform(0.5, 2, (11, 1))
    rows = rows.clip(0).astype(np.float32)  # half are tied at zero
    pairs = [by_scipy(a, b) for a, b in permutations(rows, 2)]

    null, first = null_maxima(iter(rows), len(rows), tmp_path), similarity(rows[0], rows[1])

    for measure in MEASURES:
        assert first[measure] == pytest.approx(pairs[0][measure], abs=1e-9)
        assert null[measure] == pytest.approx(max(pair[measure] for pair in pairs), abs=1e-5)
    assert list(tmp_path.iterdir()) == []


def test_all_zero_activations_score_zero(tmp_path):
    rows = np.array([[0, 0, 0], [1, 2, 4]], np.float32)
    assert [similarity(*rows)[measure] for measure in MEASURES] == [0, 0, 0]
    assert list(null_maxima(rows, 2, tmp_path).values()) == [0, 0, 0]
