"""A study: its protocol, its stimuli and its lists, all fixed before anyone is run."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from seealike.core.keys import rng_for
from seealike.core.labels import CATEGORIES
from seealike.core.settings import Settings, Several

Kind = Literal["human", "pilot", "simulated"]
Phase = Literal["practice", "screening", "main", "catch"]
Milliseconds = Annotated[float, Field(ge=0, le=60_000)]
Share = Annotated[float, Field(ge=0, le=1)]
THINKING_MS, READING_S = 2000, 240  # guesses, for the expected duration only


class Protocol(Settings):
    """The defaults are the task of Feather et al. (2023). docs/study-protocol.md has each field."""

    participants: int = Field(20, ge=1, le=10_000)
    trials: int = Field(400, ge=1, le=10_000)  # at most; each has its own source image
    conditions: Several[str] | None = None
    seed: int = 0

    start_key: bool = True
    blank_ms: Milliseconds = 500
    fixation_ms: Milliseconds = 300
    image_ms: float = Field(300, gt=0, le=60_000)
    blank_frame: bool = False
    mask_ms: Milliseconds = 300
    response_ms: Milliseconds = 0  # no limit
    pause_ms: Milliseconds = 500

    fixation: Literal["cross", "square"] = "cross"
    background: Share = 0.5
    mask_contrast: float = Field(1, gt=0)
    buttons: Literal["icons", "words"] = "icons"
    layout: Several[str] = CATEGORIES
    visual_angle: float = Field(5, gt=0, lt=90)
    scale: int = Field(1, ge=1, le=4)

    practice: NonNegativeInt = 16
    slow_practice: NonNegativeInt = 8
    feedback_ms: Milliseconds = 1500
    practice_data: str = ""
    screening: NonNegativeInt = 12
    catch: int = Field(16, ge=0, le=1000)
    blocks: int = Field(4, ge=1)

    min_screening: Share = 7 / 12
    min_catch: Share = 15 / 16
    max_same_response: Share = 0.5
    max_missed: Share = 0.2
    max_late: Share = 0.05

    @model_validator(mode="after")
    def _has_every_button(self) -> Self:
        if sorted(self.layout) != sorted(CATEGORIES):
            raise ValueError("layout must list each of the 16 categories once, row by row")
        return self

    @property
    def viewing(self) -> str:
        """What decides how hard a stimulus is to see and to answer."""
        mask = f"a {self.mask_ms:g} ms mask of contrast {self.mask_contrast:g}"
        limit = f"{self.response_ms:g} ms" if self.response_ms else "no limit"
        image = f"{self.image_ms:g} ms and {self.visual_angle:g} degrees"
        return f"{image}, with {mask} and {limit} to answer"


class Stimulus(BaseModel):
    key: str  # of its pixels
    target: str
    item: str = ""  # its source image
    condition: str = ""
    generator: str = ""
    stage: str = ""
    answers: dict[str, str] = {}  # what the models that are being studied said


class Trial(NamedTuple):
    phase: Phase
    stimulus: Stimulus


class Study(BaseModel):
    protocol: Protocol
    benchmark: str  # where the stimuli came from; empty for a folder of images
    demo: bool = False
    conditions: list[str]
    stimuli: list[Stimulus]
    lists: list[list[int]]  # the main trials of each, as indices of `stimuli`
    practice: list[Stimulus]
    screening: list[Stimulus]
    catch: list[Stimulus]

    def trials(self, list_number: int, token: str) -> list[Trial]:
        """A session's trials. The order is its own, and the same whenever it is resumed."""
        main = [Trial("main", self.stimuli[index]) for index in self.lists[list_number - 1]]
        main += [Trial("catch", stimulus) for stimulus in self.catch]
        return [
            *(Trial("practice", stimulus) for stimulus in self.practice),
            *(Trial("screening", stimulus) for stimulus in self.screening),
            *(main[index] for index in rng_for("order", token).permutation(len(main))),
        ]

    @property
    def minutes(self) -> float:
        """About how long a session takes, with reading and a minute for each break."""
        p = self.protocol
        each = p.blank_ms + p.fixation_ms + p.image_ms + p.mask_ms + p.pause_ms
        each += (p.response_ms or THINKING_MS) + 500 * p.start_key
        total = each * len(self.trials(1, "")) + p.feedback_ms * len(self.practice)
        return (total / 1000 + READING_S) / 60 + p.blocks - 1
