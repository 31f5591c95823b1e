"""Scoring the stored rows of results folders, and ranking the models that may be compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from seealike.analysis.columns import HUMAN, Column, Group, score_column, study_columns
from seealike.analysis.published import METRIC, published
from seealike.benchmarks import available
from seealike.core.errors import SeealikeError
from seealike.core.media import NOUNS
from seealike.core.progress import log
from seealike.core.records import Estimate, Result, Score, Subject
from seealike.stats.bootstrap import RESAMPLES
from seealike.stats.ranks import Rank
from seealike.store.current import current
from seealike.store.sessions import StudyFolder, studies_in
from seealike.store.store import Store

SCORE_COLUMNS = [
    *("model", "benchmark", "metric", "condition", "value", "low", "high", "n"),
    *("evidence", "status"),
]


def _gather(folders: Sequence[Path | str]) -> list[tuple[Result, Store]]:
    """The folders' current results, oldest first. One name with two sets of weights is two."""
    found = [(r, store) for store in map(Store, folders) for r in current(store.results())]
    keys: dict[str, set[str]] = defaultdict(set)
    for result, _ in found:
        keys[result.subject.name] |= {result.subject.key} - {""}
    gathered = []
    for result, store in sorted(found, key=lambda pair: pair[0].started):
        subject = result.subject
        if len(keys[subject.name]) > 1 and subject.key:
            subject = subject.model_copy(update={"name": f"{subject.name}#{subject.key[:6]}"})
        if result.benchmark in available():
            gathered.append((result.model_copy(update={"subject": subject}), store))
        else:
            log.warning("The benchmark '%s' is not installed, so it is left out.", result.benchmark)
    return gathered


def _rankings(found: list[tuple[Result, Store]]) -> list[Group]:
    """One benchmark's results, split wherever they cannot be compared. The largest comes first."""
    groups: dict[tuple[str, int], Group] = defaultdict(dict)
    for result, store in found:
        if result.status == "ok" and result.subject.kind == "model":
            groups[result.protocol, result.choices][result.subject.name] = result, store
    groups = dict(sorted(groups.items(), key=lambda pair: -len(pair[1]))) or {("", 0): {}}
    for result, store in reversed(found):
        same = [group for (protocol, _), group in groups.items() if protocol == result.protocol]
        if result.status != "ok":
            (same or [*groups.values()])[0].setdefault(result.subject.name, (result, store))
        elif result.subject.kind != "model":
            for group in same:
                group.setdefault(result.subject.name, (result, store))
    return [group for group in groups.values() if group]


def load_boards(folders: Sequence[Path | str], resamples: int = RESAMPLES) -> list["Board"]:
    """A board for each modality that the folders have, vision first."""
    if not (found := _gather(folders)):
        raise SeealikeError(f"There are no results in {', '.join(map(str, folders))} yet.")
    studies = [study for folder in folders for study in studies_in(folder)]
    parts = ([pair for pair in found if pair[0].modality == kind] for kind in NOUNS)
    return [Board(part, studies, resamples) for part in parts if part]


def all_ranks(boards: Sequence["Board"]) -> pd.DataFrame:
    tables = [board.ranks for board in boards]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


class Board:
    """All that a leaderboard or a report shows of one modality, from stored rows alone."""

    def __init__(
        self, found: list[tuple[Result, Store]], studies: list[StudyFolder], resamples: int
    ) -> None:
        self.latest, self.studies = found[-1][0], studies
        self.modality, self.noun = self.latest.modality, NOUNS[self.latest.modality]
        self.subjects: dict[str, Subject] = {}
        for result, _ in found:
            if result.subject.key or result.subject.name not in self.subjects:
                self.subjects[result.subject.name] = result.subject
        self.columns: list[Column] = []
        for name in available():
            groups = _rankings([pair for pair in found if pair[0].benchmark == name])
            for number, group in enumerate(groups, 1):
                column = score_column(name + f"#{number}" * (number > 1), group, resamples)
                self.columns += [column, *study_columns(column, studies, resamples)]

    def keep(self, models: Sequence[str]) -> None:
        """Rank only these models. Their scores, and the panel behind them, stay as they were."""
        self.subjects = {n: s for n, s in self.subjects.items() if n in models or s.kind != "model"}
        self.columns = [
            replace(column, entries={n: e for n, e in column.entries.items() if n in self.subjects})
            for column in self.columns
        ]
        for cached in ("mean_ranks", "scores"):
            vars(self).pop(cached, None)

    @property
    def demo(self) -> bool:
        return any(result.demo for column in self.columns for result in column.scored)

    @property
    def published(self) -> dict[str, Estimate]:
        """Others' human results for the models whose exact weights they tested."""
        return {name: e for name, subject in self.subjects.items() if (e := published(subject))}

    def points(self, column: Column) -> pd.DataFrame:
        """The scores that make a benchmark's curves; none if no curve has a value."""
        rows = self.scores[(self.scores["column"] == column.label) & self.scores["x"].notna()]
        beside = rows[rows["metric"] == "matched_accuracy"]
        rows = rows[rows["metric"] == (column.plot and column.plot.metric)]
        if len(beside):  # people's curves, then each model's on the same trials
            varies = rows.groupby("condition")["value"].transform("nunique") > 1
            same = ~varies.groupby(rows["panel"]).transform("any")
            rows = rows.assign(model=("people, on " + rows["model"] + "'s").mask(same, "people"))
            rows = pd.concat([beside, rows.drop_duplicates(["model", "condition"])])
        return rows if rows["value"].notna().any() else rows[:0]

    @cached_property
    def mean_ranks(self) -> dict[str, Rank | None]:
        """The models in their default order. A cell without a score counts as last place."""
        models = [name for name, subject in self.subjects.items() if subject.kind == "model"]
        columns = [column.ranks for column in self.columns if column.counts_in_mean]
        last = Rank(len(models), len(models), len(models))
        means = {
            name: Rank(*np.mean([ranks.get(name, last) for ranks in columns], axis=0))
            if any(name in ranks for ranks in columns)
            else None
            for name in models
        }
        return dict(sorted(means.items(), key=lambda p: (p[1].place if p[1] else np.inf, p[0])))

    @property
    def order(self) -> list[str]:
        """The models by mean rank, then everyone who is not ranked."""
        return [*self.mean_ranks, *sorted(self.subjects.keys() - self.mean_ranks.keys())]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per score: the columns of `scores.csv`, then what the page adds."""
        found = [
            (name, column.label, score)
            for name in self.order
            for column in self.columns
            if name in column.entries
            for score in column.entries[name].scores
        ]
        found += [
            (n, "metamers", Score(METRIC, e, "", "published")) for n, e in self.published.items()
        ]
        rows = [
            vars(score) | vars(score.estimate) | {"model": name, "column": label}
            for name, label, score in found
        ]
        extra = ["reason", "chance", "ceiling", "panel", "x", "column"]
        table = pd.DataFrame(rows, columns=SCORE_COLUMNS + extra)
        return table.assign(benchmark=table["column"].str.removesuffix(HUMAN))

    @property
    def ranks(self) -> pd.DataFrame:
        """Each model's rank and its interval, by benchmark and as the mean over them."""
        tables = {column.label: column.ranks for column in self.columns} | {"mean": self.mean_ranks}
        rows = [
            (name, label, *place)
            for name in self.mean_ranks
            for label, ranks in tables.items()
            if (place := ranks.get(name))
        ]
        return pd.DataFrame(rows, columns=["model", "benchmark", "rank", "best", "worst"])
