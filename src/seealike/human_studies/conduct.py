"""The one trial loop. It speaks to a `Display`, behind which is a person or a simulation."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Protocol

import numpy as np
from filelock import FileLock, Timeout

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, rng_for
from seealike.core.study import Kind, Trial
from seealike.human_studies.texts import Texts
from seealike.store.sessions import INCLUDED, UNFINISHED, Header, Session, StudyFolder


class Escape(Exception):
    """The participant or the experimenter stopped the session."""


class Display(Protocol):
    def consent(self, text: str) -> bool:
        """Show the text, and say whether it was agreed to."""

    def say(self, text: str) -> None:
        """Show the text until it has been read."""

    def introduce(self) -> None:
        """Seat the participant, and explain the task."""

    def present(self, trial: Trial, number: int, rng: np.random.Generator) -> dict[str, Any]:
        """Run a trial, and return its `response`, its `time`, and how it was shown."""

    def conclude(self, trial: Trial, response: str) -> None:
        """What follows an answer once that is saved: feedback in practice, and a pause."""


def _lock(folder: StudyFolder, kind: Kind, participant: str) -> FileLock:
    """Held while a session runs. The system lets go of it if the program dies."""
    return FileLock(folder.root / ".locks" / digest(kind, participant.casefold()), timeout=0)


def _is_running(folder: StudyFolder, header: Header) -> bool:
    try:
        with _lock(folder, header.kind, header.participant):
            return False
    except Timeout:
        return True


def next_list(folder: StudyFolder, kind: Kind, station: tuple[int, int] = (1, 1)) -> int:
    """The first of the lists with the fewest good sessions. A dropout's list is free again."""
    taken = Counter(
        session.header.list_number
        for session, _, outcome in StudyFolder(folder.root).judged
        if session.header.kind == kind
        and (outcome == INCLUDED or (outcome == UNFINISHED and _is_running(folder, session.header)))
    )
    mine, stations = station
    if not 1 <= mine <= stations <= len(folder.study.lists):
        raise SeealikeError(
            f"Write the station as I/N, with N up to {len(folder.study.lists)} lists."
        )
    return min(range(mine, len(folder.study.lists) + 1, stations), key=lambda number: taken[number])


@contextmanager
def attend(folder: StudyFolder, kind: Kind, participant: str) -> Iterator[Session | None]:
    """Reserve an id. Gives its unfinished session, or None if the id is new."""
    try:
        lock = _lock(folder, kind, participant).acquire()
    except Timeout:
        raise SeealikeError(f"'{participant}' is being run in another window right now.") from None
    with lock:
        person = (kind, participant.casefold())
        earlier = [
            s
            for s in folder.sessions()
            if (s.header.kind, s.header.participant.casefold()) == person
        ]
        if any(session.outcome() != UNFINISHED for session in earlier):
            raise SeealikeError(
                f"'{participant}' has already finished this study, and those answers are kept. "
                "Give a new participant a new id."
            )
        yield earlier[0] if earlier else None


def enrol(
    folder: StudyFolder, kind: Kind, participant: str, list_number: int, **fields: str
) -> Session:
    started = datetime.now(UTC).isoformat("T", "microseconds")
    fields = {"token": secrets.token_hex(8), "started": started} | fields
    return folder.add(
        Header(
            study=folder.id, participant=participant, kind=kind, list_number=list_number, **fields
        )
    )


def conduct(session: Session, display: Display, texts: Texts, begun: bool = False) -> None:
    """Run the trials that are not yet stored. Each is on the disk before anything follows it.

    `begun`: there was an earlier sitting, even if it stored no trial.
    """
    header, protocol = session.header, session.study.protocol
    trials = session.study.trials(header.list_number, header.token)
    done = {row["trial"] for row in session.rows()}
    todo = [(number, trial) for number, trial in enumerate(trials, 1) if number not in done]
    warm_up = sum(trial.phase not in ("main", "catch") for trial in trials)
    total = len(trials) - warm_up
    breaks = {total * block // protocol.blocks for block in range(1, protocol.blocks)} - {0}

    if done:
        display.say(texts("resume", participant=header.participant, trial=todo[0][0]))
    display.introduce()
    part = ""
    for number, trial in todo:
        if part != (now := "main" if trial.phase == "catch" else trial.phase):
            if session.outcome() != UNFINISHED:  # a check before the main part was failed
                break
            display.say(texts(part := now))
        elif (count := number - 1 - warm_up) in breaks:
            display.say(texts("rest", done=count, total=total))
        answer = display.present(trial, number, rng_for("mask", header.token, number))
        row = {"trial": number, "phase": trial.phase, "stimulus": trial.stimulus.key}
        # It may have been seen before: just before an interruption, or where its line is damaged.
        again = (begun or bool(done)) and number <= max(done, default=0) + 1
        session.append(row | answer | {"resumed": again})
        display.conclude(trial, answer["response"])
    display.say(texts("goodbye"))
