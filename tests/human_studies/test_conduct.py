import errno
import os
import sys
from itertools import count

import pytest

import seealike
import studies
from seealike import SeealikeError
from seealike.human_studies.conduct import attend, conduct, next_list
from seealike.human_studies.texts import Texts
from seealike.store.sessions import StudyFolder
from studies import Scripted, sit

EIGHT = [f"c{number}" for number in range(8)]


def test_dropouts_and_the_excluded_hand_their_lists_on(tmp_path):
    study, lists = studies.plan(tmp_path, 16, EIGHT), []
    odd = {3: Scripted(leave_after=5), 9: Scripted(leave_after=0), 10: Scripted(leave_after=15)}
    odd[14] = Scripted(answer=lambda trial: "dog")
    for number in range(24):
        lists.append(sit(study, f"p{number}", odd.get(number)).header.list_number)

    assert all(lists[number + 1] == lists[number] for number in odd)
    (status,) = seealike.study.status(study)
    assert status.per_list() == [3, 3, 3, 3, 2, 2, 2, 2]
    assert set(status.accuracies("human")["trials"]) == {40}
    assert status.sentences("human")[0] == (
        "Human sessions: 20 included of 20 planned, 3 unfinished, 1 excluded (one button: 1)."
    )


def wrong_in(phase):
    return lambda trial: (
        trial.stimulus.target
        if trial.phase != phase
        else "cat"
        if trial.stimulus.target != "cat"
        else "dog"
    )


@pytest.mark.parametrize(
    ("display", "outcome", "trials"),
    [
        (Scripted(answer=wrong_in("practice")), "included", 40),
        (Scripted(answer=wrong_in("screening")), "failed screening", 4),
        (Scripted(answer=wrong_in("catch")), "failed catch trials", 40),
        (
            Scripted(answer=lambda t: "na" if t.phase == "main" else t.stimulus.target),
            "too many missed",
            40,
        ),
        (Scripted(late=lambda trial: True), "bad timing", 40),
    ],
)
def test_each_exclusion_rule(tmp_path, display, outcome, trials):
    session = sit(studies.plan(tmp_path, 24, practice=2, screening=2, catch=16), "p", display)
    assert (session.outcome(), len(session.rows())) == (outcome, trials)


def test_a_mistimed_trial_is_stored_but_not_scored(tmp_path):
    study, numbers = studies.plan(tmp_path, 32), count()
    assert len(sit(study, "p", Scripted(late=lambda trial: next(numbers) == 3)).rows()) == 32
    assert len(StudyFolder(study).scored()) == 31


def test_the_trial_that_an_interruption_may_have_shown_twice_is_not_scored(tmp_path):
    study = studies.plan(tmp_path)
    sit(study, "p", Scripted(leave_after=7))
    eighth = sit(study, "p").planned["stimulus"][7]
    scored = StudyFolder(study).scored()
    assert (len(scored), eighth in set(scored["stimulus"])) == (15, False)


def test_nor_is_a_first_trial_that_was_interrupted(tmp_path):
    session = sit(study := studies.plan(tmp_path), "p", script := Scripted(leave_after=0))
    script.left = None
    conduct(session, script, Texts(study / "texts.toml", session.study.protocol), begun=True)
    assert list(StudyFolder(study).scored()["trial"]) == list(range(2, 17))


def test_breaks_come_after_each_quarter(tmp_path):
    sit(studies.plan(tmp_path), "p", display := Scripted())
    assert [text[28:36] for text in display.said if "break" in text] == [
        "4 of 16 ",
        "8 of 16 ",
        "12 of 16",
    ]


def test_a_finished_id_is_refused_and_a_pilot_is_apart(tmp_path):
    study = studies.plan(tmp_path, 16, EIGHT)
    first = sit(study, "Anna").log.read_bytes()
    with pytest.raises(SeealikeError, match="already finished"):
        sit(study, "anna")
    assert sit(study, "Anna", kind="pilot").header.list_number == 1
    assert sit(study, "next").header.list_number == 2
    assert StudyFolder(study).sessions()[0].log.read_bytes() == first


def test_a_running_session_keeps_its_id_and_its_list(tmp_path):
    study = studies.plan(tmp_path, 16, EIGHT)
    sit(study, "p", Scripted(leave_after=1))
    with attend(folder := StudyFolder(study), "human", "p"):
        assert next_list(folder, "human") == 2
        with pytest.raises(SeealikeError, match="another window"):
            sit(study, "p")
    assert next_list(folder, "human") == 1


def test_a_program_that_has_torch_loaded_is_kept_from_opening_a_window(tmp_path):
    assert "torch" in sys.modules
    with pytest.raises(SeealikeError, match="not imported torch"):
        seealike.study.run(studies.plan(tmp_path), "p", pilot=True)


def test_stations_take_different_lists(tmp_path):
    study = studies.plan(tmp_path, 16, EIGHT)
    assert [sit(study, str(n), station=(2, 3)).header.list_number for n in range(4)] == [2, 5, 8, 2]


def test_a_full_disk_stops_the_study_and_a_torn_line_is_run_again(tmp_path, monkeypatch):
    study = studies.plan(tmp_path)
    session = sit(study, "p", Scripted(leave_after=7))

    def full(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 20)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        monkeypatch.context() as patch,
        pytest.raises(SeealikeError, match="Trial 8 could not be saved: No space"),
    ):
        patch.setattr(os, "fsync", full)
        sit(study, "p", display := Scripted())
    assert (len(display.shown), len(session.rows())) == (1, 7)
    sit(study, "p")
    assert [row["trial"] for row in session.rows()] == list(range(1, 17))


def test_a_session_whose_rows_are_gone_is_not_complete(tmp_path):
    session = sit(studies.plan(tmp_path), "p")
    session.log.write_text("")
    assert session.outcome() == "unfinished"
