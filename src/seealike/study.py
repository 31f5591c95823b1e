"""The Python interface to human studies: `seealike.study.plan`, `.run` and so on."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seealike.analysis.studies import Status
from seealike.core.errors import SeealikeError
from seealike.human_studies import collect
from seealike.human_studies.collect import export
from seealike.human_studies.plan import plan
from seealike.human_studies.simulate import rehearse
from seealike.human_studies.sitting import run_session
from seealike.store.sessions import Session, studies_in
from seealike.store.store import Store

__all__ = ["export", "import_sessions", "plan", "run", "simulate", "status"]


def run(study: Path | str, participant: str, **options: Any) -> Session | None:
    """Run or resume a participant; the options are those of `seealike study run`.

    torch and a PsychoPy window can crash one process, so this refuses if torch is loaded.
    """
    if "torch" in sys.modules:
        raise SeealikeError("Run participants from a program that has not imported torch.")
    return run_session(study, participant, **options)


def simulate(
    study: Path | str,
    models: Sequence[str] = (),
    accuracies: Mapping[str, float] | None = None,
    participants: int | None = None,
) -> Any:
    """Rehearse the study and its analysis in `STUDY/rehearsal`, and return that report."""
    from seealike.analysis.report.compare import compare

    return compare(rehearse(study, models, accuracies, participants).root)


def status(folder: Path | str) -> list[Status]:
    """How a study folder stands, or each study that a results folder has imported."""
    if not (found := [Status(study) for study in studies_in(folder)]):
        raise SeealikeError(f"{folder} holds no study. `seealike study plan` makes one.")
    return found


def import_sessions(*studies: Path | str, out: Path | str = "results") -> Counter[str]:
    """Merge study folders' sessions into a results folder, and rebuild its leaderboard."""
    from seealike.api import leaderboard

    counts = collect.import_sessions(studies, out)
    if Store(out).results():
        leaderboard(out)
    return counts
