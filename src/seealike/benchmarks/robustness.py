"""Robust accuracy: how many answers no small, worst-case change to the image can spoil."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt, field_validator

from seealike.benchmarks.base import Benchmark, Headline, Measured, Plot, Scoring, Speed
from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.media import SIZE
from seealike.core.records import Result, Score
from seealike.core.settings import Several
from seealike.methods.budgets import NAMES, Budget, spell
from seealike.stimuli.sets import Item

GUIDED = 0.8  # the share of images on which the gradient must be sound


class Robustness(Benchmark):
    name = "robustness"
    headline = Headline(
        "robust_accuracy",
        "Robust accuracy",
        higher_is_better=True,
        meaning="The share of images that stay correctly classified under a gradient attack, "
        "averaged over its budgets. It is an upper bound, since a stronger attack may exist.",
    )
    plot = Plot("robust_accuracy", "size of the perturbation", "robust accuracy")
    cites = ("madry2018",)

    images: PositiveInt | None = 400
    norms: Several[Literal["l2", "linf"]] = ("l2", "linf")
    l2: Several[Budget] = (0.25, 1.0, 3.0)
    linf: Several[Budget] = (0.5 / 255, 2 / 255, 4 / 255)
    steps: PositiveInt = 40
    restarts: PositiveInt = 2

    @field_validator("norms", "l2", "linf")
    @classmethod
    def _in_order(cls, values: tuple) -> tuple:
        return tuple(sorted(values))

    @field_validator("linf")
    @classmethod
    def _within_the_pixel_range(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if max(values) >= 0.5:
            raise ValueError("pixels run from 0 to 1; for grey levels, write it like 4/255")
        return values

    @property
    def budgets(self) -> dict[str, tuple[str, float]]:
        """Each condition's norm and radius."""
        return {f"{n}/{spell(n, r)}": (n, r) for n in self.norms for r in getattr(self, n)}

    def measure(self, job: Job) -> Measured:
        import torch

        from seealike.methods.attacks import Ball
        from seealike.methods.robustness import Attacker
        from seealike.models.hardware import exact

        engine, place = job.engine, {answer: i for i, answer in enumerate(job.readout.answers)}
        if len(place) < 2:
            raise Unsupported("The model has only one answer for these labels.")

        def attack(items: list[Item]) -> pd.DataFrame:
            def noise(image: int, restart: int) -> np.ndarray:
                return job.rng(items[image], self.name, restart).random((3, SIZE, SIZE), np.float32)

            attacker = Attacker(engine, job.readout, self.steps, self.restarts)
            pixels = engine.tensor(item.pixels() for item in items)
            targets = torch.tensor([place[item.label] for item in items], device=engine.device)
            ids = [item.id for item in items]
            with exact(engine.device), torch.no_grad():
                columns = [attacker.guided(pixels, targets), attacker.margin(pixels, targets) < 0]
                for norm in self.norms:
                    balls = [Ball(norm, radius, (0, 1)) for radius in getattr(self, norm)]
                    columns += attacker.withstands(pixels, targets, balls, noise).unbind(1)
            job.advance(len(items))
            found = torch.stack(columns, 1).cpu().numpy()
            rows = pd.DataFrame(found, columns=["guided", "intact", *self.budgets])
            return rows.assign(unit=ids, item=ids)

        def compute(items: list[Item]) -> pd.DataFrame:
            parts = engine.room.in_parts(lambda part: attack(items[part]), len(items))
            return pd.concat(parts, ignore_index=True)

        task = job.task(
            self.name, self.version, job.data.space, self.budgets, self.steps, self.restarts
        )
        rows = job.rows(
            "robustness", task, self.select(job.data), compute, chunk=max(16, engine.batch)
        )
        if (guided := rows["guided"].mean()) < GUIDED:
            raise Unsupported(
                f"The gradient is zero or misleading on {1 - guided:.0%} of the images, so a "
                "failed attack would say nothing of the model's robustness."
            )
        return Measured({"measures": rows.drop(columns="unit")})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        rows = scoring.tables["measures"].set_index("item").astype(float)
        found = scoring.proportions(rows.assign(mean=rows[[*self.budgets]].mean(axis=1)))
        yield Score("robust_accuracy", found["mean"])
        yield Score("accuracy", found["intact"], chance=1 / scoring.result.choices)
        for condition, (norm, radius) in self.budgets.items():
            panel, x = (
                (NAMES[norm], radius)
                if norm == "l2"
                else (f"{NAMES[norm]}, in 255ths", 255 * radius)
            )
            yield Score("robust_accuracy", found[condition], condition, panel=panel, x=round(x, 6))

    def describe(self, results: Sequence[Result]) -> str:
        sizes = " and ".join(
            f"{NAMES[norm]} ({', '.join(spell(norm, radius) for radius in getattr(self, norm))})"
            for norm in self.norms
        )
        starts = f" and from {self.restarts - 1} random start" + "s" * (self.restarts > 2)
        return (
            f"Each image was attacked by {self.steps} steps of projected gradient ascent on the "
            f"margin, from the image itself{starts * (self.restarts > 1)}, within {sizes} on "
            "pixels in 0 to 1. Perturbed pixels were not rounded to 8 bits."
        )

    def seconds(self, job: Job, speed: Speed) -> float:
        """At most: an image leaves the attack once it is misclassified."""
        passes = len(self.budgets) * self.steps * self.restarts
        return len(self.select(job.data)) * passes * speed.gradient
