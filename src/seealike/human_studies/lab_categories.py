"""The 16-way task on a real screen."""

import time
from typing import Any

import numpy as np

from seealike.core.media import SIZE
from seealike.core.study import Trial
from seealike.core.tasks import Categorization
from seealike.human_studies import timing
from seealike.human_studies.lab import Lab
from seealike.human_studies.screens import Screens, noise_mask
from seealike.human_studies.texts import Texts
from seealike.human_studies.window import Window

SLOW_MS = (500, 400, 400)  # fixation, image and mask of the first practice trials


class CategoryLab(Lab[Screens]):
    def __init__(
        self, window: Window, protocol: Categorization, texts: Texts, screen_cm: float | None
    ) -> None:
        super().__init__(window, Screens(protocol, texts, window.size))
        self.protocol = protocol
        self.grid = window.load(self.screens.grid())
        self.fixation = window.load(self.screens.fixation())
        self.distance = screen_cm and round(
            timing.viewing_distance(
                SIZE * protocol.scale, protocol.visual_angle, screen_cm, window.screen_pixels
            )
        )

    def introduce(self) -> None:
        parts = [self.texts("seating", distance=self.distance)] * bool(self.distance)
        parts.append(self.texts("instructions"))
        if self.protocol.response_ms:
            parts.append(self.texts("timed", seconds=f"{self.protocol.response_ms / 1000:g}"))
        self.say("\n\n".join(parts))
        page = self.screens.framed(
            self.screens.grid(), self.texts("buttons"), self.texts("next_page")
        )
        self.window.wait(self.window.load(page), ("space",))

    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]:
        p, window = self.protocol, self.window
        if trial.phase == "catch" and p.buttons == "words":
            self.files[trial.stimulus.key] = self.screens.word_card(trial.stimulus.target)
        image = window.load(self.screens.stimulus(self.files[trial.stimulus.key]))
        mask = window.load(self.screens.stimulus(noise_mask(rng, p.mask_contrast)))
        if p.start_key:
            self._wait_for_start()
        window.check_escape()

        slow = trial.phase == "practice" and number <= p.slow_practice
        fixation_ms, image_ms, mask_ms = SLOW_MS if slow else (p.fixation_ms, p.image_ms, p.mask_ms)
        self._hold(None, p.blank_ms)
        self._hold(self.fixation, fixation_ms)
        shown = self._hold(image, image_ms)
        after = [window.flip() for _ in range(p.blank_frame)]
        masked = self._hold(mask, mask_ms)
        last = [window.flip() for _ in range(p.blank_frame and bool(masked))]
        onset = window.flip(self.grid)
        timed = timing.achieved(
            [*shown, [*after, *masked, onset][0]], [*masked, [*last, onset][0]], window.hertz
        )
        return self._respond(onset) | timed | {"distance_cm": self.distance}

    def _respond(self, onset: float) -> dict[str, Any]:
        """The first click on a button or, if the grid stays for a fixed time, the last."""
        window, limit = self.window, self.protocol.response_ms / 1000
        window.clicks.clear()
        window.pointer(True)
        hits: list[tuple[str, float]] = []
        while time.perf_counter() - onset < limit - 1 / window.hertz if limit else not hits:
            if not hits:  # an answer that was given is saved, whatever follows
                window.check_escape()
            window.flip(self.grid)
            hits = [(hit, t) for x, y, t in window.clicks if (hit := self.screens.button_at(x, y))]
        window.pointer(False)
        if not hits:
            return {"response": "na", "time": None}
        response, clicked = hits[-1 if limit else 0]
        return {"response": response, "time": round(clicked - onset, 4)}

    def conclude(self, trial: Trial, response: str) -> None:
        if trial.phase == "practice":
            page = self.screens.feedback(
                self.files[trial.stimulus.key], trial.stimulus.target, response
            )
            self._hold(self.window.load(page), self.protocol.feedback_ms)
        square = self.protocol.fixation == "square"
        self._hold(self.fixation if square else None, self.protocol.pause_ms)
