"""A study: its protocol, its stimuli and its lists, all fixed before anyone is run."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from seealike.core.keys import rng_for
from seealike.core.labels import CATEGORIES
from seealike.core.tasks import AnyProtocol, Selection

Kind = Literal["human", "pilot", "simulated"]
Phase = Literal["headphones", "practice", "screening", "main", "catch"]
READING_S = 240  # a guess, for the expected duration only


class Option(BaseModel):
    """A row of prototypes."""

    concept: str
    pictures: list[str]


class Stimulus(BaseModel):
    key: str  # of its pixels or samples; or, where it has options, of the question
    target: str
    item: str = ""  # its source image
    condition: str = ""
    generator: str = ""
    stage: str = ""
    answers: dict[str, str] = {}  # what the models that are being studied said
    group: str = ""  # what is resampled in the place of its source image, if anything is
    probe: str = ""  # the picture to be matched with one of the options
    options: list[Option] = []

    @property
    def files(self) -> list[str]:
        """The keys of all that it shows."""
        return [self.probe or self.key, *(key for row in self.options for key in row.pictures)]


class Trial(NamedTuple):
    phase: Phase
    stimulus: Stimulus


class Study(BaseModel):
    protocol: AnyProtocol
    benchmark: str  # where the stimuli came from; empty for a folder of images
    demo: bool = False
    conditions: list[str]
    stimuli: list[Stimulus]
    lists: list[list[int]]  # the main trials of each, as indices of `stimuli`
    practice: list[Stimulus]
    screening: list[Stimulus]
    catch: list[Stimulus]
    headphones: list[Stimulus] = []
    vocabulary: list[str] = []  # of the word task

    def trials(self, list_number: int, token: str) -> list[Trial]:
        """A session's trials. The order is its own, and the same whenever it is resumed."""
        main = [Trial("main", self.stimuli[index]) for index in self.lists[list_number - 1]]
        main += [Trial("catch", stimulus) for stimulus in self.catch]
        return [
            *(Trial("headphones", stimulus) for stimulus in self.headphones),
            *(Trial("practice", stimulus) for stimulus in self.practice),
            *(Trial("screening", stimulus) for stimulus in self.screening),
            *(main[index] for index in rng_for("order", token).permutation(len(main))),
        ]

    @property
    def choices(self) -> list[str]:
        """The answers that a participant can give."""
        if isinstance(self.protocol, Selection):
            return [str(row + 1) for row in range(self.protocol.candidates)]
        return self.vocabulary or list(CATEGORIES)

    @property
    def minutes(self) -> float:
        """About how long a session takes, with reading and a minute for each break."""
        p = self.protocol
        total = (p.trial_ms + p.pause_ms) * len(self.trials(1, ""))
        return ((total + p.feedback_ms * len(self.practice)) / 1000 + READING_S) / 60 + p.blocks - 1
