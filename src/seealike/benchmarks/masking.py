"""Patch-masking sensitivity: how fast decisions are lost as a picture's key cells go."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, model_serializer, model_validator
from scipy.special import softmax

from seealike.benchmarks import interaction, people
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
from seealike.core.labels import display, fold
from seealike.core.media import SIZE
from seealike.core.records import Estimate, Result, Score
from seealike.core.settings import Several
from seealike.methods.masking import Fill, Masker, cell_sums, most_important_first, spaced_cells
from seealike.stats.bootstrap import by_item, percentile, undefined
from seealike.stimuli.sets import Item
from seealike.store.store import Store, Tables

if TYPE_CHECKING:
    from seealike.methods.evidence import Evidence

Ranking = Literal[
    "random",
    "saliency",
    "integrated_gradients",
    "occlusion",
    "epsilon_lrp",
    "deeplift",
    "bagnet9",
    "bagnet17",
    "bagnet33",
    "bagnet",  # the model that the setting of this name gives
]
PAPER_SHARE = 100 / 784  # of the picture: 100 cells of 8 x 8 pixels
POINTS = 10
SIZES = (8, 16, 28, 32, 56)  # of the patches in the test of interaction
INTERACTION = {"interaction", "interaction_sizes"}


def _why_missing(ranking: str) -> str:
    if ranking.startswith("bagnet"):
        return "The BagNet lacks some of this model's classes."
    if ranking in ("epsilon_lrp", "deeplift"):
        return "No gradient, or no rule for a step such as attention, gating or layer norm."
    return "The gradient at the pixels is absent, zero or not finite."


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
    bagnet: str = ""
    interaction: bool = True
    interaction_sizes: Several[PositiveInt] | None = None

    @model_serializer(mode="wrap")
    def _without_idle_settings(self, dump: Any) -> dict[str, Any]:
        """At their defaults these change no curve, so they must not split a ranking."""
        fields, optional = type(self).model_fields, {"bagnet", *INTERACTION}
        idle = {name for name in optional if getattr(self, name) == fields[name].default}
        return {name: value for name, value in dump(self).items() if name not in idle}

    @model_validator(mode="after")
    def _cells_fit(self) -> Self:
        if SIZE % self.cell:
            raise ValueError(f"cell must divide {SIZE}, as 8, 14, 16, 28 and 32 do")
        if self.counts and max(self.counts) > self.cells:
            raise ValueError(f"counts cannot exceed the {self.cells} cells of a picture")
        if any(SIZE % size or not 4 <= size <= 56 for size in self.interaction_sizes or ()):
            raise ValueError("interaction_sizes must be among 4, 7, 8, 14, 16, 28, 32 and 56")
        if bool(self.bagnet) != ("bagnet" in self.rankings):
            raise ValueError("the ranking 'bagnet' and the setting `bagnet` go together")
        return self

    @property
    def cells(self) -> int:
        return (SIZE // self.cell) ** 2

    @property
    def levels(self) -> list[int]:
        """How many cells are masked at each point. By default, even steps to the paper's area."""
        even = np.linspace(0, PAPER_SHARE * self.cells, POINTS + 1)[1:]
        return sorted(self.counts or {max(1, round(count)) for count in even})

    @property
    def sizes(self) -> list[int]:
        """The patch sizes of the test of interaction. By default, none finer than the cells."""
        usual = [size for size in SIZES if size >= min(self.cell, max(SIZES))]
        return sorted(self.interaction_sizes or usual) if self.interaction else []

    def _bagnets(self, job: Job) -> dict[str, "Evidence"]:
        """The network behind each BagNet ranking."""
        from seealike.methods.evidence import Evidence
        from seealike.models.engine import Engine
        from seealike.models.loading import load_model

        names = {r: self.bagnet if r == "bagnet" else r for r in self.rankings if "bagnet" in r}
        device = str(job.engine.device)
        return {r: Evidence(Engine(load_model(name), device)) for r, name in names.items()}

    def _by_evidence(self, job: Job, bagnet: "Evidence", image: np.ndarray, output: int) -> Any:
        """Each pixel's importance: the evidence of the patch around its 8 x 8 block."""
        theirs = {fold(name): index for index, name in enumerate(bagnet.engine.model.classes)}
        ours = [fold(name) for name in job.engine.model.classes]
        if not theirs.keys() >= set(ours):
            raise Unsupported(_why_missing("bagnet"))
        ((cells,),) = bagnet.coarse([image], [theirs[ours[output]]], centred=True)
        return np.kron(cells.astype(np.float64), np.ones((SIZE // len(cells),) * 2))

    def _order(
        self,
        job: Job,
        item: Item,
        masker: Masker,
        ranking: Ranking,
        output: int,
        bagnets: Mapping[str, "Evidence"],
    ) -> np.ndarray:
        from seealike.methods import attribution, relevance

        if ranking == "random":
            return job.rng(item, "masking", self.cell).permutation(self.cells)
        if ranking == "occlusion":
            return most_important_first(attribution.occlusion(job.engine, masker, output))
        if ranking in bagnets:
            values = self._by_evidence(job, bagnets[ranking], masker.pixels, output)
        elif ranking in ("epsilon_lrp", "deeplift"):
            rule = getattr(relevance, ranking)
            values = attribution.relevance(job.engine, masker.pixels, output, rule)
        elif ranking == "saliency":
            values = attribution.saliency(job.engine, masker.pixels, output)
        else:
            values = attribution.integrated_gradients(
                job.engine, masker.pixels, output, self.ig_steps
            )
        return most_important_first(cell_sums(values, self.cell).sum(1))

    def _curves(self, job: Job, item: Item, bagnets: Mapping[str, "Evidence"]) -> pd.DataFrame:
        masker = Masker(item.pixels(), self.cell, self.fill)
        intact, logits = job.answer([(item, "intact", masker.pixels)])
        output = job.readout.output_for(intact["response"][0], logits[0])
        shown, orders = [], [np.zeros(0, np.int16)]
        for ranking in self.rankings:
            try:
                order = self._order(job, item, masker, ranking, output, bagnets).astype(np.int16)
            except Unsupported:  # `score` says why
                continue
            shown += [(item, f"{ranking}/{count}", masker(order[:count])) for count in self.levels]
            orders += [order[:count] for count in self.levels]
        if not shown:
            raise Unsupported(f"No ranking applies. {_why_missing(self.rankings[0])}")
        masked, masked_logits = job.answer(shown)
        probability = softmax(np.vstack([logits, masked_logits]).astype(np.float64), axis=1)
        rows = pd.concat([intact, masked], ignore_index=True)
        return rows.assign(probability=probability[:, output], cells=orders)

    def measure(self, job: Job) -> Measured:
        def compute(items: list[Item]) -> pd.DataFrame:
            return pd.concat([self._curves(job, i, bagnets) for i in items], ignore_index=True)

        items, bagnets = self.select(job.data), self._bagnets(job)
        recipe = self.model_dump(exclude={"images", *INTERACTION})
        keys = [bagnet.engine.model.subject.key for bagnet in bagnets.values()]
        task = job.task(self.name, self.version, job.data.space, recipe, *keys)
        curves = partial(job.rows, "masking", task, items, compute, chunk=2)
        rows, *effects = job.each(
            [
                curves,
                *(
                    partial(interaction.measure, job, items, size, self.fill, self.version)
                    for size in self.sizes
                ),
            ]
        )
        generator = np.where(rows["condition"].str.match("intact|random"), "", job.name)
        tables = {
            "trials": job.trials(rows.assign(generator=generator)),
            "measures": rows[["item", "stimulus", "condition", "probability", "cells"]],
        }
        if effects:
            tables["interaction"] = pd.concat(effects, ignore_index=True)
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
            reason = _why_missing(ranking)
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

        if "interaction" in scoring.tables:
            yield from interaction.score(scoring)

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        """By default, three points each of the random and the occlusion curve."""
        trials, cells = tables["trials"], tables["measures"]["cells"]
        sources = trials[trials["condition"] == "intact"].set_index("item")["stimulus"]
        counts = [self.levels[(len(self.levels) * third - 1) // 3] for third in (1, 2, 3)]
        usual = {"intact", *(f"{r}/{count}" for r in ("random", "occlusion") for count in counts)}

        def pixels(item: str, row: int) -> np.ndarray:
            return Masker(store.stimulus(sources[item]), self.cell, self.fill)(cells[row])

        for trial in trials.itertuples():
            yield offer(trial, partial(pixels, trial.item, trial.Index), trial.condition in usual)

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        return people.versus_people(scoring, humans)

    def describe(self, results: Sequence[Result]) -> str:
        rankings = ", ".join(self.rankings).replace("_", " ")
        rankings = rankings.replace("epsilon lrp", "epsilon-LRP").replace("deeplift", "DeepLIFT")
        rankings = rankings.replace("gradients", f"gradients ({self.ig_steps} steps)")
        bagnet = f" The BagNet was {self.bagnet}." * bool(self.bagnet)
        tested = (
            f" Interaction was tested with patches of {', '.join(map(str, self.sizes))} pixels."
        ) * any("interaction" in result.tables for result in results)
        return (
            f"Up to {self.levels[-1]} of {self.cells} cells of {self.cell} x {self.cell} pixels "
            f"were filled with {self.fill.replace('_', ' ')}, in {len(self.levels)} steps, in the "
            f"order of each ranking: {rankings}.{bagnet}{tested}"
        )

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        trials, cells = tables["trials"], tables["measures"]["cells"]
        ends = ["intact", *(f"{ranking}/{self.levels[-1]}" for ranking in self.rankings)]
        for example in result.notes["examples"]:
            masker = Masker(store.stimulus(example["picture"]), self.cell, self.fill)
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
        # LRP, DeepLIFT and a BagNet's pass each cost about two of a ResNet's gradients.
        each = sum(ranking.get(name, 2 * speed.gradient) for name in self.rankings)
        passes = len(self.rankings) * len(self.levels)
        passes += sum(len(spaced_cells(SIZE // size)) + 3 for size in self.sizes)
        return len(self.select(job.data)) * (each + passes * speed.forward)
