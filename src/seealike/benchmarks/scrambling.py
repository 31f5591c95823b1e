"""Scrambling robustness: how much accuracy survives when the arrangement of parts is lost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import repeat
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, model_serializer, model_validator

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
from seealike.benchmarks.clean import TOP5_FROM, answers_with_ranks
from seealike.benchmarks.job import Job
from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, rng_for
from seealike.core.labels import display
from seealike.core.media import SIZE
from seealike.core.records import Estimate, Result, Score
from seealike.core.settings import Several
from seealike.methods.protocols import Protocol
from seealike.methods.scrambling import draw_seams, scramble_phase, shuffle_tiles
from seealike.stats.bootstrap import by_item, percentile, undefined
from seealike.stats.chance import near_chance
from seealike.stimuli.sets import Item
from seealike.store.store import Store, Tables

PANELS = {
    "tiles": "shuffled tiles (per side)",
    "seams": "seam control (tiles per side)",
    "phase": "phase noise (degrees)",
}
TEXTURE = {"texture", "texture_model", "texture_steps"}
TEXTURE_STEPS_FROM = 300  # fewer leave visible noise


class Scrambling(Benchmark):
    name = "scrambling"
    headline = Headline(
        "robustness",
        "Scrambling robustness",
        higher_is_better=False,
        meaning="Accuracy above chance on shuffled tiles, relative to a control with the same "
        "seams and the arrangement kept. A bag of features scores 1. That lower is more human-like "
        "is the literature's reading, not a measurement.",
    )
    plot = Plot("accuracy", "level", "accuracy")
    human_headline, human_plot = people.headline("Scrambling"), people.PLOT
    cites = ("geirhos2018",)

    grids: Several[PositiveInt] = (2, 4, 7, 8, 14)
    seam_width: int = Field(1, ge=0)
    phases: Several[Annotated[int, Field(ge=0, le=180)]] = (30, 60, 90, 120, 150, 180)
    texture: bool = False
    texture_model: str = "vgg16.tv_in1k"
    texture_steps: int = Field(2000, ge=8)

    @model_serializer(mode="wrap")
    def _without_idle_settings(self, dump: Any) -> dict[str, Any]:
        """Settings that have no effect must not split a ranking."""
        return {key: v for key, v in dump(self).items() if self.texture or key not in TEXTURE}

    @model_validator(mode="after")
    def _tiles_are_whole(self) -> Self:
        if any(SIZE % grid or grid > 56 for grid in self.grids):
            raise ValueError("grids must cut 224 pixels evenly: 1, 2, 4, 7, 8, 14, 16, 28, 32, 56")
        if 2 * self.seam_width >= SIZE // max(self.grids):
            raise ValueError("seam_width leaves nothing of the smallest tiles")
        return self

    @property
    def shortened(self) -> bool:
        return self.texture and self.texture_steps < TEXTURE_STEPS_FROM

    def stimuli(self, pixels: np.ndarray, seed: int, content: str) -> dict[str, np.ndarray]:
        """One picture under each condition. No observer has a say in it."""
        shown = {"intact": pixels}
        for grid in sorted(self.grids):
            control = draw_seams(pixels, grid, self.seam_width)
            rng = rng_for(seed, content, "tiles", grid)
            shown |= {f"tiles/{grid}": shuffle_tiles(control, grid, rng), f"seams/{grid}": control}
        for degrees in sorted(self.phases):
            rng = rng_for(seed, content, "phase", degrees)
            shown[f"phase/{degrees}"] = scramble_phase(pixels, degrees, rng)
        return shown

    def _textures(self, job: Job, items: Sequence[Item]) -> pd.DataFrame:
        """The model's answers to the textures, which are made once for all models."""
        from seealike.benchmarks.metamer_stimuli import StageMetamers
        from seealike.methods.texture import texture_model
        from seealike.models.engine import Engine
        from seealike.models.hooks import LOGITS
        from seealike.models.loading import load_model

        grams = texture_model(load_model(self.texture_model))
        maker = replace(job, engine=Engine(grams, str(job.engine.device)))
        protocol = Protocol(self.texture_steps, first_step=16, momentum=0.9)
        stage = StageMetamers(maker, "its Gram matrices", LOGITS, self.version)
        keys = dict(zip(items, stage.make(items, protocol, half=True)["stimulus"], strict=True))
        if not all(keys.values()):
            raise SeealikeError(f"Texture synthesis with {self.texture_model} ended in NaN.")

        def compute(batch: list[Item]) -> pd.DataFrame:
            sources = [item.pixels() for item in batch]
            textures = [job.store.stimulus(keys[item]) for item in batch]
            rows, intact = (
                answers_with_ranks(job, [*zip(batch, repeat("texture"), images)])[0]
                for images in (textures, sources)
            )
            return rows.assign(unit=[*map(unit, batch)], intact_rank=intact["rank"])

        def unit(item: Item) -> str:
            return digest(item.id, keys[item])

        task = job.task("texture", self.version, job.data.space)
        return job.rows("textures", task, items, compute, chunk=32, key=unit)

    def measure(self, job: Job) -> Measured:
        made: dict[str, dict[str, np.ndarray]] = {}

        def make(item: Item) -> None:
            made[item.id] = self.stimuli(item.pixels(), job.seed, item.content)

        def compute(items: list[Item]) -> pd.DataFrame:
            shown = [(item, *each) for item in items for each in made.pop(item.id).items()]
            return job.answer(shown)[0]

        items = self.select(job.data)
        recipe = self.model_dump(exclude={"images", *TEXTURE})
        task = job.task(self.name, self.version, job.data.space, recipe)
        answers = job.rows("scrambling", task, items, compute, chunk=16, fetch=make)
        job.keep_for_studies(items)
        sources = pd.DataFrame(
            [(item.id, item.content) for item in items], columns=["item", "content"]
        )
        if self.texture:
            textures = self._textures(job, items)
            answers = pd.concat([answers, textures[answers.columns]], ignore_index=True)
            sources = sources.assign(**textures[["rank", "intact_rank"]])
        tables = {"trials": job.trials(answers), "measures": sources}
        return Measured(tables, {"examples": job.examples(items)})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        trials, choices = scoring.tables["trials"], scoring.result.choices
        accuracy = scoring.proportions(by_item(trials, correct(trials)))

        def robustness(grids: Sequence[int]) -> Estimate:
            # A ratio of sums: a model that collapses on fine grids, control and all, is then
            # judged on the coarse ones, where it can only look more robust.
            control = trials[trials["condition"].isin([f"seams/{grid}" for grid in grids])]
            if near_chance(control, choices):
                return undefined("The model is near chance even with the arrangement kept.")
            shuffled, kept = (
                np.mean([accuracy[f"{kind}/{grid}"].draws for grid in grids], axis=0) - 1 / choices
                for kind in ("tiles", "seams")
            )
            ratio = shuffled / np.where(kept > 0, kept, np.nan)
            return percentile(ratio, accuracy["intact"].n, (0, 1))

        if grids := [grid for grid in sorted(self.grids) if grid > 1]:
            yield Score("robustness", robustness(grids))
        else:
            yield Score("robustness", undefined("One tile cannot be shuffled."))
        for grid in sorted(self.grids):
            yield Score("robustness", robustness([grid]), f"tiles/{grid}")
        yield Score("accuracy", accuracy["intact"], "intact", chance=1 / choices)
        for kind, panel in PANELS.items():
            for level in sorted(self.phases if kind == "phase" else self.grids):
                name = f"{kind}/{level}"
                yield Score(
                    "accuracy", accuracy[name], name, chance=1 / choices, panel=panel, x=level
                )

        if self.texture:
            yield Score("accuracy", accuracy["texture"], "texture", chance=1 / choices)
            yield from self._texture_scores(scoring, accuracy)

    def _texture_scores(self, scoring: Scoring, top1: dict[str, Estimate]) -> Iterator[Score]:
        """The loss against the same images intact and, as in the paper, top-5 accuracy."""
        metrics = {"accuracy": top1}
        if (choices := scoring.result.choices) >= TOP5_FROM:
            ranks = scoring.tables["measures"].groupby("item")[["intact_rank", "rank"]].first()
            top5 = scoring.proportions(ranks.set_axis(["intact", "texture"], axis=1) <= 5)
            for condition, estimate in top5.items():
                yield Score("top5_accuracy", estimate, condition, chance=5 / choices)
            metrics["top5_accuracy"] = top5
        for metric, found in metrics.items():
            drop = found["intact"].draws - found["texture"].draws
            yield Score(f"{metric}_drop", percentile(drop, found["intact"].n, (-1, 1)), "texture")

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        trials, contents = tables["trials"], tables["measures"].set_index("item")["content"]
        sources = trials[trials["condition"] == "intact"].set_index("item")["stimulus"]

        @lru_cache(maxsize=1)
        def shown(item: str) -> dict[str, np.ndarray]:
            return self.stimuli(store.stimulus(sources[item]), result.seed, contents[item])

        def pixels(trial: Any) -> np.ndarray:
            if trial.condition == "texture":
                return store.stimulus(trial.stimulus)
            return shown(trial.item)[trial.condition]

        return (offer(trial, partial(pixels, trial)) for trial in trials.itertuples())

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        return people.versus_people(scoring, humans)

    def describe(self, results: Sequence[Result]) -> str:
        tiles = ", ".join(f"{grid} ({SIZE // grid} px)" for grid in sorted(self.grids))
        texture = (
            f" Textures matched the Gram matrices of {self.texture_model} (Gatys et al. 2015), in "
            f"{self.texture_steps} steps from noise."
        )
        return (
            f"Images were cut into {tiles} tiles a side, each with a grey frame of "
            f"{self.seam_width} px, and shown in place (the control) or shuffled. Phase noise "
            f"reached {', '.join(map(str, sorted(self.phases)))} degrees."
        ) + texture * self.texture

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        grids, phases = sorted(self.grids), sorted(self.phases)
        grid, phase = grids[(len(grids) - 1) // 2], phases[(len(phases) - 1) // 2]
        few = self.model_copy(update={"grids": (grids[0], grid), "phases": (phase,)})
        trials = tables["trials"].set_index(["item", "condition"])
        for example in result.notes["examples"]:
            shown = dict(_example(few, store, example["picture"], result.seed, example["content"]))
            if self.texture:
                key = trials.loc[example["item"]].loc[["texture"], "stimulus"].iloc[0]
                shown["texture"] = store.stimulus(key)
            answers = trials.loc[example["item"]].loc[list(shown)]
            yield [
                Picture(f"{name}: {display(response)}", shown[name], response == target)
                for name, response, target in answers[["response", "target"]].itertuples()
            ]

    def seconds(self, job: Job, speed: Speed) -> float:
        each = 1 + 2 * len(self.grids) + len(self.phases)
        # A step of synthesis counts as one gradient of this model, which a VGG may exceed.
        synthesis = self.texture * self.texture_steps * speed.gradient
        return len(self.select(job.data)) * (each * speed.forward + synthesis)


@lru_cache(maxsize=2)
def _example(
    settings: Scrambling, store: Store, picture: str, seed: int, content: str
) -> dict[str, np.ndarray]:
    """A gallery's pictures, which are the same for every model."""
    return settings.stimuli(store.stimulus(picture), seed, content)
