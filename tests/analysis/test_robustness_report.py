import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import planted
from seealike.analysis.report.robustness import robustness_sections
from seealike.core.records import Estimate, Subject


def test_a_relation_that_only_adversarial_training_makes_is_not_claimed_within_the_groups():
    names, group = [f"m{i}" for i in range(16)], np.arange(16) // 8
    robust = 0.5 * group + np.arange(16) % 8 / 100
    recognised = 0.3 + 0.4 * group + np.tile([3, 7, 0, 4, 6, 1, 5, 2], 2) / 100
    column = SimpleNamespace(
        label="metamers",
        benchmark=SimpleNamespace(name="metamers"),
        people=False,
        entries={
            n: SimpleNamespace(headline=Estimate(v)) for n, v in zip(names, recognised, strict=True)
        },
    )
    scores = {"model": names, "value": robust, "condition": "", "status": "ok"}
    board = SimpleNamespace(
        columns=[column],
        mean_ranks=dict.fromkeys(names),
        subjects={
            n: Subject(name=n, key=n, about={"regime": "adversarial" * g})
            for n, g in zip(names, group, strict=True)
        },
        scores=pd.DataFrame(scores | {"column": "robustness", "metric": "robust_accuracy"}),
    )
    (section,) = robustness_sections(board)
    assert section.tables[0].rows["rho"][0] == pytest.approx(stats.spearmanr(robust, recognised)[0])
    assert ["have more recognisable" in finding for finding in section.findings] == [
        True,
        False,
        False,
    ]
    assert "proxy" in section.title


def test_the_adl_table_is_redrawn(finished, tmp_path):
    script = Path(__file__).parents[2] / "analysis" / "adl_table.py"
    subprocess.run([sys.executable, script, finished.page.parent, "--out", tmp_path], check=True)
    rows = pd.read_csv(tmp_path / "adl_table.csv").set_index(["model", "metric"])["value"]
    for model in ("conv", "coarse"):
        assert rows[model, "Top-1 Loc"] == pytest.approx(
            planted.value(finished, model, "top1_loc").value
        )
    assert ("centre baseline", "MaxBoxAccV2") in rows
    assert (tmp_path / "adl_table.pdf").exists()
