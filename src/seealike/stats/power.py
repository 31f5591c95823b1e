"""How many participants and trials a difference needs, by simulating the study."""

from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import special

from seealike.core.keys import rng_for
from seealike.core.settings import Settings, Several

SIZES = (*range(4, 20, 2), *range(20, 50, 5), *range(50, 101, 10))


class Power(Settings):
    """The assumptions of a plan. docs/compare.md explains each."""

    difference: float = Field(gt=0, lt=1)
    measure: Literal["accuracy", "error_consistency"] = "accuracy"
    baseline: float | None = Field(None, ge=0, lt=1)  # the lower of the two values
    participant_sd: float = Field(0.08, ge=0, le=0.3)
    correlation: float = Field(0.5, ge=0, le=1)
    accuracy: float = Field(0.75, gt=0, lt=1)  # of everyone, for error consistency
    participants: Several[Annotated[int, Field(ge=2, le=500)]] = SIZES
    trials: Several[Annotated[int, Field(ge=1, le=100_000)]] | None = None
    alpha: float = Field(0.05, gt=0, lt=0.5)
    target: float = Field(0.8, gt=0, lt=1)
    simulations: int = Field(4000, ge=100, le=20_000)

    @property
    def means(self) -> tuple[float, float]:
        default = (1 - self.difference) / 2 if self.measure == "accuracy" else 0.2
        low = default if self.baseline is None else self.baseline
        return low, low + self.difference

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.measure == "error_consistency" and sum(self.means) > 1:
            raise ValueError("the two error consistencies must add up to at most 1")
        if any(self.participant_sd**2 >= mean * (1 - mean) for mean in self.means):
            raise ValueError(
                "baseline and baseline + difference must leave room for participant_sd"
            )
        return self

    def _abilities(self, rng: np.random.Generator, people: int) -> np.ndarray:
        """Each simulated person's two true values: correlated betas with the exact means."""
        shared, *own = rng.standard_normal((3, self.simulations, people))
        scores = np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * np.array(own)
        grid, values = np.linspace(-5, 5, 401), []
        for mean, score in zip(self.means, scores, strict=True):
            size = mean * (1 - mean) / max(self.participant_sd, 1e-4) ** 2 - 1
            quantiles = special.betaincinv(mean * size, (1 - mean) * size, special.ndtr(grid))
            values.append(np.interp(score, grid, quantiles))
        return np.array(values)

    def _accuracy(self, rng: np.random.Generator, true: np.ndarray, trials: int) -> float:
        """Everyone does `trials` of both conditions; a paired t test on participants decides."""
        first, second = rng.binomial(trials, true)
        gain, people = second - first, true.shape[2]
        needed = special.stdtrit(people - 1, 1 - self.alpha / 2) * gain.std(1, ddof=1) / people**0.5
        return float((gain.mean(1) > needed).mean())

    def _consistency(self, rng: np.random.Generator, true: np.ndarray, trials: int) -> float:
        """People copy each of two independent models on a share of trials, which is their kappa."""
        p = self.accuracy
        right = np.array([[1, 1, 0, 0], [1, 0, 1, 0]])  # the models, on the four kinds of image
        kinds = rng.multinomial(trials, np.where(right, p, 1 - p).prod(0), self.simulations)
        true = true / np.maximum(true.sum(0), 1)
        chance = np.einsum("msh,mk->shk", true, right) + (1 - true.sum(0))[..., None] * p
        hits = rng.binomial(kinds[:, None], chance.clip(0, 1)) / trials
        human, model = hits.sum(2), (right @ kinds.T / trials)[..., None]
        differ = human + model - 2 * np.einsum("shk,mk->msh", hits, right)
        kappa = 1 - differ / np.maximum(human + model - 2 * human * model, 1e-12)
        gain = (kappa[1] - kappa[0]).mean(1)
        return float((gain > special.ndtri(1 - self.alpha / 2) * gain.std()).mean())

    def simulate(self) -> pd.DataFrame:
        """The share of simulated studies that find the difference, for each size of study."""
        accuracy = self.measure == "accuracy"
        counts = self.trials or (
            (10, 20, 50, 100, 200) if accuracy else (160, 320, 640, 1280, 5120)
        )
        study, rows = self._accuracy if accuracy else self._consistency, []
        for people in sorted(self.participants):
            rng = rng_for("power", people)
            true = self._abilities(rng, people)
            rows += [(people, trials, study(rng, true, trials)) for trials in sorted(counts)]
        return pd.DataFrame(rows, columns=["participants", "trials", "power"])
