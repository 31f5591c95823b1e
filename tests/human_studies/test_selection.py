"""The concept-selection study, from planning to the report."""

import re
import shutil
import subprocess
from collections import Counter

import pandas as pd
import pytest

import planted
import seealike
import studies
from seealike.analysis.embeddings import embed
from seealike.core.errors import SeealikeError
from seealike.store.sessions import StudyFolder
from window import Participant, virtual_screen

SMALL = {"candidates": 4, "prototypes": 3, "trials": 4, "pause_ms": 0, "feedback_ms": 50}


@pytest.fixture(scope="module")
def scored(mixtures, tmp_path_factory):
    out, models = tmp_path_factory.mktemp("concepts"), ["concepts", "signed_concepts"]
    planted.run(models, planted.FEW_CONCEPTS, benchmarks="concepts", data=mixtures, out=out)
    return out


@pytest.fixture
def results(scored, tmp_path):
    return shutil.copytree(scored, tmp_path / "results")


def plan(results, models=("concepts",), **settings):
    out = results.parent / "study"
    seealike.study.plan("zhang2021", results, out, models=models, settings=SMALL | settings)
    return out


def test_probes_are_held_out_seen_once_and_their_rows_are_balanced(results):
    study = StudyFolder(plan(results)).study
    concepts = seealike.load_results(results).board.columns[-1].table("concepts")
    assert study.conditions == ["concepts/nmf", "concepts/pca", "concepts/kmeans"]
    assert not {s.item for s in study.stimuli} & set(concepts.query("role == 'prototype'")["item"])
    for indices in study.lists:
        mine = [study.stimuli[index] for index in indices]
        assert len({s.item for s in mine}) == len(mine) == 12
        assert set(Counter((s.condition, s.target) for s in mine).values()) == {1}
        assert set(Counter((s.condition, s.group) for s in mine).values()) == {1}
    for s in study.stimuli:
        assert [len(row.pictures) for row in s.options] == [3] * 4
        assert s.probe not in s.files[1:]


def test_the_right_row_shows_the_probes_planted_colour(results):
    study = plan(results, conditions="*/nmf")
    pictures = seealike.store.stimuli.Stimuli(study)

    def colour(key):
        pixels = pictures.stimulus(key)
        return max(planted.COLOURS, key=lambda c: (pixels == planted.COLOURS[c]).all(-1).sum())

    for s in StudyFolder(study).study.stimuli:
        assert [colour(row.pictures[0]) for row in s.options].index(colour(s.probe)) + 1 == int(
            s.target
        )


def test_always_picking_the_first_row_scores_chance_and_is_excluded_by_default(results):
    first = studies.Scripted(answer=lambda trial: "1")
    assert studies.sit(plan(results), "a", first).outcome() == "one button"
    shutil.rmtree(results.parent / "study")

    study = plan(results, catch=0, max_same_response=1)
    for name in "abcd":
        studies.sit(study, name, studies.Scripted(answer=lambda trial: "1"))
    seealike.study.import_sessions(study, out=results)
    board = seealike.load_results(results)
    for condition in ("", "nmf", "pca", "kmeans"):
        score = planted.value(board, "concepts", "selection_accuracy", condition)
        assert (score.value, score.chance, score.evidence) == (0.25, 0.25, "human")
    assert planted.value(board, "signed_concepts", "selection_accuracy").status == "awaiting_people"
    chances = re.search(r">chance</th>(.*?)</tr>", (results / "leaderboard.html").read_text(), re.S)
    assert chances[1].count("0.25") == 2  # people's, and clean accuracy's


class Describer(studies.Scripted):
    """Names NMF's concepts as everyone does, and the others' in words of their own."""

    WORDS = "river tax violin anger Tuesday copper sleep gravity prayer cheese orbit lawyer".split()

    def present(self, trial, number, rng):
        row, good = super().present(trial, number, rng), trial.stimulus.stage == "nmf"
        words = str(rng.choice(["=dog's nose", "Dog nose "] if good else self.WORDS))
        return row | {
            "description": words,
            "rating_confidence": int(rng.integers(2)) + 1 + 3 * good,
        }


