"""From stored stimuli to scores. Scripted stand-ins take the place of people throughout."""

import shutil

import numpy as np
import pandas as pd
import pytest

import planted
import seealike
import studies
from planted import source, value
from seealike.cli import main
from seealike.core.labels import CATEGORIES
from seealike.stats.bootstrap import Bootstrap, percentile, proportion
from seealike.stats.people import Sample, mean_distance
from seealike.store.sessions import StudyFolder
from studies import Scripted, sit

MODELS = {"fine": source("sixteen"), "coarse": source("sixteen_coarse")}
PLANTED = {"fine/stem": 0.9, "fine/depth1": 0.7, "coarse/stem": 0.5, "coarse/depth1": 0.1}


@pytest.fixture(scope="module")
def scored(blobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sixteen")
    for colour, category in zip(planted.CLASSES, CATEGORIES, strict=False):
        shutil.copytree(blobs / colour, folder / "data" / category)
    settings = {
        "metamers.panel": [source(f"sixteen_{letter}") for letter in "abc"],
        "masking.rankings": "random,occlusion",
        "masking.counts": "1,3,4",
    }
    benchmarks = ["metamers", "masking", "scrambling"]
    images = {f"{name}.images": 30 for name in benchmarks}
    planted.run(
        MODELS,
        settings | images,
        benchmarks=benchmarks,
        data=folder / "data",
        out=folder / "results",
    )
    shutil.rmtree(folder / "data")  # a results folder is all that planning needs
    return folder / "results"


@pytest.fixture
def results(scored, tmp_path):
    return shutil.copytree(scored, tmp_path / "results")


def plan(results, benchmark="metamers", **options):
    out = results.with_name("study")
    seealike.study.plan(
        "feather2023",
        results,
        out,
        benchmark=benchmark,
        settings=studies.BARE | {"practice": 2},
        **options,
    )
    return out


def test_human_recognizability_joins_the_leaderboard_and_the_report(results, open_page):
    study = plan(results)
    for number in range(20):
        sit(study, f"p{number}", Scripted(PLANTED))
    sit(study, "lazy", Scripted(answer=lambda trial: "dog"))
    sit(study, "tester", Scripted(answer=lambda trial: trial.stimulus.target), kind="pilot")
    seealike.study.import_sessions(study, out=results)

    found = seealike.load_results(results)
    trials = StudyFolder(study).scored()
    assert trials["observer"].nunique() == 20
    for condition, truth in PLANTED.items():
        row, mine = (
            value(found, *condition.replace("/", "/human_recognizability/").split("/")),
            trials[trials["condition"] == condition],
        )
        assert row.value == pytest.approx((mine["response"] == mine["target"]).mean())
        assert (row.evidence, row.benchmark, abs(row.value - truth) < 0.12) == (
            "human",
            "metamers",
            True,
        )
    assert value(found, "fine", "recognizability").evidence == "proxy"
    ranks = found.ranks.query("benchmark == 'metamers:human'").set_index("model")["rank"]
    assert ranks.to_dict() == {"fine": 1, "coarse": 2}
    headings = open_page(found.page).locator("#leaderboard thead .evidence").all_inner_texts()
    assert headings[:2] == ["proxy", "human"]

    report = seealike.compare(results)
    assert any(
        f.startswith("fine is more human-like than coarse on metamers, to people:")
        for f in report.findings
    )
    assert any("1 excluded (one button: 1)" in finding for finding in report.findings)
    assert set(report.tables["anovas"]["participants"]) == {20}


def test_a_model_that_people_have_not_seen_awaits_them(results):
    study = plan(results, models=["fine"])
    for number in range(3):
        sit(study, f"p{number}")
    before = seealike.load_results(results).board.mean_ranks
    seealike.study.import_sessions(study, out=results)
    found = seealike.load_results(results)
    assert value(found, "coarse", "human_recognizability").status == "awaiting_people"
    assert found.board.mean_ranks == before


@pytest.mark.parametrize("benchmark", ["masking", "scrambling"])
def test_a_copy_of_the_model_is_at_distance_zero_with_consistency_one(results, benchmark):
    study = plan(results, benchmark, models=["fine"] if benchmark == "masking" else [])
    for number in range(8):
        sit(
            study,
            f"p{number}",
            Scripted(answer=lambda t: t.stimulus.answers.get("fine", t.stimulus.target)),
        )
    seealike.study.import_sessions(study, out=results)

    found = seealike.load_results(results)
    rows = found.scores.query(
        "model == 'fine' and column == @benchmark + ':human'", engine="python"
    )
    theirs, own = (
        rows[rows["metric"] == m]["value"].tolist() for m in ("human_accuracy", "matched_accuracy")
    )
    assert theirs == own
    assert len(own) == {"masking": 7, "scrambling": 6}[benchmark]
    distance = value(found, "fine", "human_distance")
    assert (distance.value, distance.evidence, distance.high > 0) == (0, "human", True)
    kappa = value(found, "fine", "error_consistency")  # no scrambling makes this model err
    assert kappa.value == 1 if benchmark == "masking" else "0/0" in kappa.reason
    # People saw only the random masks of the other model, but all of its scrambled stimuli.
    other = value(found, "coarse", "error_consistency")
    assert (other.status == "awaiting_people") == (benchmark == "masking")
    assert seealike.compare(results).page.exists()


def test_studies_with_other_timings_are_not_pooled(results):
    for name, people, right in (("feather2023", 3, 1), ("geirhos2018", 2, 0)):
        study = results.with_name(name)
        seealike.study.plan(name, results, study, settings=studies.BARE)
        for number in range(people):
            sit(study, f"p{number}", Scripted(dict.fromkeys(PLANTED, right)))
        seealike.study.import_sessions(study, out=results)
    rows = seealike.load_results(results).scores
    rows = rows.query("model == 'fine' and evidence == 'human' and condition == ''")
    assert dict(rows[["benchmark", "value"]].to_numpy()) == {"metamers": 1, "metamers:human#2": 0}


def test_simulated_participants_are_recovered_and_never_pass_for_people(results):
    study = plan(results)
    before = (results / "scores.csv").read_bytes()
    report = seealike.study.simulate(study, accuracies=PLANTED, participants=100)

    name = f"study-{StudyFolder(study).id[:6]}-simulated"
    recovered = report.tables[name].set_index("condition")["accuracy"]
    assert recovered[list(PLANTED)].tolist() == pytest.approx(list(PLANTED.values()), abs=0.05)
    assert report.tables[f"{name}-anovas"].query("effect == 'model'")["p"].item() < 0.001
    for path in [
        *(study / "rehearsal/paper").rglob("*.csv"),
        *(study / "rehearsal/paper").rglob("*.tex"),
    ]:
        assert not {"human", "people"} & set(
            path.read_text().replace(",", " ").replace("_", " ").split()
        ), path
    assert StudyFolder(study).sessions() == []

    seealike.study.import_sessions(study / "rehearsal", out=results)
    assert (results / "scores.csv").read_bytes() == before
    with pytest.raises(seealike.SeealikeError, match="no human sessions"):
        seealike.study.export(results, results / "export")


def test_a_model_can_stand_in_for_the_participants(results, capsys):
    study = plan(results, "scrambling")
    assert (
        main(["study", "simulate", str(study), "-m", source("sixteen_a"), "--participants", "6"])
        == 0
    )
    assert "Simulated sessions: 6 included" in capsys.readouterr().out
    trials = StudyFolder(study / "rehearsal").scored("simulated").query("condition == 'intact'")
    assert (trials["response"] == trials["target"]).mean() > 0.9


def test_computers_merge_twice_without_harm_and_exports_name_nobody(tmp_path):
    first = studies.plan(tmp_path, 16, ["a", "b"])
    second, out = shutil.copytree(first, tmp_path / "second"), tmp_path / "results"
    sit(first, "PROLIFIC-5f3a", station=(1, 2))
    sit(second, "=late", Scripted(leave_after=4), station=(2, 2))
    sit(second, "prolific-5F3A", station=(2, 2))
    stale = shutil.copytree(second, tmp_path / "stale")
    assert seealike.study.import_sessions(first, second, out=out) == {"new": 3}
    sit(second, "=late")
    assert seealike.study.import_sessions(first, second, out=out) == {
        "already there": 2,
        "continued": 1,
    }
    assert seealike.study.import_sessions(stale, out=out) == {"already there": 2}
    sit(stale, "=late", Scripted({"a": 0}))  # the same session, carried on somewhere else too
    assert seealike.study.import_sessions(stale, stale, out=out) == {
        "already there": 3,
        "a second version": 1,
    }

    (status,) = seealike.study.status(out)
    assert sorted(status.sessions["outcome"]) == ["included"] * 2 + ["repeated id"] * 2
    assert main(["study", "export", str(first), "--out", str(out / "export")]) == 0
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        assert "prolific" not in path.read_text().lower()
    trials, words = (
        pd.read_csv(out / "export" / name) for name in ("trials.csv", "data_dictionary.csv")
    )
    assert (list(trials), set(trials["participant"])) == (list(words["column"]), {"P001"})
    assert seealike.compare(out).findings[0].startswith("Human sessions: 2 included")


def test_intervals_over_participants_and_images_cover_the_truth():
    """20 simulated people see 400 images in 8 conditions, each image once."""
    rng, items = np.random.default_rng(0), np.array([f"{i:03}" for i in range(400)])
    bootstrap, covered = Bootstrap(items, 400), []
    image, person = np.nonzero(np.add.outer(np.arange(400), np.arange(20)) % 8 == 0)
    for _ in range(1000):
        ease, skill = rng.beta(2, 1, 400), rng.uniform(0.7, 1, 20)
        right = rng.random(len(image)) < ease[image] * skill[person]
        model = (rng.random(400) < ease)[image]
        trials = pd.DataFrame(
            {"item": items[image], "observer": person.astype(str), "condition": "c"}
        )
        sample = Sample(trials.assign(right=right, model_right=model), bootstrap)
        accuracy, gap = (
            proportion(sample.accuracy("c"), 400),
            percentile(sample.gap("c"), 400, (-1, 1)),
        )
        covered.append([accuracy.low <= 0.85 * 2 / 3 <= accuracy.high, gap.low <= 0.1 <= gap.high])
    print(
        f"coverage of people's accuracy, and of the model's gap to it: {np.mean(covered, axis=0)}"
    )
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("true_gaps", [[0] * 8, [0, 0, 0, 0.02, -0.05, 0.1, 0.2, -0.3], [0.2] * 8])
def test_noise_alone_is_not_a_distance_between_curves(true_gaps):
    rng, truth, held = np.random.default_rng(0), np.abs(true_gaps).mean(), []
    noise = np.c_[np.zeros(8), rng.normal(0, 0.03, (8, 2000))]
    for _ in range(1000):
        e = mean_distance(rng.normal(true_gaps, 0.03)[:, None] + noise, 400)
        held.append(e.low <= truth <= e.high)
    assert np.mean(held) >= 0.93
