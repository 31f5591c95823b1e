"""Which of a folder's results its leaderboard shows."""

from seealike.core.media import NOUNS
from seealike.core.records import Result


def current(results: list[Result]) -> list[Result]:
    """One result per subject, benchmark and modality, from manifests that are oldest first.

    A name means the weights it was last run with, and a benchmark means the stimuli and settings
    it was last scored with. A subject that has only others is marked `other_settings`.
    """
    last_run = max((result.started for result in results), default="")
    # A model that never loaded, such as a misspelt name, shows only until the next run.
    results = [result for result in results if result.subject.key or result.started == last_run]
    key = {r.subject.name: r.subject.key for r in results if r.subject.key}
    results = [r for r in results if r.subject.key in ("", key.get(r.subject.name))]
    return [r for kind in NOUNS for r in _latest([r for r in results if r.modality == kind])]


def _latest(results: list[Result]) -> list[Result]:
    scored = [r for r in results if r.status == "ok" and r.subject.kind == "model"]
    protocol = {result.benchmark: result.protocol for result in results + scored}
    outdated = {
        "status": "other_settings",
        "reason": "Scored with other images or settings than this column. Run it again to rank it.",
    }
    others = [
        result.model_copy(update=outdated)
        for result in results
        if result.protocol != protocol[result.benchmark] and result.subject.kind == "model"
    ]
    ranked = [result for result in results if result.protocol == protocol[result.benchmark]]
    return list({(r.subject.name, r.benchmark): r for r in others + ranked}.values())
