"""The named recipes for synthesis."""

from dataclasses import dataclass
from typing import Literal

Schedule = Literal["halving", "linear"]
BLOCKS = 8  # of the halving schedule


@dataclass(frozen=True)
class Protocol:
    steps: int
    first_step: float  # an L2 length in pixels of 0..1, over the whole stimulus
    momentum: float
    schedule: Schedule = "halving"

    def step_length(self, step: int) -> float:
        """It halves from block to block; or it holds for half the steps, then falls evenly to 0."""
        if self.schedule == "linear":
            return self.first_step * min(1, 2 * (1 - step / self.steps))
        return self.first_step / 2 ** (step * BLOCKS // self.steps)

    @property
    def key(self) -> list[object]:
        """What stored metamers are found by. The paper's schedule goes without saying."""
        named = [self.schedule] * (self.schedule != "halving")
        return [float(self.steps), float(self.first_step), float(self.momentum), *named]


PROTOCOLS = {
    "paper": Protocol(steps=24_000, first_step=1, momentum=0),  # Feather et al. (2023)
    "fast": Protocol(steps=2_400, first_step=1, momentum=0.5, schedule="linear"),
    "demo": Protocol(steps=240, first_step=3, momentum=0.9),
}
