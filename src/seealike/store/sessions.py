"""A study's folder, and its sessions: a header that is written once, and trials that only grow."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest
from seealike.core.progress import log
from seealike.core.records import TRIAL_COLUMNS, trial_status
from seealike.core.seals import seal_json, unseal_json
from seealike.core.study import Kind, Study
from seealike.core.tasks import Categorization, Listening, Selection
from seealike.store.files import DiskError, write_atomic

FORMAT = 2  # 1 had only the 16-way task, and is read as it is
INCLUDED, UNFINISHED = "included", "unfinished"


class Header(BaseModel):
    study: str
    token: str  # random; names the session everywhere
    participant: str  # as typed; in a results folder, only its key
    kind: Kind
    list_number: int
    started: str
    consent: str = ""  # the text that was agreed to


@dataclass
class Session:
    folder: Path
    header: Header
    study: Study

    @property
    def log(self) -> Path:
        return self.folder / "trials.jsonl"

    def rows(self) -> list[dict[str, Any]]:
        """The stored trials. A line that a crash cut short is not one."""
        rows: dict[int, dict[str, Any]] = {}
        for line in self.log.read_bytes().splitlines() if self.log.exists() else ():
            try:
                row = unseal_json(line)
                rows.setdefault(int(row["trial"]), row)
            except (ValueError, KeyError, TypeError):
                continue
        return list(rows.values())

    def is_damaged(self) -> bool:
        """Whether a trial that was saved whole can no longer be read."""
        data, rows = self.log.read_bytes() if self.log.exists() else b"", self.rows()
        if any(row["trial"] > len(rows) for row in rows):
            return True
        *whole, torn = data.split(b"\n")
        try:
            unseal_json(whole[-1] if whole and not torn else "{}")
        except ValueError:
            return True
        return False

    def append(self, row: dict[str, Any]) -> None:
        """Put one trial on the disk, not just in its cache."""
        try:
            with self.log.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * torn + seal_json(json.dumps(row)) + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise DiskError(
                f"Trial {row['trial']} could not be saved: {error.strerror}. The study has "
                "stopped, and the earlier trials are safe. Make room, then repeat the command to "
                "carry on."
            ) from None

    @cached_property
    def planned(self) -> pd.DataFrame:
        trials = self.study.trials(self.header.list_number, self.header.token)
        return pd.DataFrame(
            {"trial": number, "phase": phase, "stimulus": s.key, "group": s.group or s.item}
            | s.model_dump(include={"item", "condition", "generator", "stage", "target"})
            | {"options": [option.concept for option in s.options]}
            for number, (phase, s) in enumerate(trials, 1)
        )

    def trials(self) -> pd.DataFrame:
        """The stored trials with what was planned for each."""
        columns = {"trial", "phase", "stimulus", "resumed", "late", *self.study.protocol.records}
        rows = pd.DataFrame(self.rows(), columns=sorted(columns)).astype({"trial": int})
        rows[["late", "resumed"]] = rows[["late", "resumed"]].eq(True)
        trials = self.planned.merge(rows.astype({"phase": str, "stimulus": str}))
        if len(trials) < len(rows):
            raise SeealikeError(
                f"{self.log} has trials that were not planned for this session: it, or the "
                "session.json beside it, is damaged. Restore both, or move their folder."
            )
        if isinstance(self.study.protocol, Selection):
            for name, column in (("concept", "target"), ("picked", "response")):
                pairs = zip(trials["options"], trials[column], strict=True)
                trials[name] = [options[int(row) - 1] for options, row in pairs]
        return trials.assign(
            observer=self.header.token,
            observer_kind=self.header.kind,
            status=trial_status(trials["response"]),
            correct=trials["response"] == trials["target"],
            time=trials["time"].astype(float),
        )

    def outcome(self, trials: pd.DataFrame | None = None) -> str:
        """`included`, `unfinished`, or the first exclusion rule that the trials break."""
        trials, rules = self.trials() if trials is None else trials, self.study.protocol
        catch, main = (trials[trials["phase"] == phase] for phase in ("catch", "main"))
        gates = {"headphones": rules.min_headphones} if isinstance(rules, Listening) else {}
        for phase, least in (gates | {"screening": rules.min_screening}).items():
            right = trials.loc[trials["phase"] == phase, "correct"]
            if len(right) == len(getattr(self.study, phase)) and right.mean() < least - 1e-9:
                return f"failed {phase}"
        if len(trials) < len(self.planned):
            return UNFINISHED
        # A share of one answer is suspect only beyond that of the commonest true category.
        answers, targets = (
            t.value_counts()
            for t in (main.query("status == 'answered'")["response"], main["target"])
        )
        timed = rules if isinstance(rules, Categorization) else None
        broken = {
            "one button": answers.max() > max(rules.max_same_response * len(main), targets.max()),
            "too many missed": timed and (main["status"] == "timeout").mean() > timed.max_missed,
            "failed catch trials": catch["correct"].mean() < rules.min_catch - 1e-9,
            "bad timing": timed
            and self.header.kind == "human"
            and main["late"].mean() > timed.max_late,
        }
        return next((rule for rule in broken if broken[rule]), INCLUDED)


class StudyFolder:
    """`study.json` and `sessions/`. A results folder holds the same for each imported study."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        path = self.root / "study.json"
        if not path.is_file():
            raise SeealikeError(f"{root} is not a study folder. `seealike study plan` makes one.")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise SeealikeError(f"{root} has format {stored['format']}: upgrade seealike.")
            self.study = Study.model_validate(stored["study"])
            self.id = stored["id"]
            intact = self.id == digest(stored["study"])
        except (ValueError, KeyError, TypeError):
            intact = False
        if not intact:
            raise SeealikeError(
                f"{path} was edited or is damaged. A study's rules are fixed when it is planned: "
                "restore the file from a copy, or plan a new study."
            )

    @classmethod
    def create(cls, root: Path, study: Study) -> "StudyFolder":
        fields = study.model_dump(mode="json")
        stored = {"format": FORMAT, "id": digest(fields), "study": fields}
        write_atomic(root / "study.json", json.dumps(stored, indent=1).encode())
        return cls(root)

    def add(self, header: Header) -> Session:
        folder = self.root / "sessions" / header.token
        write_atomic(folder / "session.json", header.model_dump_json(indent=1).encode())
        return Session(folder, header, self.study)

    def sessions(self) -> list[Session]:
        """Oldest first."""
        sessions = []
        for path in self.root.glob("sessions/*/trials.jsonl"):
            if not path.with_name("session.json").exists():
                log.warning("%s has no session.json, and is left out. Restore it.", path.parent)
        for path in sorted(self.root.glob("sessions/*/session.json")):
            try:
                header = Header.model_validate_json(path.read_bytes())
            except ValidationError:
                raise SeealikeError(f"{path} is damaged. Restore it, or move its folder.") from None
            if header.study != self.id or not 1 <= header.list_number <= len(self.study.lists):
                raise SeealikeError(f"{path.parent} is a session of another study. Move it there.")
            sessions.append(Session(path.parent, header, self.study))
        return sorted(sessions, key=lambda session: session.header.started)

    @cached_property
    def judged(self) -> list[tuple[Session, pd.DataFrame, str]]:
        """Each session, its trials and its outcome. Only a person's first session can count."""
        found = [(session, session.trials()) for session in self.sessions()]
        # Of two copies of one session, the longer is the first.
        found.sort(key=lambda pair: (pair[0].header.started, -len(pair[1])))
        judged, met = [], set()
        for session, trials in found:
            if session.is_damaged():
                log.warning(
                    "%s is damaged: trials are missing. Restore it from a copy.", session.log
                )
            person = (session.header.kind, session.header.participant.casefold())
            judged.append(
                (session, trials, "repeated id" if person in met else session.outcome(trials))
            )
            if (trials["phase"] == "main").any():
                met.add(person)
        return judged

    def scored(self, kind: Kind = "human") -> pd.DataFrame:
        """The main trials of included sessions of one kind.

        Of people's, two kinds go: the mistimed, and the first after an interruption, whose image
        may have been seen twice.
        """
        parts = [
            trials[
                (trials["phase"] == "main")
                & ~((trials["late"] | trials["resumed"]) & (kind == "human"))
            ]
            for session, trials, outcome in self.judged
            if outcome == INCLUDED and session.header.kind == kind
        ]
        table = (
            pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=TRIAL_COLUMNS)
        )
        return table.assign(study=self.id)


def studies_in(folder: Path | str) -> Iterator[StudyFolder]:
    """The folder itself if it is a study; otherwise those imported into it."""
    paths = [*Path(folder).glob("study.json"), *sorted(Path(folder).glob("studies/*/study.json"))]
    return (StudyFolder(path.parent) for path in paths)
