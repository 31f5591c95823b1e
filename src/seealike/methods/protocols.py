"""The named recipes for synthesis."""

from dataclasses import dataclass

BLOCKS = 8  # the step length halves from each to the next


@dataclass(frozen=True)
class Protocol:
    steps: int
    first_step: float  # an L2 length in pixels of 0..1, over the whole stimulus
    momentum: float

    def step_length(self, step: int) -> float:
        return self.first_step / 2 ** (step * BLOCKS // self.steps)


PROTOCOLS = {
    "paper": Protocol(steps=24_000, first_step=1, momentum=0),  # Feather et al. (2023)
    "fast": Protocol(steps=2_400, first_step=1, momentum=0.9),
    "demo": Protocol(steps=240, first_step=3, momentum=0.9),
}
