"""The 16-way task in a real window."""

import numpy as np
import pytest
from PIL import Image

import seealike
import studies
from seealike.core.labels import CATEGORIES
from seealike.store.sessions import StudyFolder
from window import SIZE, Participant, virtual_screen

QUICK = {
    "blank_ms": 0,
    "fixation_ms": 20,
    "image_ms": 50,
    "mask_ms": 20,
    "pause_ms": 0,
    "feedback_ms": 50,
}


@pytest.fixture(scope="module")
def display():
    with virtual_screen(SIZE) as name:
        yield name


def test_from_consent_to_the_last_trial_every_button_is_stored_as_clicked(tmp_path, display):
    study = studies.plan(
        tmp_path,
        16,
        trials=13,
        practice=1,
        slow_practice=0,
        screening=1,
        catch=1,
        min_screening=0,
        **QUICK,
    )
    study = study.rename(tmp_path / "a folder with spaces")
    places = np.random.default_rng(0).permutation(16)
    with Participant(study, display, "--pilot", "--screen-width-cm", "30") as participant:
        for place in places:
            assert participant.advance()
            participant.click(place)
        code, errors = participant.finish()
    assert code == 0, errors

    (session,) = StudyFolder(study).sessions()
    trials = session.trials()
    assert list(trials["response"]) == [CATEGORIES[place] for place in places]
    assert trials["phase"].value_counts().to_dict() == {
        "main": 13,
        "practice": 1,
        "screening": 1,
        "catch": 1,
    }
    assert (session.header.kind, session.header.consent[:7]) == ("pilot", "Consent")
    assert (trials["image_frames"] == 3).all()
    assert (trials[["image_ms", "mask_ms", "time"]] > 0).all(axis=None)
    assert set(trials["distance_cm"]) == {60}  # 224 of 1280 pixels on 30 cm, at 5 degrees


@pytest.mark.parametrize("size", [SIZE, (1281, 801), (1400, 1800)], ids=["even", "odd", "fine"])
def test_the_screen_shows_the_file_pixel_for_pixel(tmp_path, size):
    study = studies.plan(tmp_path, 1, **QUICK | {"image_ms": 1000})
    with (
        virtual_screen(size) as display,
        Participant(study, display, "--pilot", size=size) as participant,
    ):
        assert participant.advance()
        participant.click(6)
        assert participant.rows()[0]["response"] == "car"
        assert "alters" not in participant.finish()[1]
    assert Image.open(tmp_path / "images/airplane/0.png").tobytes() in participant.seen


def test_a_kill_after_trial_7_or_escape_loses_nothing_and_keeps_the_order(tmp_path, display):
    study = studies.plan(tmp_path, 10, **QUICK)
    with Participant(study, display, "--pilot") as participant:
        for place in range(7):
            assert participant.advance()
            participant.click(place)
        assert participant.advance()  # trial 8 is on the screen when the kill comes
    (session,) = StudyFolder(study).sessions()
    assert len(session.log.read_text().splitlines()) == 7

    with Participant(study, display, "--pilot") as participant:
        assert participant.advance()
        participant.click(7)
        assert participant.advance()
        participant.do("key", "Escape")
        assert participant.process.wait(20) == 1
    with Participant(study, display, "--pilot") as participant:
        for place in (8, 9):
            assert participant.advance()
            participant.click(place)
        assert participant.finish()[0] == 0

    rows = session.rows()
    assert [row["stimulus"] for row in rows] == list(session.planned["stimulus"])
    assert [row["response"] for row in rows] == list(CATEGORIES[:10])
    assert [row["trial"] for row in rows if row["resumed"]] == [8, 9]


def test_in_the_lab_preset_the_last_click_counts_and_none_is_a_miss(tmp_path, display):
    study = studies.plan(tmp_path, 2, preset="geirhos2018", response_ms=2500, blocks=1)
    with Participant(study, display, "--pilot") as participant:
        for places in ([5, 0], []):
            assert participant.advance()
            participant.click(*places)
        participant.finish()
    (status,) = seealike.study.status(study)
    assert [(row["response"], row["image_frames"]) for row in participant.rows()] == [
        ("knife", 12),
        ("na", 12),
    ]
    assert list(status.sessions["outcome"]) == ["too many missed"]


def test_a_display_without_vsync_is_refused_for_real_data(tmp_path, display):
    study = studies.plan(tmp_path, 2)
    with Participant(study, display, "--screen-width-cm", "30") as participant:
        code, errors = participant.finish()
    assert (code, "cannot be used for real data" in errors) == (2, True), errors
    assert StudyFolder(study).sessions() == []


def test_without_consent_nothing_is_stored(tmp_path, display):
    study = studies.plan(tmp_path, 2)
    with Participant(study, display, "--pilot") as participant:
        assert not participant.advance(keys=["n"])
    assert participant.process.returncode == 1
    assert not (study / "sessions").exists()
