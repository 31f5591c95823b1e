"""Scoring the stored rows of results folders, and ranking the models that may be compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from seealike.analysis.published import METRIC, published
from seealike.benchmarks import available, benchmark_class
from seealike.benchmarks.base import Benchmark, Headline, Plot, Scoring
from seealike.core.errors import SeealikeError
from seealike.core.progress import log
from seealike.core.records import Estimate, Result, Score, Subject
from seealike.stats.bootstrap import RESAMPLES, Bootstrap
from seealike.stats.ranks import Rank, rank
from seealike.store.current import current
from seealike.store.files import Damaged
from seealike.store.sessions import studies_in
from seealike.store.store import Store

HUMAN = ":human"  # ends the label of a study's column
SCORE_COLUMNS = [
    *("model", "benchmark", "metric", "condition", "value", "low", "high", "n"),
    *("evidence", "status"),
]


@dataclass
class Entry:
    """One subject's scores on one benchmark, the headline first."""

    result: Result
    store: Store
    scores: list[Score]

    @property
    def headline(self) -> Estimate:
        return self.scores[0].estimate


@dataclass
class Column:
    """The results that share stimuli, settings and protocol, and so may share a ranking."""

    label: str
    benchmark: Benchmark
    entries: dict[str, Entry]
    people: int = 0  # if any, this is the column of a study on another column's stimuli

    @property
    def headline(self) -> Headline:
        return (self.people and self.benchmark.human_headline) or self.benchmark.headline

    @property
    def plot(self) -> Plot | None:
        return self.benchmark.human_plot if self.people else self.benchmark.plot

    @property
    def title(self) -> str:
        number = self.label.removesuffix(HUMAN).partition("#")[2]
        return self.headline.title + f", set {number}" * bool(number)

    @property
    def description(self) -> str:
        if self.people:
            return f"{self.people} people answered. Intervals are over them and the images."
        return self.benchmark.describe(self.scored)

    @property
    def scored(self) -> list[Result]:
        """The results of the models that have rows."""
        results = (entry.result for entry in self.entries.values())
        return [r for r in results if r.status == "ok" and r.subject.kind == "model"]

    def table(self, name: str) -> pd.DataFrame | None:
        """One stored table of every subject that has it, with a column `model`."""
        tables = [
            entry.store.tables(entry.result)[name].assign(model=model)
            for model, entry in self.entries.items()
            if entry.result.status == "ok" and name in entry.result.tables
        ]
        return pd.concat(tables, ignore_index=True) if tables else None

    @cached_property
    def ranks(self) -> dict[str, Rank]:
        names = [result.subject.name for result in self.scored if self.benchmark.name != "clean"]
        names = [name for name in names if self.entries[name].headline.status == "ok"]
        estimates = [self.entries[name].headline for name in names]
        ranks = rank(estimates, self.headline.higher_is_better)
        return dict(zip(names, ranks, strict=True))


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


def _rankings(found: list[tuple[Result, Store]]) -> list[dict[str, tuple[Result, Store]]]:
    """One benchmark's results, split wherever they cannot be compared. The largest comes first."""
    groups: dict[tuple[str, int], dict[str, tuple[Result, Store]]] = defaultdict(dict)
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


def _score(label: str, group: dict[str, tuple[Result, Store]], resamples: int) -> Column:
    first = next(iter(group.values()))[0]
    benchmark = benchmark_class(first.benchmark).parse(first.settings, first.benchmark)
    column = Column(label, benchmark, {name: Entry(*pair, []) for name, pair in group.items()})
    ranked = [result.subject for result in column.scored]
    bootstrap = Bootstrap(first.data.items, resamples) if ranked else None
    headline = benchmark.headline
    for entry in column.entries.values():
        if bootstrap and entry.result.status == "ok":
            try:
                scoring = Scoring(entry.result, entry.store.tables(entry.result), bootstrap, ranked)
                entry.scores = sorted(
                    map(_lighten, benchmark.score(scoring)),
                    key=lambda score: (score.metric, score.condition) != (headline.metric, ""),
                )
                continue
            except Damaged as error:
                log.warning("%s", error)
                entry.result = entry.result.model_copy(
                    update={"status": "failed", "reason": str(error)}
                )
        absent = Estimate(status=entry.result.status, reason=entry.result.reason)
        entry.scores = [Score(headline.metric, absent, evidence=headline.evidence)]
    return column


