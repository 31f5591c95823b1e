"""Study folders to test with, and scripted stand-ins for the people in them."""

import numpy as np
from PIL import Image

import seealike
from seealike.core.labels import CATEGORIES
from seealike.human_studies.conduct import Escape, attend, conduct, enrol, next_list
from seealike.human_studies.simulate import Simulated
from seealike.human_studies.texts import Texts
from seealike.store.sessions import StudyFolder

BARE = {"practice": 0, "screening": 0, "catch": 0}


def letter_f(number):
    """An F with four coloured corners and a grey ramp, so that any flip or rescaling shows."""
    pixels = np.tile(np.arange(224, dtype=np.uint8)[None, :, None], (224, 1, 3))
    pixels[40:190, 70:90] = pixels[40:60, 70:160] = pixels[100:120, 70:140] = 255
    pixels[:30, :30], pixels[:30, -30:] = (255, 0, 0), (0, 255, 0)
    pixels[-30:, :30], pixels[-30:, -30:] = (0, 0, 255), (255, 255, 0)
    pixels[200, 100] = number // 256, number % 256, 0
    return pixels


def write_images(folder, count, conditions=("",)):
    for c, condition in enumerate(conditions):
        for index in range(count):
            path = folder / condition / CATEGORIES[index % 16] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(letter_f(c * count + index)).save(path, compress_level=1)
    return folder


def plan(tmp_path, count=16, conditions=("",), preset="feather2023", **settings):
    images = write_images(tmp_path / "images", count, conditions)
    seealike.study.plan(preset, images, tmp_path / "study", settings=BARE | settings)
    return tmp_path / "study"


class Scripted(Simulated):
    """Answers by a function of the trial, or at planted accuracies, and may leave early."""

    def __init__(self, accuracies=(), answer=None, leave_after=None, late=lambda trial: False):
        super().__init__(None, {}, dict(accuracies))  # `sit` gives it the study
        self.answer, self.left, self.late, self.said, self.shown = answer, leave_after, late, [], []

    def say(self, text):
        self.said.append(text)

    def respond(self, trial, rng):
        return self.answer(trial) if self.answer else super().respond(trial, rng)

    def present(self, trial, number, rng):
        if len(self.shown) == self.left:
            raise Escape
        self.shown.append(trial)
        return super().present(trial, number, rng) | {"late": self.late(trial)}


def sit(study, participant, display=None, kind="human", station=(1, 1)):
    """Take a stand-in through the real enrolment and trial loop."""
    folder, display = StudyFolder(study), display or Scripted()
    display.study = folder.study
    with attend(folder, kind, participant) as session:
        token = seealike.core.keys.digest(participant, kind, str(study.name))[:16]
        session = session or enrol(
            folder, kind, participant, next_list(folder, kind, station), token=token
        )
        try:
            conduct(session, display, Texts(study / "texts.toml", folder.study.protocol))
        except Escape:
            assert session.outcome() == "unfinished"
    return session
