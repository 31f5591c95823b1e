"""Rehearsing a study with simulated participants, through the real trial loop."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest
from seealike.core.labels import Readout, Space
from seealike.core.study import Study, Trial
from seealike.core.tasks import SCALE, Selection
from seealike.human_studies.conduct import conduct, enrol
from seealike.human_studies.texts import Texts
from seealike.store.sessions import INCLUDED, StudyFolder
from seealike.store.stimuli import Stimuli

OBSERVERS = ("convnext_tiny.fb_in1k", "swin_tiny_patch4_window7_224.ms_in1k", "densenet121.tv_in1k")
LISTENERS = ("facebook/wav2vec2-base-960h", "openai/whisper-tiny")
LAPSES = 0.02  # of a model observer's main trials get a random answer


class Simulated:
    """A `Display` with no screen. It gives a model's `answers`, or is right at `accuracies`."""

    def __init__(
        self, study: Study, answers: Mapping[str, str], accuracies: Mapping[str, float]
    ) -> None:
        self.study, self.answers, self.accuracies = study, answers, accuracies

    def consent(self, text: str) -> bool:
        return True

    def say(self, text: str) -> None:
        pass

    def introduce(self) -> None:
        pass

    def conclude(self, trial: Trial, response: str) -> None:
        pass

    def respond(self, trial: Trial, rng: np.random.Generator) -> str:
        stimulus, choices = trial.stimulus, self.study.choices
        if self.answers and trial.phase not in ("catch", "headphones"):
            lapse = trial.phase == "main" and rng.random() < LAPSES
            return str(rng.choice(choices)) if lapse else self.answers[digest(stimulus.files)]
        if trial.phase == "main" and rng.random() >= self.accuracies.get(stimulus.condition, 1):
            return str(rng.choice([name for name in choices if name != stimulus.target]))
        return stimulus.target

    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]:
        row: dict[str, Any] = {"response": self.respond(trial, rng), "time": None, "late": False}
        if isinstance(protocol := self.study.protocol, Selection):
            # It names a concept as the plan does, and rates at random.
            row["description"] = trial.stimulus.options[int(row["response"]) - 1].concept
            row |= {f"rating_{name}": int(rng.integers(SCALE)) + 1 for name in protocol.ratings}
        return row


def _model_answers(name: str, folder: StudyFolder) -> dict[str, str]:
    from seealike.models.engine import Engine
    from seealike.models.loading import load_model

    study, model = folder.study, load_model(name)
    model.listen_for(study.vocabulary)
    stimuli = [*study.stimuli, *study.practice, *study.screening]
    keys = sorted({key for stimulus in stimuli for key in stimulus.files})
    logits = Engine(model).logits(map(Stimuli(folder.root).stimulus, keys))
    if not isinstance(study.protocol, Selection):
        space: Space = "own" if study.vocabulary else "categories16"
        answers = Readout(model.classes, space).decide(logits).tolist()
        return {digest([key]): answer for key, answer in zip(keys, answers, strict=True)}

    # The model picks the row whose pictures give logits most like the probe's.
    logits -= logits.mean(0)
    of = dict(zip(keys, logits / np.linalg.norm(logits, axis=1, keepdims=True), strict=True))
    return {
        digest(s.files): study.choices[
            np.argmax([sum(of[s.probe] @ of[key] for key in row.pictures) for row in s.options])
        ]
        for s in stimuli
    }


def rehearse(
    study: Path | str,
    models: Sequence[str] = (),
    accuracies: Mapping[str, float] | None = None,
    participants: int | None = None,
) -> StudyFolder:
    """Fill `STUDY/rehearsal` anew. The real sessions and their lists are not touched."""
    real = StudyFolder(study)
    for condition, accuracy in (accuracies or {}).items():
        if condition not in real.study.conditions or not 0 <= accuracy <= 1:
            names = some(real.study.conditions, 30)
            raise SeealikeError(f"Give an accuracy from 0 to 1 for any of these: {names}.")
    if accuracies and models:
        raise SeealikeError("Simulate with models or with accuracies, not both.")
    models = models or (LISTENERS if real.study.vocabulary else OBSERVERS)
    observers = [{}] if accuracies else [_model_answers(name, real) for name in models]

    folder = real.root / "rehearsal"
    if (folder / "study.json").exists():
        if any(session.header.kind != "simulated" for session in StudyFolder(folder).sessions()):
            raise SeealikeError(f"{folder} holds sessions that are not simulated. Move them first.")
        shutil.rmtree(folder / "sessions", ignore_errors=True)
    rehearsal, texts = (
        StudyFolder.create(folder, real.study),
        Texts(real.root / "texts.toml", real.study.protocol),
    )
    wanted, included = participants or real.study.protocol.participants, 0
    for number in range(2 * wanted):  # an excluded one is replaced, as in the lab
        list_number = included % len(real.study.lists) + 1
        token = digest(real.id, number)[:16]
        session = enrol(rehearsal, "simulated", f"simulated-{number + 1}", list_number, token=token)
        answers = observers[(number // len(real.study.lists) + number) % len(observers)]
        conduct(session, Simulated(real.study, answers, accuracies or {}), texts)
        if (included := included + (session.outcome() == INCLUDED)) == wanted:
            break
    return rehearsal
