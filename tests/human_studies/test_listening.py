"""The listening study, down to what leaves the sound card."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.signal import correlate, resample_poly

import planted
import seealike
import studies
import tones
from seealike.core.errors import SeealikeError
from seealike.human_studies.entry import Entry
from seealike.stimuli import playback
from seealike.store.sessions import StudyFolder
from seealike.store.stimuli import Stimuli
from window import Participant, virtual_screen

SMALL = {"practice": 1, "screening": 2, "catch": 2, "blocks": 1, "pause_ms": 0, "feedback_ms": 50}


@pytest.fixture
def results(heard, tmp_path):
    return shutil.copytree(heard.page.parent, tmp_path / "results")


def plan(results, **settings):
    seealike.study.plan(
        "feather2023_audio", results, results.parent / "study", settings=SMALL | settings
    )
    return results.parent / "study"


def test_only_a_word_of_the_list_is_an_answer():
    entry = Entry(["another", "other", "others", "the", "their"])
    assert [entry.press(key) for key in ["enter", *"Thx", "enter"]] == [""] * 5
    assert entry.press("backspace") + entry.press("e") == ""
    assert entry.offered == ["the", "their", "another", "other", "others"]
    assert [entry.press(key) for key in ("enter", "up", "enter")] == ["the", "", "others"]


def test_listeners_answers_reach_the_audio_table(results):
    study = plan(results)
    trials = StudyFolder(study).study.trials(1, "")
    assert [t.phase for t in trials[:9]] == ["headphones"] * 6 + ["practice"] + ["screening"] * 2
    assert len({t.stimulus.key for t in trials if t.phase != "headphones"}) == 9
    for name in "abcd":
        studies.sit(study, name, studies.Scripted({"bank/stem": 0}))
    seealike.study.import_sessions(study, out=results)
    scores = seealike.load_results(results)
    values = [
        planted.value(scores, "bank", "human_recognizability", c).value for c in ("natural", "")
    ]
    assert values == [1, 0]
    seealike.compare(results, resamples=1000)
    assert "headphone check of 6 trials" in (results / "paper" / "methods.md").read_text()


def test_loudspeakers_end_the_session_before_any_word(results):
    study = plan(results)

    def softest_in_the_room(trial):
        summed = Stimuli(study).stimulus(trial.stimulus.key).sum(1)
        return str(
            np.argmin([np.abs(summed[s : s + 20_000]).max() for s in (0, 30_000, 60_000)]) + 1
        )

    session = studies.sit(study, "a", studies.Scripted(answer=softest_in_the_room))
    assert (session.outcome(), len(session.rows())) == ("failed headphones", 6)


def test_a_rehearsal_and_the_wrong_task(results):
    report = seealike.study.simulate(plan(results), tones.PANEL[:1], participants=2)
    assert any("2 included" in finding for finding in report.findings)
    with pytest.raises(SeealikeError, match="use the protocol feather2023_audio"):
        seealike.study.plan("feather2023", results, results.parent / "other")


@contextmanager
def null_sink(folder):
    """A sound server of our own, on a socket in `folder`, whose output is recorded."""
    if not (shutil.which("pulseaudio") and shutil.which("parec")):
        pytest.skip("needs pulseaudio and pulseaudio-utils")
    socket, recording = folder / "socket", folder / "heard.raw"
    env = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "PULSE_SERVER": f"unix:{socket}"}
    modules = [
        f"module-native-protocol-unix auth-anonymous=1 socket={socket}",
        "module-null-sink rate=48000 format=float32le",
    ]
    serve = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={m}" for m in modules)]
    record = [
        "parec",
        "-d",
        "null.monitor",
        "--rate=48000",
        "--format=float32le",
        "--latency-msec=50",
    ]
    (folder / ".asoundrc").write_text("pcm.!default pulse\nctl.!default pulse\n")
    quiet = {"env": os.environ | env, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(serve, **quiet) as server, recording.open("wb") as file:
        try:
            deadline = time.monotonic() + 30
            while subprocess.run(
                ["pactl", "get-sink-mute", "null"], stdout=subprocess.DEVNULL, **quiet
            ).returncode:
                assert time.monotonic() < deadline and server.poll() is None
                time.sleep(0.1)
            recorder = subprocess.Popen(record, stdout=file, **quiet)
            yield env, recording
        finally:
            server.terminate()
    recorder.wait(10)


def occurrences(recording, sound):
    """Where pieces of a sound are in a recording, and at what gain. Pieces outlast a dropout."""
    pieces = [p for p in np.split(sound, 8) if p.std() > 0.5 * sound.std()]
    found = []
    for piece in pieces:
        energy = correlate(np.square(recording, dtype=float), np.ones(len(piece)), "valid")
        place = (correlate(recording, piece, "valid") / np.sqrt(energy.clip(1e-3))).argmax()
        there = recording[place : place + len(piece)]
        found.append((np.corrcoef(there, piece)[0, 1], there @ piece / (piece @ piece)))
    return np.median(found, axis=0)


def test_in_real_psychopy_the_planned_clip_and_the_antiphase_tone_are_played(
    results, tmp_path_factory
):
    bare = {"practice": 0, "screening": 0, "catch": 0, "headphones": 1, "trials": 2}
    study = plan(results, **bare)
    with (
        virtual_screen() as display,
        null_sink(tmp_path_factory.mktemp("pulse")) as (env, recording),
        Participant(study, display, env=env) as participant,
    ):
        screens, folder = participant.screens, StudyFolder(study)
        asking, typing = screens.tones().tobytes(), screens.typing(Entry()).tobytes()
        participant.until(lambda screen: screen.tobytes() == asking, keys=("y", "space"))
        participant.click_box(screens.buttons[int(folder.study.headphones[0].target) - 1])
        for done, letters in ((1, "ee"), (2, "h")):
            participant.until(lambda screen, done=done: len(participant.rows()) == done)
            participant.until(lambda screen: screen.tobytes() == typing, keys=("space",))
            participant.do("type", letters)
            participant.do("key", "Down", "Return")
        code, errors = participant.finish()
    assert code == 0, errors

    (session,) = folder.sessions()
    assert list(session.trials()["response"][1:]) == ["peep", "hum"]
    left, right = np.fromfile(recording, "f4", recording.stat().st_size // 8 * 2).reshape(-1, 2).T
    clips = [Stimuli(study).stimulus(key) for key in session.trials()["stimulus"][1:]]
    for sound in (playback.calibration(), *(playback.levelled(clip)[0] for clip in clips)):
        likeness, gain = occurrences(left, resample_poly(sound, 12, 5))
        assert likeness > 0.99 and gain == pytest.approx(1, abs=0.02)
    assert np.abs(left).max() <= 1.2 * playback.PEAK

    # Only the antiphase tone differs between the ears: about a second of 200 Hz.
    difference = (left - right) / 2
    assert np.fft.rfftfreq(len(left), 1 / 48_000)[
        np.abs(np.fft.rfft(difference)).argmax()
    ] == pytest.approx(200, abs=2)
    assert np.square(difference).sum() / 48_000 / playback.LEVEL**2 == pytest.approx(0.875, abs=0.1)
