"""Accuracy on the intact images. It is run first, shown beside the rest, and never ranked."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from seealike.benchmarks.base import Benchmark, Headline, Measured, Offer, Scoring, correct, offer
from seealike.benchmarks.job import Job
from seealike.core.keys import digest
from seealike.core.records import Result, Score
from seealike.stats.bootstrap import by_item
from seealike.stimuli.sets import Item
from seealike.store.store import Store, Tables

TOP5_FROM = 100  # answers, below which five guesses say little


def answers_with_ranks(
    job: Job, shown: Sequence[tuple[Item, str, np.ndarray]]
) -> tuple[pd.DataFrame, np.ndarray]:
    """`job.answer`, and the place of each target among the answers, from 1. Ties count against."""
    rows, logits = job.answer(shown)
    evidence = job.readout.evidence(logits)
    is_target = job.readout.answers == rows["target"].to_numpy()[:, None]
    own = np.where(is_target, evidence, -np.inf).max(1, keepdims=True)
    return rows.assign(rank=(evidence >= own).sum(1)), logits


class Clean(Benchmark):
    name = "clean"
    headline = Headline("accuracy", "Clean accuracy", True, "Accuracy on the intact images.")
    modalities = ("vision", "audio")
    needs_clean_accuracy = False

    images: PositiveInt | None = 400

    def measure(self, job: Job) -> Measured:
        def compute(items: list[Item]) -> pd.DataFrame:
            rows, logits = answers_with_ranks(job, [(i, "intact", i.load()) for i in items])
            return rows.assign(logits=list(logits))

        task = job.task(self.name, self.version, job.data.space, "logits")
        answers = job.rows("clean accuracy", task, self.select(job.data), compute, chunk=128)
        job.keep_for_studies(self.select(job.data))
        tables = {"trials": job.trials(answers), "measures": answers[["item", "rank", "logits"]]}
        return Measured(tables, {"outputs": digest(job.engine.model.classes)})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        trials = scoring.tables["trials"]
        accuracy = scoring.proportions(by_item(trials, correct(trials)))["intact"]
        yield Score("accuracy", accuracy, chance=1 / scoring.result.choices)

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        return (
            offer(t, partial(store.stimulus, t.stimulus)) for t in tables["trials"].itertuples()
        )

    def describe(self, results: Sequence[Result]) -> str:
        if results and results[0].data.modality == "audio":
            return "The middle 2 s of each recording were taken, in mono at 20 kHz and RMS 0.1."
        return "The largest central square of each image was resized to 224 x 224 pixels."
