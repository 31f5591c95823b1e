"""Bringing sessions into a results folder, and handing their trials on without identities."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest
from seealike.core.tasks import Selection
from seealike.core.text import csv_bytes
from seealike.store.files import write_atomic
from seealike.store.sessions import Session, StudyFolder, studies_in
from seealike.store.store import Store

DICTIONARY = {
    "study": "The key of the study's plan.",
    "participant": "A running number in random order. It is not the id that was typed.",
    "observer_kind": "human, pilot or simulated.",
    "list": "The counterbalancing list, from 1.",
    "outcome": "included, unfinished, or the exclusion rule that the session broke.",
    "trial": "The place in the session, from 1.",
    "phase": "headphones, practice, screening, main or catch. Only main trials are scored.",
    "stimulus": "The stimulus's key, which names its file under stimuli/; or a question's.",
    "item": "The key of the source image or recording.",
    "condition": "The condition of a main trial.",
    "generator": "The model that the stimulus was made from, if any.",
    "stage": "For a metamer, the stage that was matched. For concepts, the reducer.",
    "target": "The right answer.",
    "correct": "Whether the response is the target. na is wrong.",
    "resumed": "Whether this was the first trial after an interruption, which is not scored.",
}
CONCEPTS = {
    "concept": "The highlighted concept: its class, and its number within the condition.",
    "picked": "The concept of the row that was picked.",
}


def _merge(session: Session, into: StudyFolder) -> str:
    """Copy one session. Stored trials are never replaced, only added to."""
    header, content = session.header, session.log.read_bytes() if session.log.exists() else b""
    header = header.model_copy(
        update={"participant": digest(into.id, header.participant.casefold())}
    )
    copies = [
        into.root / "sessions" / header.token,
        *sorted(into.root.glob(f"sessions/{header.token}-*")),
    ]
    theirs = session.rows()
    for folder in filter(lambda folder: (folder / "session.json").exists(), copies):
        ours = Session(folder, header, into.study).rows()
        if all(row in ours for row in theirs) or all(row in theirs for row in ours):
            if len(theirs) > len(ours):
                write_atomic(folder / "trials.jsonl", content)
            write_atomic(folder / "session.json", header.model_dump_json(indent=1).encode())
            return "continued" if len(theirs) > len(ours) else "already there"
    # The same session may have been carried on differently on two computers: keep both.
    known = (copies[0] / "session.json").exists()
    folder = copies[0].with_name(header.token + f"-{digest(theirs)[:6]}" * known)
    write_atomic(folder / "trials.jsonl", content)
    write_atomic(folder / "session.json", header.model_dump_json(indent=1).encode())
    return "a second version" if known else "new"


def import_sessions(studies: Sequence[Path | str], results: Path | str) -> Counter[str]:
    """Copy the sessions of study folders into a results folder. Counts what became of them."""
    folders = [StudyFolder(study) for study in studies]
    judged = [(folder, folder.judged) for folder in folders]  # reads them all before writing any
    if Path(results, "study.json").exists():
        raise SeealikeError(f"{results} is a study folder. Import into a results folder.")
    store, counts = Store(results, create=True), Counter[str]()
    for folder, sessions in judged:
        target = store.root / "studies" / folder.id
        if target.resolve() == folder.root.resolve():
            continue
        write_atomic(target / "study.json", (folder.root / "study.json").read_bytes())
        counts.update(_merge(session, StudyFolder(target)) for session, *_ in sessions)
    return counts


def export(folder: Path | str, out: Path | str, everything: bool = False) -> pd.DataFrame:
    """Write `trials.csv` and `data_dictionary.csv`: no typed id, no date and no computer's name.

    `folder` is a study or a results folder. Pilot and simulated sessions need `everything`.
    """
    studies, meanings = list(studies_in(folder)), dict(DICTIONARY)
    for protocol in (study.study.protocol for study in studies):
        own = protocol.records | (CONCEPTS if isinstance(protocol, Selection) else {})
        for name, text in own.items():
            if text not in meanings.setdefault(name, text):
                meanings[name] += f" In another task: {text}"
    sessions = [
        (
            session.header.token,
            trials.assign(study=study.id, list=session.header.list_number, outcome=outcome),
        )
        for study in studies
        for session, trials, outcome in study.judged
        if len(trials) and (everything or session.header.kind == "human")
    ]
    if not sessions:
        raise SeealikeError(f"{folder} has no human sessions. --all exports pilot ones too.")
    sessions.sort(key=lambda pair: pair[0])  # tokens are random, so this hides the order of visits
    parts = [trials.assign(participant=f"P{n:03}") for n, (_, trials) in enumerate(sessions, 1)]
    table = pd.concat(parts, ignore_index=True).reindex(columns=list(meanings))
    write_atomic(Path(out, "trials.csv"), csv_bytes(table))
    dictionary = pd.DataFrame(meanings.items(), columns=["column", "meaning"])
    write_atomic(Path(out, "data_dictionary.csv"), csv_bytes(dictionary))
    return table
