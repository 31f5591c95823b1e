import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import planted
import seealike
from seealike.cli import main

HOSTILE = "=a_b & <i>50%</i> $\\input{x}$ [é|猫]#~^"
CELLS = {"fine 1": 8, "fine 2": 14, "fine 3": 16, "coarse 1": 56, "coarse 2": 74, HOSTILE: 112}


@pytest.fixture(scope="module")
def folder(blobs, tmp_path_factory):
    models = {name: planted.wrap(planted.hue_net(cell, gain=49)) for name, cell in CELLS.items()}
    settings, out = (
        {"masking.rankings": "occlusion", "masking.images": 32},
        tmp_path_factory.mktemp("six"),
    )
    planted.run(models, settings, benchmarks=["masking", "localization"], data=blobs, out=out)
    return out


@pytest.fixture(scope="module")
def report(folder):
    return seealike.compare(
        folder, groups={"fine": "fine*", "coarse": ["coarse*", HOSTILE]}, power=0.1
    )


def compile_latex(paper):
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "report"]
    for command in (latex, ["bibtex", "report"], latex, latex):
        done = subprocess.run(command, cwd=paper, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined" not in done.stdout


def test_planted_differences_are_found_and_ties_are_not(report):
    pairs = report.tables["localization-differences"].set_index(["model", "other"])
    assert len(pairs) == 15
    assert pairs.loc[("fine 1", HOSTILE), "p_holm"] < 0.001
    tie = pairs.loc[("fine 1", "fine 2")]
    assert (tie["difference"], tie["p"], tie["low"] < 0 < tie["high"]) == (0, 1, True)
    assert any(
        f.startswith("fine 1 and fine 2 cannot be told apart on localization")
        for f in report.findings
    )
    assert any(f.startswith("fine 3 is more human-like than coarse") for f in report.findings)


def test_groups_have_the_model_as_their_unit(report, folder):
    scores = seealike.load_results(folder).scores.query(
        "metric == 'max_box_acc_v2' and condition == ''"
    )
    values = scores.set_index("model")["value"][list(CELLS)]
    row = report.tables["groups"].set_index("benchmark").loc["localization"]
    assert (row["models"], row["other_models"]) == (3, 3)
    assert row["difference"] == pytest.approx(values[:3].mean() - values[3:].mean())


def test_benchmarks_are_correlated_across_models(report):
    headlines, (plain, adjusted) = (
        report.tables["headlines"],
        report.tables["correlations"].itertuples(),
    )
    assert plain.rho == pytest.approx(
        stats.spearmanr(headlines["masking"], headlines["localization"]).statistic
    )
    assert plain.low < plain.rho < plain.high
    assert (adjusted.adjusted_for, adjusted.models) == ("clean accuracy", 6)
    assert any(finding.startswith("Across 6 models") for finding in report.findings)


def test_named_models_are_ranked_alone_and_too_few_get_no_correlation(folder, tmp_path):
    report = seealike.compare(folder, ["fine 1", "coarse 2"], out=tmp_path)
    assert set(report.tables["ranks"]["model"]) == {"fine 1", "coarse 2"}
    assert "Too few models for a correlation: 2, and it needs 5." in report.findings


def test_the_page_works_offline_and_names_stay_text(report, open_page):
    page = open_page(report.page)
    assert page.locator(".findings li").all_text_contents() == report.findings
    assert HOSTILE in page.inner_text("#methods")
    assert page.locator("main i").count() == 0
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")


def test_each_figure_has_its_numbers_and_the_methods_have_the_real_settings(report):
    paper = report.page.with_name("paper")
    for chart in (chart for section in report.sections for chart in section.charts):
        assert (paper / "figures" / f"{chart.name}.pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(paper / "figures" / f"{chart.name}.csv")) == len(chart.rows)
    (chart,) = [
        c for section in report.sections for c in section.charts if c.name == "localization"
    ]
    drawn = chart.figure.axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(drawn, pd.read_csv(paper / "figures/localization.csv")["value"])
    methods = (paper / "methods.md").read_text()
    assert "cells of 32 x 32 pixels were filled with grey" in methods
    assert "not a research result" in methods
    assert r"=a\_b \& \<i\>" in (paper / "tables/ranks.md").read_text()


def test_the_latex_compiles_whatever_the_names(report):
    compile_latex(report.page.with_name("paper"))


def test_a_new_report_leaves_none_of_the_old_one_but_spares_other_files(folder, tmp_path):
    seealike.compare(folder, ["fine 1", "coarse 2"], out=tmp_path)
    (tmp_path / "paper/figures/mine.pdf").write_text("kept")
    seealike.compare(power=0.2, out=tmp_path)
    assert {path.stem for path in (tmp_path / "paper/figures").iterdir()} == {"power", "mine"}


def test_the_papers_analyses_run_on_its_tables(real_data, tmp_path, capsys):
    data = real_data / "feather2023"
    tables = [
        "--humans",
        str(data / "human_vision.csv"),
        "--observers",
        str(data / "cross_model_vision.csv"),
    ]
    assert (
        main(
            [
                "compare",
                *tables,
                "-m",
                "resnet50",
                "-m",
                "resnet50_l2_3_robust",
                "--out",
                str(tmp_path),
            ]
        )
        == 0
    )
    printed = " ".join(capsys.readouterr().out.split())
    for test in (
        "F(1, 42) = 554.92",
        "F(7, 294) = 290.21",
        "F(1, 19) = 242.22",
        "F(7, 133) = 91.06",
    ):
        assert test in printed
    compile_latex(tmp_path / "paper")


def test_the_papers_analyses_run_on_trials_of_our_own_metamers(finished, tmp_path):
    """Stand-ins for people never recognise the metamers of `conv`, and mostly those of `coarse`."""
    verdicts, rows = finished.measures("metamers").query("accepted"), []
    for person in range(6):
        for place, row in enumerate(verdicts.itertuples()):
            right = row.model == "coarse" and place % 4 != person
            rows.append(
                (
                    f"p{person}",
                    f"stimuli/{row.stimulus}.png",
                    row.target.upper() if right else "",
                    "human",
                )
            )
            rows.append((f"p{person}", row.source, row.target, "human"))
            rows.append(("robot", row.stimulus, row.target, "simulated"))
    pd.DataFrame(rows, columns=["observer", "stimulus", "response", "observer_kind"]).to_csv(
        tmp_path / "t.csv"
    )

    report = seealike.compare(finished.page.parent, humans=tmp_path / "t.csv", out=tmp_path)

    anovas = report.tables["anovas"].set_index(["models", "effect"])
    assert set(anovas["participants"]) == {6}
    assert anovas.loc[("coarse; conv", "model"), "p"] == pytest.approx(2 / 2**6, abs=0.01)
    curves = pd.read_csv(tmp_path / "paper/figures/recognition-1.csv").query("model == 'conv'")
    assert curves.query("stage == 'depth1'")["value"].tolist() == [0, 1]
    assert len(pd.read_csv(tmp_path / "paper/figures/generator-by-observer.csv")) == 2 * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fine1"], "Did you mean 'fine 1'"),
        (["--group", "a=fine*", "--group", "b=*1"], "cannot be in both"),
        (["--group", "a=fine*", "--group", "b=zebra"], "matches none"),
        (["--power", "2"], "less than 1"),
    ],
)
def test_bad_requests_are_named(folder, tmp_path, capsys, arguments, message):
    assert main(["compare", str(folder), *arguments, "--out", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


def test_a_proxy_is_always_named_and_so_is_the_panel_that_answered(blobs, tmp_path):
    # observer_a is ranked, so it leaves the panel, also in a report that leaves it out.
    names = ["conv", "coarse", "observer_a"]
    planted.run(names, benchmarks="metamers", data=blobs, out=tmp_path)
    report = seealike.compare(tmp_path, names[:2], resamples=1000)
    methods = next(s.methods for s in report.sections if s.title == "Metamer recognizability")
    assert ("observer_a" in methods, "observer_d" in methods) == (False, True)
    assert "as judged by other models rather than people" in report.findings[0]
