"""Metamer recognizability (Feather et al. 2023): can others see what a model's stage sees?"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, model_serializer

from seealike.benchmarks import panel, people
from seealike.benchmarks.base import (
    Benchmark,
    Headline,
    Measured,
    Offer,
    Picture,
    Plot,
    Scoring,
    Speed,
    correct,
    offer,
)
from seealike.benchmarks.job import EXAMPLES, Job
from seealike.core.errors import Unsupported
from seealike.core.keys import digest_array
from seealike.core.labels import display
from seealike.core.media import NOUNS, is_picture
from seealike.core.records import Estimate, Result, Score
from seealike.core.settings import Several
from seealike.methods.protocols import PROTOCOLS, Protocol, Schedule
from seealike.stats.bootstrap import by_item, proportion, undefined
from seealike.stats.people import Sample
from seealike.stimuli.folders import load_images
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.store import Store, Tables

NULL_MINIMUM = 16  # images, which make 120 pairs


class Metamers(Benchmark):
    name = "metamers"
    headline = Headline(
        "recognizability",
        "Metamer recognizability",
        higher_is_better=True,
        meaning="How often a panel of other models names the right class for stimuli that a stage "
        "cannot tell from a natural one, averaged over stages. The panel is a proxy: no people "
        "answered.",
        evidence="proxy",
    )
    plot = Plot("recognizability", "stage, from first to last", "recognised by the panel")
    human_headline = Headline(
        "human_recognizability",
        "Metamers, to people",
        higher_is_better=True,
        meaning="How often people name the right class for a model's metamers, "
        "averaged over stages.",
        evidence="human",
    )
    human_plot = Plot("human_recognizability", "stage, from first to last", "recognised by people")
    tasks = ("categories", "words")
    modalities = ("vision", "audio")
    cites = ("feather2023",)

    images: PositiveInt | None = 400
    protocol: Literal["paper", "fast", "demo"] = "paper"
    steps: int | None = Field(None, ge=0)  # these four depart from the protocol
    first_step: float | None = Field(None, gt=0)
    momentum: float | None = Field(None, ge=0, lt=1)
    schedule: Schedule | None = None
    precision: Literal["auto", "float32"] = "auto"
    stages: Several[str] = ("all",)
    null_data: str = ""
    null_images: int = Field(1415, ge=NULL_MINIMUM, le=5000)  # the paper's million pairs
    min_pass_rate: float = Field(0.8, gt=0, le=1)
    panel: Several[str] = Field(panel.CANDIDATES, min_length=panel.SEATS)

    @model_serializer(mode="wrap")
    def _with_its_schedule(self, dump: Any) -> dict[str, Any]:
        """It is recorded unless it is the paper's, in a protocol that has the paper's."""
        values = dump(self) | {"schedule": self.recipe.schedule}
        if self.recipe.schedule == PROTOCOLS[self.protocol].schedule == "halving":
            del values["schedule"]
        return values

    @property
    def departures(self) -> dict[str, Any]:
        named = vars(PROTOCOLS[self.protocol])
        return {k: getattr(self, k) for k in named if getattr(self, k) not in (None, named[k])}

    @property
    def recipe(self) -> Protocol:
        return replace(PROTOCOLS[self.protocol], **self.departures)

    @property
    def shortened(self) -> bool:
        return self.protocol == "demo" or self.recipe.steps < PROTOCOLS[self.protocol].steps

    @cached_property
    def _null_set(self) -> StimulusSet:
        return load_images(self.null_data)

    def null_items(self, data: StimulusSet) -> Sequence[Item]:
        """The images of the null. They come from the whole set, however few get metamers."""
        source = self._null_set if self.null_data else data
        if source.modality != data.modality:
            raise Unsupported(f"The null needs {NOUNS[data.modality]}s: {source.name} has none.")
        items = _distinct(source.items[: self.null_images])
        if len(items) < NULL_MINIMUM:
            raise Unsupported(
                f"The null needs {NULL_MINIMUM} different {NOUNS[data.modality]}s, and "
                f"{source.name} has {len(items)}. Name a larger folder as metamers.null_data; for "
                "images, 'sample' will do."
            )
        return items

    def inputs(self, data: StimulusSet) -> object:
        return super().inputs(data), [item.content for item in self.null_items(data)]

    def stage_names(self, job: Job) -> list[str]:
        model = job.engine.model
        asked = model.stages if self.stages == ("all",) else self.stages
        return list(dict.fromkeys(model.stage(text)[0] for text in asked))

    def measure(self, job: Job) -> Measured:
        from seealike.benchmarks.metamer_stimuli import StageMetamers
        from seealike.models.cochleagram import picture

        items, null = self.select(job.data), self.null_items(job.data)
        sites = dict(map(job.engine.model.stage, self.stage_names(job)))
        answers: dict[str, str] = {}
        stages = (StageMetamers(job, *each, self.version, answers) for each in sites.items())
        half = self.precision == "auto"
        verdicts = job.each(partial(s.verdicts, items, null, self.recipe, half) for s in stages)
        notes: dict[str, Any] = {
            "stages": {name: str(site) for name, site in sites.items()},
            "null": len(null),
        }
        rows = pd.concat(verdicts, ignore_index=True)
        if job.data.modality == "audio":  # drawn now, since a page is written without torch
            shown = rows[rows["item"].isin(rows["item"].unique()[:EXAMPLES])]
            keys, store = sorted({*shown["source"], *shown["stimulus"]} - {""}), job.store
            notes["pictures"] = {
                key: store.save_stimulus(picture(store.stimulus(key))) for key in keys
            }
        return Measured({"measures": rows}, notes)

    def observe(self, results: list[Result], store: Store, start: Callable[[str], Job]) -> None:
        panel.convene(self.panel, results, store, start)

    def score(self, scoring: Scoring) -> Iterator[Score]:
        rows, stages = scoring.tables["measures"], list(scoring.result.notes["stages"])
        rates = {}
        for metric, column in (("pass_rate", "accepted"), ("copy_rate", "copy")):
            table = by_item(rows, rows[column], "stage")[stages]
            rates[metric] = scoring.proportions(table.assign(**{"": table.mean(axis=1)}))
        yield from self._recognition(scoring, stages)
        for metric, estimates in rates.items():
            yield from (Score(metric, estimates[stage], stage) for stage in ("", *stages))

    def _recognition(self, scoring: Scoring, stages: list[str]) -> Iterator[Score]:
        result, trials = scoring.result, scoring.tables.get("trials")
        seats = panel.seated(self.panel, result, scoring.ranked)
        if trials is None or len(set(seats) & set(trials["observer"])) < panel.SEATS:
            reason = "This ranking's panel has not seen the metamers. Repeat the run."
            waiting = Estimate(status="incomplete", reason=reason)
            yield Score("recognizability", waiting, evidence="proxy")
            return
        trials = trials[trials["observer"].isin(seats)]
        table = by_item(trials, correct(trials)).reindex(columns=["natural", *stages])
        seen = scoring.proportions(table)

        def score(estimate: Estimate, condition: str, x: float = np.nan) -> Score:
            chance, ceiling = 1 / result.choices, seen["natural"].value
            return Score("recognizability", estimate, condition, "proxy", chance, ceiling, x=x)

        if reason := self._too_few_passed(scoring.tables["measures"]):
            yield score(undefined(reason), "")
        else:
            mean = np.mean([seen[stage].draws for stage in stages], axis=0)
            yield score(proportion(mean, len(table[stages].dropna(how="all"))), "")
        yield score(seen["natural"], "natural", 0)
        for place, stage in enumerate(stages, 1):
            estimate = seen[stage] if seen[stage].n else undefined("No metamer was accepted.")
            yield score(estimate, stage, place)

    def _too_few_passed(self, verdicts: pd.DataFrame) -> str:
        """A failed synthesis is a missing stimulus, and a model must not gain by failing."""
        rates = verdicts.groupby("stage", sort=False)["accepted"].mean()
        short = [
            f"{s} ({rate:.0%})" for s, rate in rates.items() if rate < self.min_pass_rate - 1e-9
        ]
        reason = (
            f"Fewer than {self.min_pass_rate:.0%} of the metamers passed at {', '.join(short)}."
        )
        return reason if short else ""

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        trials = panel.stimuli_of(result, tables["measures"]).itertuples()
        return (offer(trial, partial(store.stimulus, trial.stimulus)) for trial in trials)

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        result, verdicts, stages = (
            scoring.result,
            scoring.tables["measures"],
            scoring.result.notes["stages"],
        )
        trials = people.join(humans, panel.stimuli_of(result, verdicts))
        # Natural images are every model's. Only those who saw this one's metamers count for it.
        viewers = trials.loc[trials["condition"] != "natural", "observer"]
        if viewers.empty:
            return
        sample = Sample(trials[trials["observer"].isin(viewers)], scoring.bootstrap)
        seen = {c: proportion(sample.accuracy(c), sample.images([c])) for c in sample.by_condition}
        if unseen := [stage for stage in stages if stage not in seen]:
            mean = undefined(f"People have not seen {', '.join(unseen)}.")
        elif reason := self._too_few_passed(verdicts):
            mean = undefined(reason)
        else:
            mean = proportion(
                np.mean([seen[s].draws for s in stages], axis=0), sample.images(stages)
            )
        chance, ceiling = 1 / result.choices, seen.get("natural", Estimate()).value
        score = partial(
            Score, "human_recognizability", evidence="human", chance=chance, ceiling=ceiling
        )
        yield score(mean)
        yield from (score(seen[c], c, x=x) for x, c in enumerate(["natural", *stages]) if c in seen)

    def describe(self, results: Sequence[Result]) -> str:
        recipe, done = self.recipe, [result for result in results if "null" in result.notes]
        changed = f", with {' and '.join(self.departures)} changed" * bool(self.departures)
        text = (
            f"Metamers followed the '{self.protocol}' protocol{changed}: {recipe.steps:,} steps, "
            f"first step {recipe.first_step:g}, momentum {recipe.momentum:g}, "
            f"{recipe.schedule} schedule. A model had a "
            f"headline only if {self.min_pass_rate:.0%} were accepted at every stage."
        )
        if done:
            images, noun = done[0].notes["null"], NOUNS[done[0].data.modality]
            seats = panel.seated(self.panel, done[0], [result.subject for result in done])
            text += (
                f" The null was all {images * (images - 1) // 2:,} pairs of {images:,} {noun}s. "
                f"The panel was {', '.join(seats)}."
            )
        return text

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        rows = tables["measures"]

        def picture(caption: str, key: str, ok: bool = True) -> Picture:
            if is_picture(stimulus := store.stimulus(key)):
                return Picture(caption, stimulus, ok)
            return Picture(caption, store.stimulus(result.notes["pictures"][key]), ok, stimulus)

        for item in rows["item"].unique()[:EXAMPLES]:
            mine = rows[rows["item"] == item]
            first = mine.iloc[0]
            wrong = "" if first["source_correct"] else f" (model: {display(first.source_answer)})"
            pictures = [picture(display(first["target"]) + wrong, first["source"])]
            for row in mine[mine["stimulus"] != ""].itertuples():
                caption = row.stage if row.accepted else f"{row.stage}, failed: {row.failed}"
                pictures.append(picture(caption, row.stimulus, row.accepted))
            yield pictures

    def seconds(self, job: Job, speed: Speed) -> float:
        from seealike.methods.synthesis import expected_seconds, synthesize

        items, engine, total = self.select(job.data), job.engine, 0.0
        batch = engine.tensor(item.load() for item in items[: engine.batch])
        for stage in self.stage_names(job):
            network = engine.synthesis_network(
                engine.model.stage(stage)[1], self.precision == "auto"
            )
            clock = []
            for steps in (1, 1, 5):  # a warm-up, then two runs whose difference is four steps
                synthesize(network, batch, batch.flip(-1), replace(self.recipe, steps=steps))
                clock.append(time.perf_counter())
            step = max(clock[2] - 2 * clock[1] + clock[0], 0) / 4 / len(batch)
            total += expected_seconds(network, engine.device, len(items) * self.recipe.steps, step)
            total += (len(self.null_items(job.data)) + 4 * len(items)) * speed.forward
        return total


@lru_cache(maxsize=2)
def _distinct(items: tuple[Item, ...]) -> list[Item]:
    """Without a second file of the same picture, which would make the null unbeatable."""
    return list({digest_array(item.load()): item for item in items}.values())
