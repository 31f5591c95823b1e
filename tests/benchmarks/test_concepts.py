import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import planted
import seealike
from seealike.benchmarks.concepts import Concepts
from seealike.methods import concepts


def run(names, data, out, **settings):
    settings = planted.FEW_CONCEPTS | {f"concepts.{key}": value for key, value in settings.items()}
    return planted.run(names, settings, benchmarks="concepts", data=data, out=out)


@pytest.fixture(scope="module")
def results(mixtures, tmp_path_factory):
    return run(["concepts", "signed_concepts"], mixtures, tmp_path_factory.mktemp("concepts"))


def test_as_many_concepts_as_were_planted_lose_nothing_and_are_stable(results):
    def value(metric, condition=""):
        return planted.value(results, "concepts", metric, condition).value

    assert (value("fidelity"), value("fidelity_top5")) == (1, 1)
    assert value("logit_error") == value("logit_error", "nmf/4") < 1e-3
    assert value("stability") > 0.99
    assert planted.value(results, "concepts", "fidelity").n == 40


def test_the_baseline_is_the_head_on_the_mean_features_of_other_images(results, mixtures):
    import torch

    net, gaps, sizes = planted.concept_net(), 0, 0
    for label, division in Concepts().divisions(seealike.load_images(mixtures)).items():
        assert not {item.content for item in division.fit} & {
            item.content for item in division.held
        }
        fit, held = (
            net(torch.stack([torch.tensor(i.pixels()) for i in part]).permute(0, 3, 1, 2) / 255)
            for part in division
        )
        output = planted.CLASSES.index(label)
        gaps += (held[:, output] - fit[:, output].mean()).abs().sum().item()
        sizes += held[:, output].abs().sum().item()
    baseline = planted.value(results, "concepts", "logit_error", "none")
    assert baseline.value == pytest.approx(gaps / sizes, abs=1e-5)
    assert baseline.value > 0.02
    assert planted.value(results, "concepts", "logit_error", "pca/0").value == baseline.value


def test_negative_features_are_never_clamped(results):
    assert planted.value(results, "signed_concepts", "fidelity", "nmf").status == "unsupported"
    headline, semi = (
        planted.value(results, "signed_concepts", "logit_error", c) for c in ("", "semi_nmf")
    )
    assert headline.value == semi.value
    assert (
        "for concepts, NMF at depth1; signed_concepts, semi-NMF at depth1"
        in results.page.read_text()
    )


def test_a_rerun_fits_nothing_again(results, mixtures, tmp_path, monkeypatch):
    shutil.copytree(results.page.parent, tmp_path / "out")
    monkeypatch.delattr(concepts.Learner, "factorization")
    again = run(["concepts", "signed_concepts"], mixtures, tmp_path / "out")
    assert (again.problems, again.scores.equals(results.scores)) == ([], True)


def test_a_fit_holds_a_bounded_number_of_features(mixtures, tmp_path, monkeypatch):
    monkeypatch.setattr(concepts, "MOST_NUMBERS", 12 * 49 * 16)
    made = seealike.explain(planted.concepts(), "ruby", data=mixtures, concepts=4, out=tmp_path)
    assert "in 12 images" in made.page.read_text()


def test_too_few_images_are_told_how_many_are_needed(blobs, tmp_path):
    score = planted.value(run(["conv"], blobs, tmp_path), "conv", "fidelity")
    assert score.status == "unsupported"
    assert "at least 15 images of a class" in score.reason


def test_a_train_folder_is_fitted_on_and_a_limit_spares_the_fit(real_data):
    data = seealike.load_images(real_data / "imagenette")
    for fit, held in Concepts(images=30).divisions(data).values():
        assert (len(fit), len(held)) == (100, 3)
        assert {item.name.split("/")[0] for item in held} == {"val"}


def test_the_fidelity_figure_is_drawn(results, tmp_path):
    script = Path(__file__).parents[2] / "analysis" / "concept_fidelity.py"
    subprocess.run([sys.executable, script, results.page.parent, "--out", tmp_path], check=True)
    rows = pd.read_csv(tmp_path / "concept_fidelity.csv")
    drawn = rows.set_index(["model", "metric", "reducer", "concepts"])["value"]
    expected = planted.value(results, "concepts", "logit_error", "kmeans/1").value
    assert drawn["concepts", "logit_error", "K-means", 1] == pytest.approx(expected)
