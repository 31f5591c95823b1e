"""Concept explanations (Zhang et al. 2021): do a few concepts carry a model's decisions?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from seealike.benchmarks.base import (
    Benchmark,
    Headline,
    Measured,
    Picture,
    Plot,
    Scoring,
    Speed,
    correct,
)
from seealike.benchmarks.job import Job
from seealike.core.keys import digest
from seealike.core.labels import display
from seealike.core.records import Estimate, Result, Score
from seealike.core.settings import Several
from seealike.methods.highlight import highlighted
from seealike.stats.bootstrap import by_item, percentile, proportion, undefined
from seealike.stats.people import Sample
from seealike.stimuli.holdout import Division, divide
from seealike.stimuli.sets import Item, StimulusSet, interleave
from seealike.store.store import Store, Tables

Kind = Literal["nmf", "semi_nmf", "pca", "kmeans"]
TITLES: dict[str, str] = {"nmf": "NMF", "semi_nmf": "semi-NMF", "pca": "PCA", "kmeans": "K-means"}
MOST_CONCEPTS = 200
COLUMNS = {
    "measures": ["item", "target", "condition", "agrees", "agrees_top5", "logit", "rebuilt_logit"],
    "stability": ["target", "condition", "seed", "stability"],
    "concepts": [
        *("target", "condition", "explainer", "concept", "weight"),
        *("role", "item", "picture", "score", "map", "map_rows"),
    ],
}


class Concepts(Benchmark):
    name = "concepts"
    headline = Headline(
        "fidelity",
        "Concept fidelity",
        higher_is_better=True,
        meaning="How often the model's answer to a held-out image stays the same when its features "
        "are rebuilt from a few concepts of that image's class, found by NMF or, where features "
        "can be negative, by semi-NMF. Read it beside the baseline at 0 concepts, which an "
        "accurate model lifts by itself.",
    )
    plot = Plot("fidelity", "concepts", "same answer as the model")
    human_headline = Headline(
        "selection_accuracy",
        "Concepts, to people",
        higher_is_better=True,
        meaning="How often people pick the row of prototypes that a highlighted concept belongs "
        "to, for the concepts of NMF or, where features can be negative, of semi-NMF.",
        evidence="human",
    )
    tasks = ("concepts",)
    cites = ("zhang2021",)

    stage: str = ""
    concepts: int = Field(10, ge=1, le=MOST_CONCEPTS)
    counts: Several[Annotated[int, Field(ge=1, le=MOST_CONCEPTS)]] = (5, 10, 20, 30, 50)
    reducers: Several[Kind] = ("nmf", "semi_nmf", "pca", "kmeans")
    classes: Several[str] | None = None
    most_classes: PositiveInt = 20
    fit_images: int = Field(500, ge=10)  # of each class, at most
    prototypes: int = Field(5, ge=1, le=10)
    seeds: int = Field(3, ge=1, le=100)

    def divisions(self, data: StimulusSet) -> dict[str, Division]:
        """`images` limits the held-out images. The fits use their classes' images regardless."""
        found = divide(data, self.classes or ())
        found = found if self.classes else dict(islice(found.items(), self.most_classes))
        held = interleave([item for division in found.values() for item in division.held])
        held = held[: self.images]
        return {
            label: Division(division.fit[: self.fit_images], mine)
            for label, division in found.items()
            if (mine := [item for item in held if item.label == label])
        }

    def select(self, data: StimulusSet) -> Sequence[Item]:
        return [item for division in self.divisions(data).values() for item in division.held]

    def inputs(self, data: StimulusSet) -> object:
        return list(map(_key, self.divisions(data).values()))

    def measure(self, job: Job) -> Measured:
        from seealike.benchmarks.concept_rows import measure_class
        from seealike.models.split import Split

        split, divisions = Split.at(job.engine, self.stage), self.divisions(job.data)

        def compute(batch: list[Division]) -> pd.DataFrame:
            (division,) = batch
            tables = measure_class(self, job, split, division)
            rows = pd.concat(table.assign(table=name) for name, table in tables.items())
            return rows.assign(unit=_key(division), target=division.held[0].label)

        def usable(rows: pd.DataFrame) -> list[bool]:
            return [all(map(job.store.has_stimulus, rows["picture"].dropna().unique()))] * len(rows)

        recipe = self.model_dump(include={"concepts", "counts", "reducers", "prototypes", "seeds"})
        where = (str(split.site), split.site.calls)
        task = job.task(self.name, self.version, job.data.space, where, recipe)
        rows = job.rows(
            "concepts",
            task,
            [*divisions.values()],
            compute,
            chunk=1,
            key=_key,
            fetch=len,
            noun="class",
            usable=usable,
        )
        tables = {
            name: rows.loc[rows["table"] == name, columns].reset_index(drop=True).infer_objects()
            for name, columns in COLUMNS.items()
        }
        tables["concepts"] = tables["concepts"].astype({"concept": int, "map_rows": int})
        # A reducer counts only if it applies to every class, and the first that does is ranked.
        classes = tables["stability"].groupby("condition")["target"].nunique()
        kinds = [kind for kind in TITLES if classes.get(kind) == len(divisions)]
        notes = {
            "map": f"{TITLES[kinds[0]]} at {split.name}",
            "reducers": kinds,
            "fitted": [len(division.fit) for division in divisions.values()],
        }
        return Measured(tables, notes)

    def score(self, scoring: Scoring) -> Iterator[Score]:
        rows, kinds = scoring.tables["measures"], scoring.result.notes["reducers"]
        n, measures = rows["item"].nunique(), {}
        for metric, column in (("fidelity", "agrees"), ("fidelity_top5", "agrees_top5")):
            measures[metric] = scoring.proportions(by_item(rows, rows[column]))
        errors = by_item(rows, (rows["logit"] - rows["rebuilt_logit"]).abs())
        sizes = scoring.bootstrap.means(by_item(rows, rows["logit"].abs()))
        ratios = scoring.bootstrap.means(errors) / (sizes + 1e-12)
        measures["logit_error"] = {
            c: percentile(r, n, (0, 1)) for c, r in zip(errors, ratios.T, strict=True)
        }

        ranked = f"{kinds[0]}/{self.concepts}"
        for metric, estimates in measures.items():
            yield Score(metric, estimates[ranked])
            if metric != "fidelity_top5":
                yield from self._by_reducer(
                    metric, {k: estimates[f"{k}/{self.concepts}"] for k in kinds}
                )
                yield Score(metric, estimates["none"], "none")
            for kind in kinds:
                counts = sorted(int(c.partition("/")[2]) for c in estimates if c.startswith(kind))
                for count in (0, *counts):
                    estimate = estimates[f"{kind}/{count}" if count else "none"]
                    yield Score(metric, estimate, f"{kind}/{count}", panel=TITLES[kind], x=count)
        gain = measures["fidelity"][ranked].draws - measures["fidelity"]["none"].draws
        yield Score("fidelity_gain", percentile(gain, n, (-1, 1)))
        yield from self._stability(scoring, kinds)

    def _by_reducer(self, metric: str, estimates: dict[str, Estimate]) -> Iterator[Score]:
        negative = Estimate(status="unsupported", reason="NMF cannot take negative features.")
        return (Score(metric, estimates.get(kind, negative), kind) for kind in self.reducers)

    def _stability(self, scoring: Scoring, kinds: list[str]) -> Iterator[Score]:
        """Each class has its own fits, so here classes are the unit."""
        rows = scoring.tables["stability"]
        table = rows.pivot_table("stability", "target", "condition")[kinds]
        draws = scoring.bootstrap.of(table.index).means(table).T
        estimates = {
            k: percentile(d, len(table), (0, 1)) for k, d in zip(kinds, draws, strict=True)
        }
        yield Score("stability", estimates[kinds[0]])
        yield from self._by_reducer("stability", estimates)

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        rows, kinds = scoring.tables["concepts"], scoring.result.notes["reducers"]
        probes = rows[rows["role"] == "probe"]
        reducer_of = {question_key(row): row.condition for row in probes.itertuples()}
        trials = humans.assign(condition=humans["stimulus"].map(reducer_of), right=correct(humans))
        if (trials := trials.dropna(subset="condition")).empty:
            return
        # The questions about one class share their concepts, so classes are what is resampled.
        classes = scoring.bootstrap.of(rows["target"])
        sample = Sample(trials.assign(item=trials["group"]), classes)
        seen = {c: proportion(sample.accuracy(c), sample.images([c])) for c in sample.by_condition}
        score = Score(
            "selection_accuracy", Estimate(), "", "human", 1 / len(trials["options"].iloc[0])
        )
        unseen = undefined(f"People have not seen the concepts of {TITLES[kinds[0]]}.")
        yield replace(score, estimate=seen.get(kinds[0], unseen))
        yield from (replace(score, estimate=seen[k], condition=k) for k in kinds if k in seen)

    def describe(self, results: Sequence[Result]) -> str:
        if not results:
            return ""
        fitted = results[0].notes["fitted"]
        sizes = f"{min(fitted)} to " * (min(fitted) < max(fitted)) + str(max(fitted))
        return (
            f"Each of {len(fitted)} classes had its own {self.concepts} concepts, fitted on up to "
            f"{sizes} other images. The baseline gave every position the class's mean features. "
            f"Stability is the correlation between the matched concepts of two halves of those "
            f"images, over {self.seeds} seed{'s' * (self.seeds > 1)}. The ranked concepts "
            "were, for " + "; ".join(f"{r.subject.name}, {r.notes['map']}" for r in results) + "."
        )

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        rows = tables["concepts"]
        rows = rows[
            (rows["role"] == "prototype") & (rows["condition"] == result.notes["reducers"][0])
        ]
        for label, mine in rows.groupby("target", sort=False):
            top = mine[mine["concept"] == mine.loc[mine["weight"].idxmax(), "concept"]]
            caption = f"{display(label)}: the concept of most weight"
            yield [Picture(caption * (not i), p) for i, p in enumerate(pictures_of(top, store))]

    def seconds(self, job: Job, speed: Speed) -> float:
        divisions = self.divisions(job.data).values()
        fits = len(divisions) * len(self.reducers) * (sum(self.counts) + self.seeds * self.concepts)
        return sum(len(d.fit) + 2 * len(d.held) for d in divisions) * speed.forward + fits / 100


def _key(division: Division) -> str:
    return digest(*([item.id for item in part] for part in division))


def question_key(probe: Any) -> str:
    """What names one probe of one concept in a study's trials."""
    return digest(probe.explainer, int(probe.concept), probe.item)


def pictures_of(rows: pd.DataFrame, store: Store) -> list[np.ndarray]:
    """Rows of one concept from the table `concepts`, highlighted."""
    maps = np.array([row.map.reshape(row.map_rows, -1) for row in rows.itertuples()])
    return highlighted(list(map(store.stimulus, rows["picture"])), maps, rows["condition"].iloc[0])
