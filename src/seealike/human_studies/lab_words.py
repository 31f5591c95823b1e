"""The listening task, on a real screen and sound card."""

from typing import Any

import numpy as np

from seealike.core.study import Study, Trial
from seealike.core.tasks import Listening
from seealike.human_studies.entry import Entry
from seealike.human_studies.lab import Lab
from seealike.human_studies.screens_words import WordScreens
from seealike.human_studies.speaker import Speaker
from seealike.human_studies.texts import Texts
from seealike.human_studies.window import Window
from seealike.stimuli.playback import calibration, levelled


class WordLab(Lab[WordScreens]):
    def __init__(self, window: Window, study: Study, texts: Texts) -> None:
        super().__init__(window, WordScreens(study.protocol, texts, window.size))
        assert isinstance(study.protocol, Listening)
        self.protocol, self.vocabulary, self.speaker = study.protocol, study.choices, Speaker()
        self.listening = window.load(self.screens.pages(texts("listen"), "", "")[0])

    def _play(self, samples: np.ndarray) -> None:
        playing = self.speaker.play(samples)
        while playing():
            self.window.flip(self.listening)

    def introduce(self) -> None:
        """The volume is set anew at each sitting, before anything else is played."""
        self.say(self.texts("volume"))
        self._play(calibration())
        while self._read(self.texts("adjust"), "again", ("r", "space")) == "r":
            self._play(calibration())
        super().introduce()

    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]:
        samples, gain = self.files[trial.stimulus.key], 1.0
        if trial.phase != "headphones":
            samples, gain = levelled(samples)
        self._wait_for_start()
        self._play(samples)
        if trial.phase == "headphones":
            self.window.pointer(True)
            tone, seconds = self._choose(self.screens.tones(), self.screens.tone_at, keys=3)
            self.window.pointer(False)
            return {"response": str(tone), "time": seconds}
        word, seconds = self._type(Entry(self.vocabulary), self.screens.typing)
        return {"response": word, "time": seconds, "gain_db": round(20 * np.log10(gain), 2)}

    def conclude(self, trial: Trial, response: str) -> None:
        if trial.phase == "practice":
            target = trial.stimulus.target
            verdict = self.texts("right" if response == target else "wrong", word=target)
            page = self.screens.pages(verdict, self.banner, "")[0]
            self._hold(self.window.load(page), self.protocol.feedback_ms)
        self._hold(None, self.protocol.pause_ms)
