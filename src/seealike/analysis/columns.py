"""One column of a leaderboard: the scores of results that may be compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from seealike.benchmarks import benchmark_class
from seealike.benchmarks.base import Benchmark, Headline, Plot, Scoring
from seealike.core.progress import log
from seealike.core.records import Estimate, Result, Score
from seealike.stats.bootstrap import Bootstrap
from seealike.stats.ranks import Rank, rank
from seealike.store.files import Damaged
from seealike.store.sessions import StudyFolder
from seealike.store.store import Store

HUMAN = ":human"  # in the label of a study's column
Group = dict[str, tuple[Result, Store]]


@dataclass
class Entry:
    """One subject's scores on one benchmark, the headline first."""

    result: Result
    store: Store
    scores: list[Score]

    @property
    def headline(self) -> Estimate:
        return self.scores[0].estimate

    def table(self, name: str) -> pd.DataFrame:
        """One stored table, without reading the others."""
        alone = self.result.model_copy(update={"tables": {name: self.result.tables[name]}})
        return self.store.tables(alone)[name]


@dataclass
class Column:
    """The results that share stimuli, settings and protocol, and so may share a ranking."""

    label: str
    benchmark: Benchmark
    entries: dict[str, Entry]
    people: bool = False  # whether it is a study on another column's stimuli
    description: str = ""  # of the whole ranking, even if only some models are kept

    @property
    def headline(self) -> Headline:
        return (self.people and self.benchmark.human_headline) or self.benchmark.headline

    @property
    def plot(self) -> Plot | None:
        return self.benchmark.human_plot if self.people else self.benchmark.plot

    @property
    def title(self) -> str:
        number = self.label.replace(HUMAN, "").partition("#")[2]
        return self.headline.title + f", set {number}" * bool(number)

    @property
    def scored(self) -> list[Result]:
        """The results of the models that have rows."""
        results = (entry.result for entry in self.entries.values())
        return [r for r in results if r.status == "ok" and r.subject.kind == "model"]

    @property
    def counts_in_mean(self) -> bool:
        """Not a side column of other settings, where a lone model would come first, nor a study
        that has yet to cover every model."""
        waiting = any(entry.headline.status == "awaiting_people" for entry in self.entries.values())
        return bool(self.ranks) and "#" not in self.label and not (self.people and waiting)

    def table(self, name: str) -> pd.DataFrame | None:
        """One stored table of every subject that has it, with a column `model`."""
        tables = [
            entry.table(name).assign(model=model)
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


def _lighten(score: Score) -> Score:
    """Drop the draws of a curve's many points; nothing is tested on them."""
    point = "/" in score.condition
    return replace(score, estimate=replace(score.estimate, draws=np.zeros(0))) if point else score


def score_column(label: str, group: Group, resamples: int) -> Column:
    first = next(iter(group.values()))[0]
    benchmark = benchmark_class(first.benchmark).parse(first.settings, first.benchmark)
    column = Column(label, benchmark, {name: Entry(*pair, []) for name, pair in group.items()})
    ranked, headline = [result.subject for result in column.scored], benchmark.headline
    column.description = benchmark.describe(column.scored)
    bootstrap = Bootstrap(first.data.items, resamples)
    for entry in column.entries.values():
        if entry.result.status == "ok":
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


def study_columns(base: Column, studies: Sequence[StudyFolder], resamples: int) -> list[Column]:
    """People's answers to a column's stimuli. Studies pool only if they showed them alike."""
    if not (headline := base.benchmark.human_headline) or not base.scored:
        return []
    items, alike = base.scored[0].data.items, defaultdict(list)
    for study in studies:
        # Only people count: pilot and simulated sessions never reach a leaderboard.
        if study.study.benchmark == base.benchmark.name and len(trials := study.scored("human")):
            protocol = study.study.protocol
            alike[protocol.viewing, protocol.units].append(trials[trials["item"].isin(items)])

    bootstrap = Bootstrap(items, resamples)
    columns: list[Column] = []
    for (viewing, units), parts in sorted(alike.items(), key=lambda pair: -sum(map(len, pair[1]))):
        humans, scores = pd.concat(parts).drop_duplicates(["observer", "item"]), {}
        for result in base.scored if len(humans) else ():
            tables = base.entries[result.subject.name].store.tables(result)
            found = base.benchmark.score_people(Scoring(result, tables, bootstrap, []), humans)
            scores[result.subject.name] = list(map(_lighten, found))
        if not any(scores.values()):
            continue
        # A summary over some of the conditions cannot be ranked against one over all of them.
        seen = {n: {s.condition for s in scores[n] if s.metric == "human_accuracy"} for n in scores}
        everything = set().union(*seen.values())
        reason = "People have not seen this model's stimuli in every condition."
        waiting = Score(
            headline.metric, Estimate(status="awaiting_people", reason=reason), "", "human"
        )
        entries = {}
        for name, own in scores.items():
            partial = [waiting, *(score for score in own if score.condition)]
            entries[name] = replace(
                base.entries[name], scores=own if own and seen[name] == everything else partial
            )
        label = base.label + HUMAN + f"#{len(columns) + 1}" * bool(columns)
        description = (
            f"Participants: {humans['observer'].nunique()}, at {viewing}. Intervals are over "
            f"participants and {units}."
        )
        columns.append(Column(label, base.benchmark, entries, True, description))
    return columns
