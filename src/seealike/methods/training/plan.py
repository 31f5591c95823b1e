"""The settings of an optimisation."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from seealike.core.settings import Settings, Several


class Plan(Settings):
    """docs/training.md describes each field."""

    epochs: PositiveInt = 10
    batch: int = Field(32, ge=2)  # over all processes
    accumulate: PositiveInt = 1
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    momentum: float = Field(0.9, ge=0, lt=1)
    nesterov: bool = False
    weight_decay: NonNegativeFloat = 1e-4
    schedule: Literal["steps", "cosine"] = "steps"
    decay_at: Several[float] = (0.3, 0.6, 0.9)  # shares of the training
    warmup: float = Field(0, ge=0, lt=1)  # also a share
    precision: Literal["mixed", "float32"] = "mixed"
    seed: int = 0
    workers: NonNegativeInt | None = None
    checkpoint_seconds: NonNegativeFloat = 120

    def rate(self, step: int, steps: int) -> float:
        """The learning rate of a step, counted from 0."""
        if self.schedule == "cosine":
            factor = (1 + math.cos(math.pi * step / steps)) / 2
        else:
            factor = 0.1 ** sum(step >= round(share * steps) > 0 for share in self.decay_at)
        return self.learning_rate * factor * min(1, (step + 1) / max(self.warmup * steps, 1))
