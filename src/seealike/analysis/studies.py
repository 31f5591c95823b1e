"""How a study stands: completion, balance, exclusions and timing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from seealike.benchmarks.base import correct
from seealike.core.study import Kind
from seealike.core.tasks import Categorization
from seealike.stats.bootstrap import RESAMPLES, Bootstrap, proportion
from seealike.stats.people import Sample
from seealike.store.sessions import INCLUDED, UNFINISHED, StudyFolder

WHO = {"human": "people", "pilot": "pilot participants", "simulated": "simulated participants"}


@dataclass(frozen=True)
class Status:
    folder: StudyFolder

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """A row per session, oldest first."""
        rows = []
        for session, trials, outcome in self.folder.judged:
            main, header = trials[trials["phase"] == "main"], session.header
            rows.append(
                {
                    "participant": header.participant,
                    "kind": header.kind,
                    "list": header.list_number,
                    "trials": len(trials),
                    "planned": len(session.planned),
                    "outcome": outcome,
                    "accuracy": main["correct"].mean(),
                }
            )
            if "image_ms" in main:
                rows[-1] |= {
                    "image_ms": main["image_ms"].astype(float).mean(),
                    "late_trials": int(main["late"].sum()),
                    "late_frames": int(main["late_frames"].astype(float).sum()),
                }
        return pd.DataFrame(rows)

    @property
    def kinds(self) -> list[Kind]:
        return sorted({session.header.kind for session, *_ in self.folder.judged})

    def per_list(self, kind: Kind = "human") -> list[int]:
        """The number of included sessions on each list."""
        done = [
            s.header.list_number
            for s, _, o in self.folder.judged
            if (o, s.header.kind) == (INCLUDED, kind)
        ]
        return [done.count(number + 1) for number in range(len(self.folder.study.lists))]

    def accuracies(self, kind: Kind, resamples: int = RESAMPLES) -> pd.DataFrame:
        """Each condition's accuracy, with an interval over participants and images."""
        trials = self.folder.scored(kind)
        trials = trials.assign(right=correct(trials), item=trials.get("group"))
        sample, rows = Sample(trials, Bootstrap(trials["item"], resamples)), []
        for name in filter(sample.by_condition.__contains__, self.folder.study.conditions):
            e = proportion(sample.accuracy(name), sample.images([name]))
            rows.append((name, e.value, e.low, e.high, len(sample.by_condition[name])))
        return pd.DataFrame(rows, columns=["condition", "accuracy", "low", "high", "trials"])

    def sentences(self, kind: Kind) -> list[str]:
        sessions, counts = self.sessions, self.per_list(kind)
        sessions = sessions[sessions["kind"] == kind] if len(sessions) else sessions
        outcomes = sessions["outcome"].value_counts() if len(sessions) else pd.Series(dtype=int)
        excluded = outcomes.drop([INCLUDED, UNFINISHED], errors="ignore")
        why = ", ".join(f"{rule}: {count}" for rule, count in excluded.items())
        found = [
            f"{kind.capitalize()} sessions: {sum(counts)} included of "
            f"{self.folder.study.protocol.participants} planned, {outcomes.get(UNFINISHED, 0)} "
            f"unfinished, {excluded.sum()} excluded{f' ({why})' if why else ''}."
        ]
        if sum(counts):
            even = "as even as can be" if np.ptp(counts) <= 1 else "not yet even"
            found.append(f"Sessions on each list: {min(counts)} to {max(counts)}, which is {even}.")
        protocol = self.folder.study.protocol
        shown = len(sessions) and kind != "simulated"
        if isinstance(protocol, Categorization) and shown and sessions["image_ms"].notna().any():
            fate = (
                "Those are not scored"
                if kind == "human"
                else "With people, those would not be scored"
            )
            found.append(
                f"Images lasted {sessions['image_ms'].mean():.1f} ms on average, for a nominal "
                f"{protocol.image_ms:g}. There were "
                f"{sessions['late_frames'].sum()} late frames, and {sessions['late_trials'].sum()} "
                f"main trials were mistimed. {fate}."
            )
        return found
