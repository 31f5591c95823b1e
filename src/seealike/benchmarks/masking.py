"""Patch-masking sensitivity: how fast decisions are lost as a picture's key cells go."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, model_validator
from scipy.special import softmax

from seealike.benchmarks import people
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
from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.labels import display
from seealike.core.records import Estimate, Result, Score
from seealike.core.settings import Several
from seealike.methods.masking import Fill, Masker, cell_sums, most_important_first
from seealike.stats.bootstrap import by_item, percentile, undefined
from seealike.stimuli.images import SIZE
from seealike.stimuli.sets import Item
from seealike.store.store import Store, Tables

Ranking = Literal["random", "saliency", "integrated_gradients", "occlusion"]
PAPER_SHARE = 100 / 784  # of the picture: 100 cells of 8 x 8 pixels
POINTS = 10


class Masking(Benchmark):
    name = "masking"
    headline = Headline(
        "sensitivity",
        "Masking sensitivity",
        higher_is_better=False,
        meaning="The share of correct decisions that are lost as the cells that matter most are "
        "filled in, averaged along the deletion curve. That lower is more human-like is the "
        "literature's reading, not a measurement.",
    )
    plot = Plot("sensitivity", "cells masked", "correct decisions lost")
    human_headline, human_plot = people.headline("Masking"), people.PLOT
    cites = ("brendel2019",)

    cell: int = Field(8, ge=2, le=SIZE // 2)
    counts: Several[PositiveInt] | None = None
    fill: Fill = "patch_mean"
    rankings: Several[Ranking] = ("random", "saliency", "integrated_gradients", "occlusion")
    ig_steps: int = Field(100, ge=1, le=10_000)

    @model_validator(mode="after")
    def _cells_fit(self) -> Self:
        if SIZE % self.cell:
            raise ValueError(f"cell must divide {SIZE}, as 8, 14, 16, 28 and 32 do")
        if self.counts and max(self.counts) > self.cells:
            raise ValueError(f"counts cannot exceed the {self.cells} cells of a picture")
        return self

    @property
    def cells(self) -> int:
        return (SIZE // self.cell) ** 2

    @property
    def levels(self) -> list[int]:
        """How many cells are masked at each point. By default, even steps to the paper's area."""
        even = np.linspace(0, PAPER_SHARE * self.cells, POINTS + 1)[1:]
        return sorted(self.counts or {max(1, round(count)) for count in even})

    def _order(
        self, job: Job, item: Item, masker: Masker, ranking: Ranking, output: int
    ) -> np.ndarray:
        from seealike.methods import attribution

        if ranking == "random":
            return job.rng(item, "masking", self.cell).permutation(self.cells)
        if ranking == "occlusion":
            return most_important_first(attribution.occlusion(job.engine, masker, output))
        if ranking == "saliency":
            values = attribution.saliency(job.engine, masker.pixels, output)
        else:
            values = attribution.integrated_gradients(
                job.engine, masker.pixels, output, self.ig_steps
            )
        return most_important_first(cell_sums(values, self.cell).sum(1))

    def _curves(self, job: Job, item: Item) -> pd.DataFrame:
        masker = Masker(item.pixels(), self.cell, self.fill)
        intact, logits = job.answer([(item, "intact", masker.pixels)])
        output = job.readout.output_for(intact["response"][0], logits[0])
        shown, orders = [], [np.zeros(0, np.int16)]
        for ranking in self.rankings:
            try:
                order = self._order(job, item, masker, ranking, output).astype(np.int16)
            except Unsupported:  # no gradient; `score` says so
                continue
            shown += [(item, f"{ranking}/{count}", masker(order[:count])) for count in self.levels]
            orders += [order[:count] for count in self.levels]
        if not shown:
            raise Unsupported("No gradient reaches the pixels, and every ranking needs one.")
        masked, masked_logits = job.answer(shown)
        probability = softmax(np.vstack([logits, masked_logits]).astype(np.float64), axis=1)
        rows = pd.concat([intact, masked], ignore_index=True)
        return rows.assign(probability=probability[:, output], cells=orders)

    def measure(self, job: Job) -> Measured:
        def compute(items: list[Item]) -> pd.DataFrame:
            return pd.concat([self._curves(job, item) for item in items], ignore_index=True)

        items = self.select(job.data)
        recipe = self.model_dump(exclude={"images"})
        task = job.task(self.name, self.version, job.data.space, recipe)
        rows = job.rows("masking", task, items, compute, chunk=2)
        generator = np.where(rows["condition"].str.match("intact|random"), "", job.name)
        tables = {
            "trials": job.trials(rows.assign(generator=generator)),
            "measures": rows[["item", "stimulus", "condition", "probability", "cells"]],
        }
        job.keep_for_studies(items)
        return Measured(tables, {"examples": job.examples(items)})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        trials, measures = scoring.tables["trials"], scoring.tables["measures"]
        right = by_item(trials, correct(trials))
        lost = 1 - right[right["intact"] == 1]
        probability = by_item(measures, measures["probability"])

        curves = {r: [f"{r}/{count}" for count in self.levels] for r in self.rankings}
        missing = [
            r for r in curves if curves[r][0] not in right or right[curves[r]].isna().any(axis=None)
        ]
        curves = {ranking: points for ranking, points in curves.items() if ranking not in missing}
        lost = lost.assign(**{r: lost[points].mean(axis=1) for r, points in curves.items()})
        probability = probability.assign(**{r: probability[p[-1]] for r, p in curves.items()})
        sensitivity, chances = scoring.proportions(lost), scoring.proportions(probability)
        if lost.empty:
            sensitivity = dict.fromkeys(
                lost, undefined("No intact image was classified correctly.")
            )

        absent = Estimate(status="unsupported", reason="The occlusion ranking was not run.")
        yield Score("sensitivity", sensitivity.get("occlusion", absent))
        yield Score("probability", chances["intact"], "intact")
        for ranking in missing:
            reason = "The gradient at the pixels is absent, zero or not finite."
            yield Score("sensitivity", Estimate(status="unsupported", reason=reason), ranking)
        for ranking, points in curves.items():
            for metric, estimates in (("sensitivity", sensitivity), ("probability", chances)):
                yield Score(metric, estimates[ranking], ranking)
                for count, point in zip(self.levels, points, strict=True):
                    yield Score(metric, estimates[point], point, panel=ranking, x=count)
            left, intact = chances[ranking], chances["intact"]
            ratio = percentile(left.draws / intact.draws, left.n, (0, 1))
            yield Score("probability_ratio", ratio, ranking)
            if ranking != "random" and "random" in curves:
                gap = percentile(chances["random"].draws - left.draws, left.n, (-1, 1))
                yield Score("gap_to_random", gap, ranking)

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        """By default, three points each of the random and the occlusion curve."""
        trials, cells = tables["trials"], tables["measures"]["cells"]
        sources = trials[trials["condition"] == "intact"].set_index("item")["stimulus"]
        counts = [self.levels[(len(self.levels) * third - 1) // 3] for third in (1, 2, 3)]
        usual = {"intact", *(f"{r}/{count}" for r in ("random", "occlusion") for count in counts)}

        def pixels(item: str, row: int) -> np.ndarray:
            return Masker(store.image(sources[item]), self.cell, self.fill)(cells[row])

        for trial in trials.itertuples():
            yield offer(trial, partial(pixels, trial.item, trial.Index), trial.condition in usual)

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        return people.versus_people(scoring, humans)

    def describe(self, results: Sequence[Result]) -> str:
        rankings = ", ".join(self.rankings).replace("_", " ")
        rankings = rankings.replace("gradients", f"gradients ({self.ig_steps} steps)")
        return (
            f"Up to {self.levels[-1]} of {self.cells} cells of {self.cell} x {self.cell} pixels "
            f"were filled with {self.fill.replace('_', ' ')}, in {len(self.levels)} steps, in the "
            f"order of each ranking: {rankings}."
        )

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        trials, cells = tables["trials"], tables["measures"]["cells"]
        ends = ["intact", *(f"{ranking}/{self.levels[-1]}" for ranking in self.rankings)]
        for example in result.notes["examples"]:
            masker = Masker(store.image(example["picture"]), self.cell, self.fill)
            shown = trials[(trials["item"] == example["item"]) & trials["condition"].isin(ends)]
            yield [
                Picture(
                    f"{row.condition.split('/')[0].replace('_', ' ')}: {display(row.response)}",
                    masker(cells[row.Index]),
                    row.response == row.target,
                )
                for row in shown.itertuples()
            ]

    def seconds(self, job: Job, speed: Speed) -> float:
        ranking = {
            "random": 0,
            "saliency": speed.gradient,
            "integrated_gradients": self.ig_steps * speed.gradient,
            "occlusion": self.cells * speed.forward,
        }
        each = sum(ranking[name] + len(self.levels) * speed.forward for name in self.rankings)
        return len(self.select(job.data)) * each
