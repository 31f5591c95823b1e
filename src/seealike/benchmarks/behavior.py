"""Behaviour: whether a model errs on the same images as people (Geirhos et al. 2021)."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import pandas as pd
from pydantic import PrivateAttr

from seealike.benchmarks.base import Benchmark, Headline, Measured, Picture, Plot, Scoring
from seealike.benchmarks.behavior_data import Matched, match
from seealike.benchmarks.behavior_scores import score_behavior
from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.labels import CATEGORIES, Rule
from seealike.core.records import Result, Score
from seealike.stimuli.model_vs_human import COLUMNS, parse_long_name
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.store import Store, Tables


class Behavior(Benchmark):
    name = "behavior"
    headline = Headline(
        "error_consistency",
        "Error consistency",
        higher_is_better=True,
        meaning="Whether a model and a person are right and wrong on the same images, beyond what "
        "their accuracies would give by chance (Cohen's kappa). The row of humans compares people "
        "with each other.",
        evidence="human",
    )
    plot = Plot("error_consistency", "data set", "error consistency with people")
    cites = ("geirhos2021", "geirhos2020", "geirhos2019", "klein2025")
    needs_clean_accuracy = False  # these images are meant to be hard

    humans: str = ""
    dataset: str = ""
    rule: Rule = "mean"
    observers: Literal["resampled", "fixed"] = "resampled"

    _matched: Matched | None = PrivateAttr(None)

    def select(self, data: StimulusSet) -> Sequence[Item]:
        if data.space != "categories16":
            raise Unsupported(
                f"{data.name} is not labelled with the 16 categories. See `seealike data`."
            )
        return data.items[: self.images]

    def matched(self, data: StimulusSet) -> Matched:
        if self._matched is None:
            self._matched = match(list(self.select(data)), self.humans, self.dataset)
        return self._matched

    def inputs(self, data: StimulusSet) -> object:
        matched = self.matched(data)
        stimuli = matched.stimuli[["item", "condition", "texture"]]
        return [
            t.to_numpy().tolist()
            for t in (stimuli, matched.humans[["observer", "item", "response"]])
        ]

    def _shared(self, data: StimulusSet) -> Tables:
        return {"measures": self.matched(data).stimuli, "humans": self.matched(data).humans}

    def measure(self, job: Job) -> Measured:
        def compute(items: list[Item]) -> pd.DataFrame:
            return job.answer([(item, "", item.pixels()) for item in items], self.rule)[0]

        items, matched = self.select(job.data), self.matched(job.data)
        task = job.task(self.name, self.version, self.rule)
        answers = job.rows("behavior", task, items, compute, chunk=max(128, job.engine.batch))
        trials = job.trials(answers.assign(condition=matched.stimuli["condition"]))
        notes = {"counts": matched.counts, "examples": job.examples(items)}
        return Measured({"trials": trials, **self._shared(job.data)}, notes)

    def baselines(self, data: StimulusSet) -> dict[str, Measured]:
        people = Measured(self._shared(data), kind="human", choices=len(CATEGORIES))
        return {} if self.matched(data).humans.empty else {"humans": people}

    def score(self, scoring: Scoring) -> Iterator[Score]:
        return score_behavior(scoring, fixed=self.observers == "fixed")

    def describe(self, results: Sequence[Result]) -> str:
        people = "held fixed" if self.observers == "fixed" else "resampled too"
        return (
            f"Models answered with the category of the largest {self.rule} class probability. "
            "Metrics were computed per condition, then averaged over conditions, observers and "
            f"data sets. Images were resampled within conditions, and observers were {people}. "
            + " ".join(results[0].notes["counts"])
        )

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        trials, humans, pictures = tables["trials"].set_index("item"), tables["humans"], []
        for example in result.notes["examples"]:
            trial = trials.loc[example["item"]]
            theirs = humans.loc[humans["item"] == example["item"], "response"] == trial["target"]
            people = f"; {theirs.sum()} of {len(theirs)} people right" if len(theirs) else ""
            caption = f"{trial['target']}: {trial['response']}{people}"
            ok = trial["response"] == trial["target"]
            pictures.append(Picture(caption, store.stimulus(example["picture"]), ok))
        yield pictures

    def exports(self, result: Result, store: Store) -> dict[str, pd.DataFrame]:
        """The model's trials as model-vs-human's own analysis reads them."""
        tables = store.tables(result)
        rows = tables["measures"].merge(tables["trials"][["item", "response"]], on="item")
        subject, files = re.sub(r"[^A-Za-z0-9.-]+", "-", result.subject.name)[-100:], {}
        for dataset, part in rows.sort_values("file").groupby("dataset"):
            conditions = [(parse_long_name(file) or ["NaN"])[0] for file in part["file"]]
            values = (result.subject.name, 1, range(1, len(part) + 1), "NaN", part["response"])
            values += (part["target"], conditions, part["file"])  # type: ignore[assignment]
            folder = re.sub(r"[^\w-]+", "-", dataset)
            path = f"model-vs-human/raw-data/{folder}/{folder}_{subject}_session-1.csv"
            files[path] = pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))
        return files
