"""The 16-way task on a real screen."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from seealike.core.errors import SeealikeError
from seealike.core.progress import log
from seealike.core.study import Kind, Protocol, Trial
from seealike.human_studies import timing
from seealike.human_studies.conduct import Escape, attend, conduct, enrol, next_list
from seealike.human_studies.screens import Screens, noise_mask
from seealike.human_studies.texts import Texts
from seealike.human_studies.window import Window
from seealike.stimuli.images import SIZE
from seealike.store.files import Damaged
from seealike.store.pictures import Pictures
from seealike.store.sessions import Session, StudyFolder

SLOW_MS = (500, 400, 400)  # fixation, image and mask of the first practice trials
FREE_BYTES = 20_000_000


class Lab:
    """A `Display` for a person. `pixels` holds every stimulus, loaded beforehand."""

    def __init__(
        self, window: Window, protocol: Protocol, texts: Texts, pilot: bool, screen_cm: float | None
    ) -> None:
        self.window, self.protocol, self.texts = window, protocol, texts
        self.screens, self.banner = Screens(protocol, texts, window.size), texts("pilot") * pilot
        self.pixels: dict[str, np.ndarray] = {}
        self.grid, self.fixation = (
            window.load(self.screens.grid()),
            window.load(self.screens.fixation()),
        )
        self.prompt = window.load(self.screens.pages(texts("start"), self.banner, "")[0])
        self.distance = screen_cm and round(
            timing.viewing_distance(
                SIZE * protocol.scale, protocol.visual_angle, screen_cm, window.screen_pixels
            )
        )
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
        parts = [self.texts("seating", distance=self.distance)] * bool(self.distance)
        parts.append(self.texts("instructions"))
        if self.protocol.response_ms:
            parts.append(self.texts("timed", seconds=f"{self.protocol.response_ms / 1000:g}"))
        self.say("\n\n".join(parts))
        page = self.screens.framed(
            self.screens.grid(), self.texts("buttons"), self.texts("next_page")
        )
        self.window.wait(self.window.load(page), ("space",))

    def _hold(self, stimulus: Any, milliseconds: float) -> list[float]:
        return [
            self.window.flip(stimulus)
            for _ in range(timing.frames(milliseconds, self.window.hertz))
        ]

    def present(self, trial: Trial, slow: bool, rng: np.random.Generator) -> dict[str, Any]:
        p, window = self.protocol, self.window
        if trial.phase == "catch" and p.buttons == "words":
            self.pixels[trial.stimulus.key] = self.screens.word_card(trial.stimulus.target)
        image = window.load(self.screens.stimulus(self.pixels[trial.stimulus.key]))
        mask = window.load(self.screens.stimulus(noise_mask(rng, p.mask_contrast)))
        if p.start_key:
            window.wait(self.prompt, ("space",))
        window.check_escape()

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
                self.pixels[trial.stimulus.key], trial.stimulus.target, response
            )
            self._hold(self.window.load(page), self.protocol.feedback_ms)
        square = self.protocol.fixation == "square"
        self._hold(self.fixation if square else None, self.protocol.pause_ms)


def _preload(folder: StudyFolder, list_number: int) -> dict[str, np.ndarray]:
    pictures, trials = Pictures(folder.root), folder.study.trials(list_number, "")
    try:
        return {trial.stimulus.key: pictures.image(trial.stimulus.key) for trial in trials}
    except Damaged as error:
        raise SeealikeError(f"{error.path} is damaged or missing. Copy it again.") from None


def run_session(
    study: Path | str,
    participant: str,
    *,
    screen_width_cm: float | None = None,
    pilot: bool = False,
    station: tuple[int, int] = (1, 1),
    screen: int = 0,
    windowed: bool = False,
) -> Session | None:
    """Run or resume one participant. Without their consent nothing is kept, and this is None."""
    folder, participant = StudyFolder(study), participant.strip()
    kind: Kind = "pilot" if pilot else "human"
    texts = Texts(folder.root / "texts.toml")
    if not participant:
        raise SeealikeError("The participant id is empty.")
    if not pilot and (windowed or screen_width_cm is None):
        raise SeealikeError(
            "A real session runs full screen, and needs --screen-width-cm: the width of the lit "
            "area, measured with a ruler. To try the study out, add --pilot."
        )
    if screen_width_cm is not None and not 10 <= screen_width_cm <= 500:
        raise SeealikeError(f"No monitor is {screen_width_cm:g} cm wide. Give centimetres.")
    if shutil.disk_usage(folder.root).free < FREE_BYTES:
        raise SeealikeError(
            f"The disk of {folder.root} is nearly full. Make room before you start."
        )

    with attend(folder, kind, participant) as session:
        number = session.header.list_number if session else next_list(folder, kind, station)
        pixels = _preload(folder, number)
        with closing(Window(folder.study.protocol.background, screen, windowed)) as window:
            fault = window.fault or "it alters the pictures' pixels" * (not window.shows_exactly())
            if fault and not pilot:
                raise SeealikeError(
                    f"This display cannot be used for real data: {fault}. See docs/study.md on "
                    "timing. --pilot runs anywhere."
                )
            if fault:
                log.warning("A real session would be refused on this display: %s.", fault)
            lab = Lab(window, folder.study.protocol, texts, pilot, screen_width_cm)
            lab.pixels = pixels
            try:
                consent = texts("consent", minutes=round(folder.study.minutes))
                if session is None and lab.consent(consent):
                    session = enrol(folder, kind, participant, number, consent=consent)
                if session:
                    conduct(session, lab, texts)
            except Escape:
                pass  # every answer is on the disk already
        return session
