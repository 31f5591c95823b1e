"""Models whose scores are known by construction, and the ways of being bad that must not win."""

import numpy as np
import pytest

import planted
from planted import run, value


def test_a_model_that_reads_one_patch_loses_everything_with_it(tmp_path):
    data = planted.write_blobs(tmp_path / "data", corner=(32, 32), side=32)
    settings = {"masking.images": 32, "masking.counts": "1,49"}
    results = run(["one_patch"], settings, benchmarks="masking", data=data, out=tmp_path / "out")

    measures = results.measures("masking").merge(
        results.trials("masking")[["item", "condition", "target"]]
    )
    measures = measures[measures["target"] != "gold"]  # its answer to a blank patch
    for ranking in ("saliency", "integrated_gradients", "occlusion"):
        first = measures[measures["condition"] == f"{ranking}/1"]["cells"]
        assert {int(cells[0]) for cells in first} == {1 * 7 + 1}
        assert value(results, "one_patch", "sensitivity", f"{ranking}/1").value == 0.75
    assert value(results, "one_patch", "sensitivity").value == 0.75
    assert value(results, "one_patch", "sensitivity", "random/1").value < 0.15
    assert value(results, "one_patch", "sensitivity", "random/49").value == 0.75
    assert value(results, "one_patch", "gap_to_random", "occlusion").value == 0


@pytest.fixture(scope="module")
def scrambled(layouts, tmp_path_factory):
    settings = {"scrambling.images": 32, "scrambling.grids": "4,7,8"}
    out = tmp_path_factory.mktemp("scrambled")
    return run(
        ["bag", "layout", "collapsing"], settings, benchmarks="scrambling", data=layouts, out=out
    )


def test_ignoring_arrangement_scores_one_and_needing_it_scores_zero(scrambled):
    bag, layout = (value(scrambled, name, "robustness") for name in ("bag", "layout"))
    assert bag.value == 1
    assert bag.low < 1  # no zero-width interval
    assert layout.low < 0 < layout.high < 0.3
    assert value(scrambled, "layout", "accuracy", "seams/8").value == 1


def test_every_observer_gets_the_same_scrambled_stimuli(scrambled):
    stimuli = scrambled.trials("scrambling").groupby(["item", "condition"])["stimulus"]
    assert (stimuli.size() == 3).all()
    assert (stimuli.nunique() == 1).all()


def test_collapsing_under_any_disturbance_gains_no_rank(scrambled):
    assert value(scrambled, "collapsing", "accuracy", "intact").value == 1
    assert value(scrambled, "collapsing", "accuracy", "tiles/8").value == 0.25
    assert value(scrambled, "collapsing", "robustness").status == "undefined"
    assert scrambled.board.order == ["layout", "bag", "collapsing"]


def test_a_map_that_is_the_box_scores_one(finished):
    for metric in ("max_box_acc_v2", "max_box_acc", "gt_known_loc", "top1_loc"):
        assert value(finished, "conv", metric).value == 1
    assert value(finished, "coarse", "max_box_acc_v2").value < 1
    assert value(finished, "centre baseline", "max_box_acc_v2").value == 0
    assert value(finished, "whole-frame baseline", "max_box_acc_v2").value == 0
    assert value(finished, "conv", "pxap").status == "unsupported"


@pytest.fixture(scope="module")
def bad(blobs, tmp_path_factory):
    names = ["conv", "rescaled", "noisy_gradients", "dead_late", "shuffled_head", "constant"]
    return run(names, data=blobs, out=tmp_path_factory.mktemp("bad"))


def test_no_bad_model_outranks_its_sound_twin_anywhere(bad):
    ranks = bad.ranks.pivot(index="model", columns="benchmark", values="rank")
    assert ranks.loc["conv"].notna().all()
    assert ranks.loc["conv"].tolist() == ranks.min().tolist()


@pytest.mark.parametrize("name", ["shuffled_head", "constant"])
def test_a_model_near_chance_is_stopped_and_unranked(bad, name):
    rows = bad.scores[(bad.scores["model"] == name) & (bad.scores["benchmark"] != "clean")]
    assert set(rows["status"]) == {"near_chance"}
    assert rows["value"].isna().all()
    assert bad.board.mean_ranks[name] is None
    assert any(problem.startswith(name) for problem in bad.problems)


def test_rescaled_logits_change_no_headline(bad):
    for metric in ("recognizability", "sensitivity", "robustness", "max_box_acc_v2"):
        assert value(bad, "rescaled", metric).value == value(bad, "conv", metric).value
    calibrated, flat = (value(bad, name, "probability", "intact") for name in ("conv", "rescaled"))
    assert calibrated.value > flat.value + 0.3


def test_noisy_gradients_do_not_lower_the_masking_headline(bad):
    sound, noisy = (value(bad, name, "sensitivity") for name in ("conv", "noisy_gradients"))
    assert noisy.value == sound.value > 0
    assert value(bad, "noisy_gradients", "sensitivity", "saliency").value < sound.value
    assert value(bad, "noisy_gradients", "recognizability").status == "undefined"


def test_failed_late_metamers_are_missing_and_void_the_headline(bad):
    assert value(bad, "dead_late", "pass_rate", "depth1").value == 0
    assert value(bad, "dead_late", "recognizability", "stem").value == 1
    for condition in ("depth1", ""):
        row = value(bad, "dead_late", "recognizability", condition)
        assert row.status == "undefined"
        assert np.isnan(row.value)
    assert "depth1 (0%)" in row.reason
    assert bad.board.mean_ranks["dead_late"].place > bad.board.mean_ranks["conv"].place
