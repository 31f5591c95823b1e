"""The concept-selection task on a real screen."""

from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from seealike.core.study import Trial
from seealike.core.tasks import SCALE, Selection
from seealike.human_studies.conduct import Escape
from seealike.human_studies.entry import Entry
from seealike.human_studies.lab import Lab
from seealike.human_studies.screens_concepts import ConceptScreens
from seealike.human_studies.texts import Texts
from seealike.human_studies.window import Window

PICKED, RIGHT, WRONG = (20, 86, 140), (30, 150, 60), (200, 50, 40)
BETWEEN_MS = 200  # before each rating, so that a double click does not answer two


class ConceptLab(Lab[ConceptScreens]):
    def __init__(self, window: Window, protocol: Selection, texts: Texts) -> None:
        super().__init__(window, ConceptScreens(protocol, texts, window.size))
        self.protocol = protocol

    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]:
        screens, board = self.screens, self.screens.board(trial.stimulus, self.files)
        self.window.check_escape()
        self.window.pointer(True)
        row, seconds = self._choose(screens.asking(board, self.texts("pick")), screens.row_at)
        answer: dict[str, Any] = {"response": str(row), "time": seconds, "tile_px": screens.tile}
        with suppress(Escape):  # the pick is saved all the same, and the next screen then stops
            self._follow_up(screens.marked(board, {row: PICKED}), answer)
        self.window.pointer(False)
        return answer

    def _follow_up(self, board: Image.Image, answer: dict[str, Any]) -> None:
        screens = self.screens
        if self.protocol.describe:
            answer["description"] = self._type(
                Entry(), lambda e: screens.describing(board, e.text)
            )[0]
        for name in self.protocol.ratings:
            self._hold(self.window.load(board), BETWEEN_MS)
            page = screens.rating(board, name)
            answer[f"rating_{name}"] = self._choose(page, screens.point_at, SCALE)[0]

    def conclude(self, trial: Trial, response: str) -> None:
        screens, target = self.screens, trial.stimulus.target
        if trial.phase == "practice":
            board = screens.board(trial.stimulus, self.files)
            board = screens.marked(board, {int(response): WRONG, int(target): RIGHT})
            page = screens.asking(board, self.texts("right" if response == target else "wrong"))
            self._hold(self.window.load(page), self.protocol.feedback_ms)
        self._hold(None, self.protocol.pause_ms)
