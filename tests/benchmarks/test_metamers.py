import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torch import nn

import planted
import seealike
from planted import run, source, value
from seealike.benchmarks import panel
from seealike.core.records import Subject
from seealike.models.registry import registry

RECIPE = {"steps": 24, "first_step": 16}


def make(model, blobs, out, stage="depth1", limit=4, **settings):
    arguments = {"data": blobs, "out": out, "limit": limit, "device": "cpu"}
    return seealike.make_metamers(model, stage, settings=RECIPE | settings, **arguments)


def test_verdicts_are_those_of_the_saved_file(blobs, tmp_path):
    model = planted.conv()
    rows = make(model, blobs, tmp_path)
    assert rows["accepted"].all()
    assert set(rows["null_pairs"]) == {32 * 31 // 2}  # whatever the limit
    for row in rows.itertuples():
        pair = np.stack([Image.open(path) for path in (blobs / row.file, tmp_path / row.saved)])
        a, b = model.cut("depth1")(torch.tensor(pair).permute(0, 3, 1, 2) / 255).flatten(1).double()
        assert row.pearson == pytest.approx(stats.pearsonr(a, b).statistic, abs=1e-6)
        assert row.snr == pytest.approx(
            10 * torch.log10(a.norm() / (a - b).norm()).item(), abs=1e-3
        )
    assert Image.open(tmp_path / "contact_sheet.png").height > 4 * 224


def test_another_schedule_makes_other_metamers_in_the_same_folder(blobs, tmp_path):
    halving, linear, named = (
        make(planted.conv(), blobs, tmp_path, limit=1, **settings).iloc[0]
        for settings in ({}, {"schedule": "linear"}, {"schedule": "halving"})
    )
    assert (halving.schedule, linear.schedule) == ("halving", "linear")
    assert halving.stimulus != linear.stimulus and halving.saved != linear.saved
    assert named.saved == halving.saved


def test_no_steps_is_a_failure(blobs, tmp_path):
    rows = make(planted.conv(), blobs, tmp_path, steps=0)
    assert not rows["accepted"].any()
    assert rows["saved"].str.startswith("rejected/").all()


class _NaN(torch.autograd.Function):
    @staticmethod
    def forward(ctx, pixels):
        return pixels.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * torch.nan


def test_a_nan_run_is_a_failure_without_a_stimulus(blobs, tmp_path):
    model = planted.wrap(nn.Sequential(planted.Function(_NaN.apply), *planted.hue_net()))
    rows = make(model, blobs, tmp_path)
    assert set(rows["failed"]) == {"diverged"}
    assert set(rows["stimulus"]) == {""}


def test_copies_and_misclassified_sources_are_flagged(blobs, tmp_path):
    net = nn.Sequential(nn.Identity(), planted.shuffled_head().net)
    rows = make(planted.wrap(net), blobs, tmp_path, stage="0", steps=40)
    assert rows["copy"].all()
    assert not rows["source_correct"].any()
    assert rows["accepted"].all()  # the label check is against the model's own answer


def test_an_image_gets_the_same_metamer_alone_and_in_a_batch(blobs, tmp_path):
    alone, batched = (
        make(planted.conv(), blobs, tmp_path / str(n), limit=n, precision="float32") for n in (1, 4)
    )
    a = np.asarray(Image.open(tmp_path / "1" / alone["saved"][0]), int)
    b = np.asarray(Image.open(tmp_path / "4" / batched["saved"][0]), int)
    assert np.abs(a - b).max() <= 1


def test_the_null_has_a_minimum_and_ignores_repeats_of_a_picture(blobs, tmp_path):
    few = planted.write_blobs(tmp_path / "few", count=8)
    with pytest.raises(seealike.SeealikeError, match="needs 16 different images"):
        make(planted.conv(), few, tmp_path / "a")
    assert make(planted.conv(), few, tmp_path / "a", null_data=str(blobs))["null_pairs"][0] == 496

    doubled = shutil.copytree(blobs, tmp_path / "doubled")
    Image.open(blobs / "ruby" / "0.png").save(doubled / "ruby" / "again.bmp")
    assert make(planted.conv(), doubled, tmp_path / "b")["null_pairs"][0] == 496


def test_recognition_is_a_proxy_by_three_other_models(finished):
    trials = finished.trials("metamers")
    assert set(trials["observer"]) == {source(f"observer_{letter}") for letter in "abc"}
    assert set(trials["observer_kind"]) == {"model"}
    row = value(finished, "conv", "recognizability")
    assert (row.value, row.evidence, row.chance, row.ceiling) == (1, "proxy", 0.25, 1)


def test_a_ranked_member_leaves_the_panel_for_all(finished, blobs, tmp_path):
    out = shutil.copytree(finished.page.parent, tmp_path / "out")
    results = run({"renamed": source("observer_b")}, benchmarks="metamers", data=blobs, out=out)
    observers = results.trials("metamers").groupby("model")["observer"].agg(set)
    assert list(observers) == [{source(f"observer_{letter}") for letter in "acd"}] * 3
    assert value(results, "conv", "recognizability").status == "ok"


def test_folders_with_different_panels_do_not_share_a_score(finished, blobs, tmp_path):
    run(["observer_a"], benchmarks="metamers", data=blobs, out=tmp_path / "other")
    both = seealike.leaderboard(finished.page.parent, tmp_path / "other", out=tmp_path)
    assert value(both, "conv", "recognizability").status == "incomplete"
    assert value(both, "observer_a", "recognizability").status == "ok"


def test_an_exhausted_panel_is_a_problem_that_keeps_the_metamers(blobs, tmp_path):
    results = run(["observer_a", "observer_b"], benchmarks="metamers", data=blobs, out=tmp_path)
    assert "needs 3 observers" in results.problems[0]
    assert value(results, "observer_a", "pass_rate").value > 0


def test_a_fine_tuned_relative_counts_as_ranked():
    member = Subject(name="member", weights="a", marks=["trunk", "head"])
    assert panel.is_ranked(member, [Subject(name="tuned", weights="b", marks=["trunk", "new"])])
    assert not panel.is_ranked(member, [Subject(name="other", weights="c", marks=["x"])])


def test_the_candidates_are_all_of_different_families():
    assert len({registry()[name].family for name in panel.CANDIDATES}) == len(panel.CANDIDATES)
