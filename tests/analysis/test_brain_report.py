import re
import shutil

import numpy as np
import pandas as pd
import pytest

import planted
import recordings
import seealike
from seealike.analysis.brain import owner, read_brain_scores
from seealike.analysis.report.brain import brain_section
from seealike.benchmarks import brain
from seealike.core.records import Subject
from seealike.stats.ceiling import split_half_ceiling


def test_the_papers_four_correlations_are_reproduced(real_data, tmp_path):
    folder = real_data / "feather2023"
    people = pd.read_csv(folder / "human_vision.csv")
    people = people[people["experiment"] != "V12"]  # the published test came before it
    people.drop(columns="model_accuracy").to_csv(tmp_path / "people.csv")

    recognition = seealike.Recognition.read(tmp_path / "people.csv")
    section = brain_section(None, folder / "brainscore.csv", recognition, None)
    found = section.tables[0].rows.set_index("region")
    expected = pd.read_csv(folder / "expected.csv").query("analysis == 'brainscore'")
    assert len(expected) == 4
    for row in expected.itertuples():
        ours = found.loc[row.effect]
        assert ours.models == 26
        assert (ours.rho, ours.p_bonferroni) == pytest.approx(
            (row.recomputed, row.recomputed_p), abs=1e-4
        )
        assert (round(ours.rho, 2), round(ours.p_bonferroni, 2)) == (row.recorded, row.recorded_p)
        assert ours.rho < ours.noise_ceiling < 1
    assert sum("does not reliably change" in finding for finding in section.findings) == 4


@pytest.mark.parametrize(("noise", "ceiling"), [(0, 1), (20**0.5, 0.5**0.5)])
def test_the_ceiling_is_the_correlation_of_the_truth_with_the_mean(noise, ceiling):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) + rng.normal(0, noise, (40, 300))
    values[:20, :150] = values[20:, 150:] = np.nan  # two experiments, with other models
    assert split_half_ceiling(values, np.arange(40) // 20) == pytest.approx(ceiling, abs=0.05)
    assert np.isnan(split_half_ceiling(values[19:21], np.arange(2)))


def test_published_scores_belong_to_exact_weights():
    def subject(weights, stock=True):
        return Subject(name="", key=f"key of {stock}", about={"weights": weights, "stock": stock})

    subjects = {
        "altered": subject("timm/resnet50.tv_in1k", stock=False),
        "resnet50": subject("timm/resnet50.a1_in1k"),
        "older": subject("timm/resnet50.tv_in1k"),
    }
    assert owner("resnet50.tv_in1k", subjects) == owner("x; timm/resnet50.tv_in1k", subjects)
    assert owner("resnet50.tv_in1k", subjects) == "older"
    assert owner("resnet50", subjects) == owner("", subjects) == ""


def test_a_report_relates_measured_and_published_scores_to_the_proxy(
    finished, blobs, tmp_path, monkeypatch
):
    out, rng = shutil.copytree(finished.page.parent, tmp_path / "out"), np.random.default_rng(0)
    features, files = rng.normal(size=(60, 8)), recordings.write_sounds(tmp_path / "fmri", 60)
    responses = recordings.plant(features, 4, 1, 3)
    recordings.write(tmp_path / "fmri", files, responses, "A1", participant=[*"aabb"])
    monkeypatch.setattr(brain, "time_averaged", lambda *_: features)
    settings = {"brain.recordings": str(tmp_path / "fmri"), "brain.stages": "depth1"}
    results = planted.run(["conv", "coarse"], settings, benchmarks="brain", data=blobs, out=out)
    (table := tmp_path / "theirs.csv").write_text(
        "Model;Region;Score;Best stage;Weights;Date\n"
        f"net <b>;IT;0,5;stem;{finished.board.subjects['conv'].key};2022-10-26\n"
        "coarse;IT;0,4;stem;;2022-10-26\n"
    )

    report = seealike.compare(out, brain=table, resamples=1000)
    (section,) = (s for s in report.sections if s.title == "Brain scores and metamers")
    measured, published = (chart.rows.set_index("model") for chart in section.charts)
    for name in ("conv", "coarse"):
        proxy = planted.value(finished, name, "recognizability", "depth1").value
        assert measured["recognition"][name] == pytest.approx(proxy)
    assert published["score"].to_dict() == {"conv": 0.5}  # a name alone matches nothing
    assert "Too few models: 2" in section.findings[0]
    assert any("date 2022-10-26" in finding for finding in section.findings)
    assert "net <b>" not in report.page.read_text()
    assert not re.search(r"\b0 images", report.page.read_text() + results.page.read_text())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,IT,45,x,1", "not a percentage"),
        ("a,IT,0.4,x,1\na,IT,0.5,x,1", "line 3: a already has other values"),
        ("a,IT,0.4,x,1\nb,IT,0.5,x,2", "mixes versions"),
        ("a,IT,0.4,x,1\nb,it,0.5,x,1", "in two ways"),
        ("a,IT,0.4,,1", "best_stage is empty"),
    ],
)
def test_wrong_tables_are_refused(rows, message, tmp_path):
    (tmp_path / "t.csv").write_text(f"model,region,score,best_stage,version\n{rows}\n")
    with pytest.raises(seealike.SeealikeError, match=message):
        read_brain_scores(tmp_path / "t.csv")
