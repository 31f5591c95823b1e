"""What every task does on a real screen: pages to read, clicks, and typed answers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from PIL import Image

from seealike.core.study import Trial
from seealike.human_studies import timing
from seealike.human_studies.entry import Entry
from seealike.human_studies.pages import Pages
from seealike.human_studies.window import Window

Drawing = TypeVar("Drawing", bound=Pages)


class Lab(ABC, Generic[Drawing]):
    """A `Display` for a person. `files` holds every stimulus, loaded beforehand."""

    def __init__(self, window: Window, screens: Drawing) -> None:
        self.window, self.screens, self.texts = window, screens, screens.texts
        self.files: dict[str, np.ndarray] = {}
        self.banner = ""
        window.pointer(False)

    def _read(self, text: str, prompt: str, keys: tuple[str, ...]) -> str:
        *pages, last = self.screens.pages(text, self.banner, self.texts(prompt))
        for page in pages:
            self.window.wait(self.window.load(page), ("space",))
        return self.window.wait(self.window.load(last), keys)

    def consent(self, text: str) -> bool:
        return self._read(text, "agree", ("y", "n")) == "y"

    def say(self, text: str) -> None:
        self._read(text, "next_page", ("space",))

    def introduce(self) -> None:
        self.say(self.texts("instructions"))

    @abstractmethod
    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]: ...

    @abstractmethod
    def conclude(self, trial: Trial, response: str) -> None: ...

    @cached_property
    def _prompt(self) -> Any:
        return self.window.load(self.screens.pages(self.texts("start"), self.banner, "")[0])

    def _wait_for_start(self) -> None:
        self.window.wait(self._prompt, ("space",))

    def _hold(self, stimulus: Any, milliseconds: float) -> list[float]:
        return [
            self.window.flip(stimulus)
            for _ in range(timing.frames(milliseconds, self.window.hertz))
        ]

    def _choose(
        self, page: Image.Image, at: Callable[[float, float], int | None], keys: int = 0
    ) -> tuple[int, float]:
        """The number, from 1, of what is clicked first, and the seconds that it took.

        `at` takes a point in pixels. The digits up to `keys` do as well as a click.
        """
        window, digits = self.window, [str(number + 1) for number in range(keys)]
        onset = window.flip(shown := window.load(page))
        window.clicks.clear()
        window.typed.clear()
        while True:
            window.flip(shown)
            hits = [(at(x * window.size[0], y * window.size[1]), t) for x, y, t in window.clicks]
            hits += [(int(key), time.perf_counter()) for key in window.typed if key in digits]
            for choice, moment in hits:
                if choice:
                    return choice, round(moment - onset, 4)
            window.check_escape()

    def _type(self, entry: Entry, draw: Callable[[Entry], Image.Image]) -> tuple[str, float]:
        """Let the participant type until Enter gives an answer. Also gives the seconds taken."""
        window, shown = self.window, self.window.load(draw(entry))
        onset = window.flip(shown)
        window.typed.clear()
        while True:
            now = window.flip(shown)
            keys, window.typed = window.typed, []
            for key in keys:
                if answer := entry.press(key):
                    return answer, round(now - onset, 4)
            window.check_escape()
            shown = window.load(draw(entry)) if keys else shown
