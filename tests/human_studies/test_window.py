"""A real PsychoPy window on a virtual screen, driven from outside as a participant would."""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageGrab

import seealike
import studies
from seealike.core.labels import CATEGORIES
from seealike.human_studies.screens import Screens
from seealike.human_studies.texts import Texts
from seealike.store.sessions import StudyFolder

SIZE = (1280, 800)
QUICK = {
    "blank_ms": 0,
    "fixation_ms": 20,
    "image_ms": 50,
    "mask_ms": 20,
    "pause_ms": 0,
    "feedback_ms": 50,
}
# Fails the session if it imports torch, or opens any connection but the one to the screen.
GUARDED = """
import os, sys
def guard(event, arguments):
    online = event in ("socket.getaddrinfo", "socket.gethostbyname") or (
        event == "socket.connect" and isinstance(arguments[1], tuple))
    if online or (event == "import" and arguments[0] == "torch"):
        print("forbidden:", event, arguments, file=sys.stderr, flush=True)
        os._exit(99)
sys.addaudithook(guard)
from seealike.cli import main
sys.exit(main(sys.argv[1:]))
"""


@contextmanager
def virtual_screen(size):
    if not (
        shutil.which("Xvfb") and shutil.which("xdotool") and importlib.util.find_spec("psychopy")
    ):
        pytest.skip("needs Xvfb, xdotool and the study extra")
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-nolisten",
        "tcp",
        "-noreset",
        "-screen",
        "0",
        "{}x{}x24".format(*size),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def display():
    with virtual_screen(SIZE) as name:
        yield name


class Participant:
    """Sees only the screen, and has only a mouse and a keyboard."""

    def __init__(self, study, display, *flags, size=SIZE, name="p1"):
        self.study, self.display, self.size, self.seen = study, display, size, set()
        self.env = os.environ | {
            "DISPLAY": display,
            "HOME": str(study.parent),
            "MPLCONFIGDIR": matplotlib.get_cachedir(),
        }
        command = [
            sys.executable,
            "-c",
            GUARDED,
            "study",
            "run",
            study,
            "--participant",
            name,
            *flags,
        ]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True)
        protocol = StudyFolder(study).study.protocol
        self.screens = Screens(protocol, Texts(study / "texts.toml"), size)
        self.grid = self.screens.framed(self.screens.grid(), "", "").tobytes()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def do(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True)

    def rows(self):
        return [row for session in StudyFolder(self.study).sessions() for row in session.rows()]

    def advance(self, keys=("y", "space")):
        """Agree and read on until the buttons wait for a click. False if the program ended."""
        deadline = time.monotonic() + 90
        while self.process.poll() is None:
            assert time.monotonic() < deadline
            screen = ImageGrab.grab(xdisplay=self.display)
            if screen.tobytes() == self.grid:
                return True
            left, top = ((side - 224) // 2 for side in self.size)
            self.seen.add(screen.crop((left, top, left + 224, top + 224)).tobytes())
            self.do("key", *keys)
        return False

    def click(self, *places):
        """Click buttons by their place in the grid, and wait until the answer is stored."""
        before, zoom = len(self.rows()), self.screens.zoom
        for row, column in (divmod(place, 4) for place in places):
            x, y = (
                side // 2 + (index - 1.5) * 139 * zoom
                for side, index in zip(self.size, (column, row), strict=True)
            )
            self.do("mousemove", int(x), int(y), "click", 1)
        deadline = time.monotonic() + 20
        while (
            len(self.rows()) == before
            or ImageGrab.grab(xdisplay=self.display).tobytes() == self.grid
        ):
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def finish(self):
        assert not self.advance()
        return self.process.returncode, self.process.stderr.read()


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
