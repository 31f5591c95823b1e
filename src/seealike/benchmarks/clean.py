"""Accuracy on the intact images. It is run first, shown beside the rest, and never ranked."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from pydantic import PositiveInt

from seealike.benchmarks.base import Benchmark, Headline, Measured, Offer, Scoring, correct, offer
from seealike.benchmarks.job import Job
from seealike.core.records import Result, Score
from seealike.stats.bootstrap import by_item
from seealike.stimuli.sets import Item
from seealike.store.store import Store, Tables


class Clean(Benchmark):
    name = "clean"
    headline = Headline("accuracy", "Clean accuracy", True, "Accuracy on the intact images.")
    needs_clean_accuracy = False

    images: PositiveInt | None = 400

    def measure(self, job: Job) -> Measured:
        def compute(items: list[Item]) -> pd.DataFrame:
            return job.answer([(item, "intact", item.pixels()) for item in items])[0]

        task = job.task(self.name, self.version, job.data.space)
        answers = job.rows("clean accuracy", task, self.select(job.data), compute, chunk=128)
        job.keep_for_studies(self.select(job.data))
        return Measured({"trials": job.trials(answers)})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        trials = scoring.tables["trials"]
        accuracy = scoring.proportions(by_item(trials, correct(trials)))["intact"]
        yield Score("accuracy", accuracy, chance=1 / scoring.result.choices)

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        return (offer(t, partial(store.image, t.stimulus)) for t in tables["trials"].itertuples())

    def describe(self, results: Sequence[Result]) -> str:
        return "The largest central square of each image was resized to 224 x 224 pixels."