def test_planted_accuracy_agreement_and_ratings_reach_the_report(results):
    study = plan(results, ratings="confidence")
    for number in range(12):
        studies.sit(study, f"p{number}", Describer({"concepts/pca": 0.3}))
    seealike.study.import_sessions(study, out=results)
    report = seealike.compare(results, resamples=1000)

    name = f"study-{StudyFolder(study).id[:6]}-human"
    means = report.tables[f"{name}-measures"].set_index(["measure", "condition"])["value"]
    assert means["accuracy", "concepts/nmf"] == 1
    assert means["agreement", "concepts/nmf"] > 0.85 > 0.5 > means["agreement", "concepts/kmeans"]
    tests = report.tables[f"{name}-differences"].set_index(["measure", "condition", "other"])
    for measure in ("accuracy", "agreement", "confidence"):
        row = tests.loc[measure, "concepts/nmf", "concepts/pca"]
        assert (row["difference"] > 0, row["p_holm"] < 0.01) == (True, True)
    assert tests.loc[("accuracy", "concepts/kmeans", "concepts/nmf"), "p"] == 1

    seealike.study.export(results, results / "export")
    trials = pd.read_csv(results / "export" / "trials.csv")
    assert "'=dog's nose" in set(trials["description"])
    assert (trials["correct"] == (trials["picked"] == trials["concept"])).all()


def test_descriptions_are_embedded_by_meaning():
    vectors, _ = embed(["dog", "puppy", "staircase", "\N{SNOWMAN}"], "Xenova/all-MiniLM-L6-v2")
    assert vectors[0] @ vectors[1] > 0.7 > 0.4 > vectors[0] @ vectors[2]
    assert pd.isna(vectors[3]).all()


def test_a_rehearsal_is_never_called_human_and_works_without_the_text_model(results, tmp_path):
    study = plan(results, ["concepts", "signed_concepts"], trials=2, embedding_model=str(tmp_path))
    report = seealike.study.simulate(study, [planted.source("concepts")], participants=4)
    assert any("was not computed" in finding for finding in report.findings)
    assert any(
        "concepts/nmf cannot be told from signed_concepts/semi_nmf" in f for f in report.findings
    )
    assert not any("people" in finding for finding in report.findings if "needs two" not in finding)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"candidates": 5}, "have 4 concepts of 5 prototypes"),
        ({"trials": 40}, "nobody sees an image twice"),
        ({"ratings": "confidense"}, "Did you mean 'confidence'"),
    ],
)
def test_an_impossible_plan_is_named(results, settings, message):
    with pytest.raises(SeealikeError, match=message):
        plan(results, **settings)


def test_in_a_real_window_clicks_and_typed_text_are_stored_and_survive_a_kill(results):
    study = plan(results, trials=1, catch=0, ratings="confidence,completeness", max_same_response=1)
    typed = ["yellow  disc", "Größe <b>", "nose", "ear"]

    def answer(participant, number):
        screens = participant.screens
        participant.until(lambda screen: participant.asks(screen, "pick"), keys=("y", "space"))
        participant.click_box(screens.rows[number])
        participant.until(lambda screen: participant.asks(screen, "describe"))
        participant.do("key", "Return", "x", "BackSpace")  # nothing typed is no answer
        participant.do("type", typed[number])
        participant.do("key", "Return")
        participant.until(lambda screen: participant.asks(screen, "confidence"))
        participant.click_box(screens.points[number])
        participant.until(lambda screen: participant.asks(screen, "completeness"))
        participant.do("key", "5")
        participant.until(lambda screen: len(participant.rows()) > number)

    with virtual_screen() as display:
        subprocess.run(["setxkbmap", "-display", display, "de"], check=True)
        with Participant(study, display) as participant:
            answer(participant, 0)
            answer(participant, 1)
            participant.until(lambda screen: participant.asks(screen, "pick"))  # and it is killed
        with Participant(study, display) as participant:
            answer(participant, 2)
            participant.until(lambda screen: participant.asks(screen, "pick"))
            participant.click_box(participant.screens.rows[3])
            participant.until(lambda screen: participant.asks(screen, "describe"))
            participant.do("key", "Escape")
            assert participant.process.wait(30) == 0

    (session,) = StudyFolder(study).sessions()
    trials = session.trials()
    assert (session.header.kind, session.outcome()) == ("human", "included")
    assert list(trials["response"]) == ["1", "2", "3", "4"]
    assert list(trials["description"][:3]) == typed[:3]
    assert trials[["rating_confidence", "rating_completeness"]][:3].to_numpy().tolist() == [
        [1, 5],
        [2, 5],
        [3, 5],
    ]
    assert list(trials["resumed"]) == [False, False, True, False]
