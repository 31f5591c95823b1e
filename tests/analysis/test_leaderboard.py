import shutil

import pandas as pd
import pytest

import planted
import seealike
from planted import run, source
from seealike.analysis import figures
from seealike.benchmarks.scrambling import Scrambling

HOSTILE = "=<script>alert(1)</script> _a & $b^$"


def names(page):
    return page.locator("#leaderboard tbody:first-of-type th a").all_inner_texts()


def test_scores_csv_has_the_fixed_columns_and_an_interval_for_every_value(finished):
    scores = pd.read_csv(finished.page.with_name("scores.csv"))
    assert list(scores) == [
        "model",
        "benchmark",
        "metric",
        "condition",
        "value",
        "low",
        "high",
        "n",
        "evidence",
        "status",
    ]
    assert not scores.duplicated(["model", "benchmark", "metric", "condition"]).any()
    assert (scores["value"].notna() == (scores["status"] == "ok")).all()
    ok = scores.dropna(subset="value")
    assert (
        (ok["low"] <= ok["value"]) & (ok["value"] <= ok["high"]) & (ok["low"] < ok["high"])
    ).all()


def test_the_page_works_offline_and_shows_the_scores(finished, open_page):
    page = open_page(finished.page)
    assert names(page) == finished.board.order[:2]
    assert "not a research result" in page.inner_text(".banner")
    assert "centre baseline" in page.inner_text("#leaderboard .reference")
    assert page.locator("#leaderboard .evidence").all_inner_texts()[:2] == ["proxy", "model"]
    row = planted.value(finished, "coarse", "max_box_acc_v2")
    cell = page.locator("#leaderboard tr", has_text="coarse").locator("td").nth(4)
    assert cell.inner_text().startswith(f"{row.value:.2f} {row.low:.2f} to {row.high:.2f}")
    assert page.locator("img.chart").count() == 4

    page.click("#leaderboard a[href='#model-2']")
    assert page.locator("#model-2 h3").count() == 4
    assert page.locator("#model-2 img").last.is_visible()
    page.evaluate("Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))")
    with page.expect_download() as download:
        page.click("text=Download CSV")
    assert download.value.path().read_bytes() == finished.page.with_name("scores.csv").read_bytes()


def test_the_page_fits_a_phone(finished, open_page):
    assert open_page(finished.page, 390).evaluate("document.documentElement.scrollWidth") <= 390


def test_sorting_keeps_unscored_models_last_and_names_stay_text(blobs, tmp_path, open_page):
    models = {HOSTILE: source("coarse"), "broken": source("broken"), "conv": source("conv")}
    results = run(models, benchmarks="localization", data=blobs, out=tmp_path)
    page = open_page(results.page)
    assert page.locator(".banner").count() == 0  # nothing was shortened
    for expected in (["conv", HOSTILE, "broken"], [HOSTILE, "conv", "broken"]):
        page.click("#leaderboard button:has-text('Localization')")
        assert names(page) == expected
    assert f"\n'{HOSTILE}," in (tmp_path / "scores.csv").read_text()


def test_plotted_values_are_the_scores(finished):
    points = finished.scores.query("benchmark == 'scrambling'").dropna(subset="x")
    figure = figures.curves(points, Scrambling.plot, figures.colours(["conv", "coarse"]))
    for axes, (_, rows) in zip(figure.axes, points.groupby("panel", sort=False), strict=True):
        drawn = [tuple(xy) for line in axes.lines[:2] for xy in line.get_xydata()]
        assert sorted(drawn) == sorted(zip(rows["x"], rows["value"], strict=True))


def test_folders_merge_by_name_or_by_copying(finished, blobs, tmp_path):
    other = run(["rescaled"], data=blobs, out=tmp_path / "other").page.parent
    named = seealike.leaderboard(finished.page.parent, other, out=tmp_path / "both")
    shutil.copytree(finished.page.parent, other, dirs_exist_ok=True)
    assert set(named.board.mean_ranks) == {"conv", "coarse", "rescaled"}
    assert seealike.leaderboard(other).scores.equals(named.scores)


def test_other_settings_never_share_a_ranking_and_one_name_never_hides_two_models(
    finished, blobs, tmp_path
):
    run(
        {"conv": source("rescaled")},
        {"masking.fill": "black"},
        benchmarks="masking",
        data=blobs,
        out=tmp_path,
    )
    board = seealike.leaderboard(tmp_path, finished.page.parent).board
    assert {c.label: len(c.ranks) for c in board.columns if "masking" in c.label} == {
        "masking": 2,
        "masking#2": 1,
    }
    assert sum(name.startswith("conv#") for name in board.mean_ranks) == 2
    assert list(board.mean_ranks.values())[-1] is None  # first in a column of its own is no rank


def test_skipping_a_benchmark_gains_no_rank(finished, blobs, tmp_path):
    out = shutil.copytree(finished.page.parent, tmp_path / "out")
    benchmarks = ["metamers", "masking", "scrambling"]
    means = run(
        {"picky": source("coarse")}, benchmarks=benchmarks, data=blobs, out=out
    ).board.mean_ranks
    assert means["picky"].place > means["coarse"].place


def test_an_empty_folder_has_no_leaderboard(tmp_path):
    with pytest.raises(seealike.SeealikeError, match="not a results folder"):
        seealike.leaderboard(tmp_path)