def _score_people(base: Column, humans: pd.DataFrame, resamples: int) -> list[Column]:
    """The column of people's answers to this one's stimuli, if any people saw them."""
    if not (headline := base.benchmark.human_headline) or not base.scored:
        return []
    humans = humans[humans["item"].isin(base.scored[0].data.items)]
    bootstrap, entries = Bootstrap(base.scored[0].data.items, resamples), {}
    waiting = Estimate(status="awaiting_people", reason="No study has shown people these stimuli.")
    for result in base.scored if len(humans) else ():
        entry = base.entries[result.subject.name]
        scoring = Scoring(result, entry.store.tables(result), bootstrap, [])
        scores = list(map(_lighten, base.benchmark.score_people(scoring, humans)))
        entries[result.subject.name] = replace(
            entry, scores=scores or [Score(headline.metric, waiting, "", "human")]
        )
    if all(entry.headline is waiting for entry in entries.values()):
        return []
    return [Column(base.label + HUMAN, base.benchmark, entries, humans["observer"].nunique())]


def _lighten(score: Score) -> Score:
    """Drop the draws of a curve's many points; nothing is tested on them."""
    point = "/" in score.condition
    return replace(score, estimate=replace(score.estimate, draws=np.zeros(0))) if point else score


class Board:
    """Everything that a leaderboard or a report shows, from stored rows alone."""

    def __init__(self, folders: Sequence[Path | str], resamples: int = RESAMPLES) -> None:
        if not (found := _gather(folders)):
            raise SeealikeError(f"There are no results in {', '.join(map(str, folders))} yet.")
        self.latest = found[-1][0]
        self.subjects: dict[str, Subject] = {}
        for result, _ in found:
            if result.subject.key or result.subject.name not in self.subjects:
                self.subjects[result.subject.name] = result.subject
        self.columns: list[Column] = []
        # Only people count: pilot and simulated sessions never reach a leaderboard.
        studies = [study for folder in folders for study in studies_in(folder)]
        for name in available():
            trials = [study.scored("human") for study in studies if study.study.benchmark == name]
            groups = _rankings([pair for pair in found if pair[0].benchmark == name])
            for number, group in enumerate(groups, 1):
                self.columns.append(_score(name + f"#{number}" * (number > 1), group, resamples))
                if answered := [table for table in trials if len(table)]:
                    humans = pd.concat(answered).drop_duplicates(["observer", "item"])
                    self.columns += _score_people(self.columns[-1], humans, resamples)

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
            same = (
                rows.groupby("condition")["value"]
                .transform("nunique")
                .groupby(rows["panel"])
                .transform("max")
                == 1
            )
            rows = rows.assign(model=("people, on " + rows["model"] + "'s").mask(same, "people"))
            rows = pd.concat([beside, rows.drop_duplicates(["model", "condition"])])
        return rows if rows["value"].notna().any() else rows[:0]

    @cached_property
    def mean_ranks(self) -> dict[str, Rank | None]:
        """The models in their default order. A cell without a score counts as last place."""
        models = [name for name, subject in self.subjects.items() if subject.kind == "model"]
        # A study's column counts once it covers every model, since none is to blame for a gap.
        columns = [
            column.ranks
            for column in self.columns
            if column.ranks
            and not (
                column.people
                and any(e.headline.status == "awaiting_people" for e in column.entries.values())
            )
        ]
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
            (
                *(
                    name,
                    label.removesuffix(HUMAN),
                    s.metric,
                    s.condition,
                    e.value,
                    e.low,
                    e.high,
                    e.n,
                ),
                *(s.evidence, e.status, e.reason, s.chance, s.ceiling, s.panel, s.x, label),
            )
            for name, label, s in found
            for e in [s.estimate]
        ]
        extra = ["reason", "chance", "ceiling", "panel", "x", "column"]
        return pd.DataFrame(rows, columns=SCORE_COLUMNS + extra)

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
