"""A real PsychoPy window on a virtual screen, driven from outside as a participant would."""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property

import matplotlib
import pytest
from PIL import Image, ImageGrab

from seealike.human_studies.screens import Screens
from seealike.human_studies.screens_concepts import ConceptScreens
from seealike.human_studies.screens_words import WordScreens
from seealike.human_studies.texts import Texts
from seealike.store.sessions import StudyFolder

SIZE = (1280, 800)
SCREENS = {"categories": Screens, "concepts": ConceptScreens, "words": WordScreens}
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
def virtual_screen(size=SIZE):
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


class Participant:
    """Sees only the screen, and has only a mouse and a keyboard."""

    def __init__(self, study, display, *flags, size=SIZE, name="p1", env=()):
        self.study, self.display, self.size, self.seen = study, display, size, set()
        self.env = os.environ | {
            "DISPLAY": display,
            "HOME": str(study.parent),
            "LC_ALL": "C.UTF-8",
            "MPLCONFIGDIR": matplotlib.get_cachedir(),
            **dict(env),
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
        self.screens = SCREENS[protocol.task](protocol, Texts(study / "texts.toml", protocol), size)

    @cached_property
    def grid(self):
        buttons = isinstance(self.screens, Screens)
        return buttons and self.screens.framed(self.screens.grid(), "", "").tobytes()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def do(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True)

    def rows(self):
        return [row for session in StudyFolder(self.study).sessions() for row in session.rows()]

    def until(self, seen, keys=()):
        deadline = time.monotonic() + 90
        while not seen(ImageGrab.grab(xdisplay=self.display)):
            assert self.process.poll() is None, self.process.stderr.read()
            assert time.monotonic() < deadline
            self.do("key", *keys) if keys else time.sleep(0.02)

    def asks(self, screen, name):
        """Whether the line under the concepts is this text or rating."""
        screens = self.screens
        text = screens.texts.names.get(name) or screens.texts(name)
        expected = screens.asking(Image.new("RGB", self.size, screens.grey), text)
        box = (0, screens.footer, self.size[0], screens.footer + 44)
        return screen.crop(box).tobytes() == expected.crop(box).tobytes()

    def click_box(self, box):
        self.do("mousemove", (box[0] + box[2]) // 2, (box[1] + box[3]) // 2, "click", 1)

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
