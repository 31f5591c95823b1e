"""One participant's sitting: the checks, the window, consent, and then the trial loop."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from seealike.core.errors import SeealikeError
from seealike.core.progress import log
from seealike.core.study import Kind, Study
from seealike.core.tasks import Categorization, Listening, Selection
from seealike.human_studies.conduct import Escape, attend, conduct, enrol, next_list
from seealike.human_studies.lab import Lab
from seealike.human_studies.lab_categories import CategoryLab
from seealike.human_studies.lab_concepts import ConceptLab
from seealike.human_studies.lab_words import WordLab
from seealike.human_studies.texts import Texts
from seealike.human_studies.window import Window
from seealike.store.files import Damaged
from seealike.store.sessions import Session, StudyFolder
from seealike.store.stimuli import Stimuli

FREE_BYTES = 20_000_000


def _preload(folder: StudyFolder, list_number: int) -> dict[str, np.ndarray]:
    pictures, trials = Stimuli(folder.root), folder.study.trials(list_number, "")
    try:
        return {
            key: pictures.stimulus(key) for key in {k for t in trials for k in t.stimulus.files}
        }
    except Damaged as error:
        raise SeealikeError(f"{error.path} is damaged or missing. Copy it again.") from None


def _check_display(window: Window, timed: bool, pilot: bool) -> None:
    """Only a task with brief images needs the display to keep time."""
    fault = window.fault * timed or "it alters the pictures' pixels" * (not window.shows_exactly())
    if fault and not pilot:
        raise SeealikeError(
            f"This display cannot be used for real data: {fault}. See docs/study.md on timing. "
            "--pilot runs anywhere."
        )
    if fault:
        log.warning("A real session would be refused on this display: %s.", fault)


def _lab(window: Window, study: Study, texts: Texts, screen_cm: float | None) -> Lab[Any]:
    match study.protocol:
        case Categorization():
            return CategoryLab(window, study.protocol, texts, screen_cm)
        case Selection():
            return ConceptLab(window, study.protocol, texts)
        case Listening():
            return WordLab(window, study, texts)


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
    protocol = folder.study.protocol
    texts, timed = Texts(folder.root / "texts.toml", protocol), isinstance(protocol, Categorization)
    if not participant:
        raise SeealikeError("The participant id is empty.")
    if timed and not pilot and (windowed or screen_width_cm is None):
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
        files, begun = _preload(folder, number), session is not None
        with closing(Window(protocol.background, screen, windowed)) as window:
            _check_display(window, timed, pilot)
            lab = _lab(window, folder.study, texts, screen_width_cm)
            lab.files, lab.banner = files, texts("pilot") * pilot
            try:
                consent = texts("consent", minutes=round(folder.study.minutes))
                if session is None and lab.consent(consent):
                    session = enrol(folder, kind, participant, number, consent=consent)
                if session:
                    conduct(session, lab, texts, begun)
            except Escape:
                pass  # every answer is on the disk already
        return session
