"""The protocol of each task that people can be given. docs/study-protocol.md has each field."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, NonNegativeInt, Tag, model_validator

from seealike.core.labels import CATEGORIES
from seealike.core.settings import Settings, Several

Milliseconds = Annotated[float, Field(ge=0, le=60_000)]
Share = Annotated[float, Field(ge=0, le=1)]
RATINGS = ("confidence", "understanding", "satisfaction", "sufficiency", "completeness")
SCALE = 5  # points of a rating


class Protocol(Settings):
    """What all tasks share."""

    units: ClassVar[str] = "images"  # what intervals resample, besides participants

    task: str
    participants: int = Field(20, ge=1, le=10_000)
    trials: int = Field(400, ge=1, le=10_000)  # at most; each has its own source item
    conditions: Several[str] | None = None
    seed: int = 0

    background: Share = 0.5
    pause_ms: Milliseconds = 500
    feedback_ms: Milliseconds = 1500
    practice: NonNegativeInt = 16
    practice_data: str = ""
    screening: NonNegativeInt = 12
    catch: int = Field(16, ge=0, le=1000)
    blocks: int = Field(4, ge=1)

    min_screening: Share = 7 / 12
    min_catch: Share = 15 / 16
    max_same_response: Share = 0.5

    @property
    @abstractmethod
    def records(self) -> dict[str, str]:
        """What is stored of each answer, and what it means."""

    @property
    @abstractmethod
    def trial_ms(self) -> float:
        """A guess, for the expected duration only."""

    @property
    @abstractmethod
    def viewing(self) -> str:
        """What decides how hard a trial is. Studies are pooled only if it is the same."""


class Categorization(Protocol):
    """The 16-way task. The defaults are those of Feather et al. (2023)."""

    task: Literal["categories"] = "categories"
    start_key: bool = True
    blank_ms: Milliseconds = 500
    fixation_ms: Milliseconds = 300
    image_ms: float = Field(300, gt=0, le=60_000)
    blank_frame: bool = False
    mask_ms: Milliseconds = 300
    response_ms: Milliseconds = 0  # no limit

    fixation: Literal["cross", "square"] = "cross"
    mask_contrast: float = Field(1, gt=0)
    buttons: Literal["icons", "words"] = "icons"
    layout: Several[str] = CATEGORIES
    visual_angle: float = Field(5, gt=0, lt=90)
    scale: int = Field(1, ge=1, le=4)

    slow_practice: NonNegativeInt = 8

    max_missed: Share = 0.2
    max_late: Share = 0.05

    @model_validator(mode="after")
    def _has_every_button(self) -> Self:
        if sorted(self.layout) != sorted(CATEGORIES):
            raise ValueError("layout must list each of the 16 categories once, row by row")
        return self

    @property
    def records(self) -> dict[str, str]:
        return {
            "response": "The category that was clicked; na if none was in time.",
            "time": "Seconds from the grid's first frame to the click, to within a frame.",
            "image_ms": "How long the image was on the screen, from the times of the flips.",
            "mask_ms": "The same for the mask.",
            "image_frames": "The number of frames that the image was meant to last.",
            "late_frames": "Frames of the image or the mask that lasted over 1.5 refresh periods.",
            "late": "Whether the image's duration was off by over half a frame. Such trials are "
            "not scored.",
            "refresh_hz": "The refresh rate, measured at the start of the sitting.",
            "distance_cm": "The viewing distance that the participant was told to keep.",
        }

    @property
    def trial_ms(self) -> float:
        shown = self.blank_ms + self.fixation_ms + self.image_ms + self.mask_ms
        return shown + (self.response_ms or 2000) + 500 * self.start_key

    @property
    def viewing(self) -> str:
        mask = f"a {self.mask_ms:g} ms mask of contrast {self.mask_contrast:g}"
        limit = f"{self.response_ms:g} ms" if self.response_ms else "no limit"
        image = f"{self.image_ms:g} ms and {self.visual_angle:g} degrees"
        return f"{image}, with {mask} and {limit} to answer"


class Selection(Protocol):
    """The concept-selection task of Zhang et al. (2021). `trials` are those of each condition."""

    units = "classes"

    task: Literal["concepts"] = "concepts"
    trials: int = Field(5, ge=1, le=100)
    classes: int = Field(10, ge=1, le=1000)
    candidates: int = Field(5, ge=2, le=8)
    prototypes: int = Field(5, ge=1, le=10)
    describe: bool = True
    ratings: Several[str] | tuple[()] = RATINGS
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"

    background: Share = 0.9
    practice: NonNegativeInt = 1
    screening: NonNegativeInt = 0
    catch: int = Field(2, ge=0, le=1000)
    blocks: int = Field(1, ge=1)
    min_catch: Share = 1
    max_same_response: Share = 0.8

    @property
    def records(self) -> dict[str, str]:
        records = {
            "response": "The row that was picked, from 1 at the top.",
            "time": "Seconds from the rows' first frame to the click.",
            "tile_px": "The side of a prototype on the screen, in pixels.",
        }
        records |= {"description": "What was typed about the picked row."} if self.describe else {}
        return records | {f"rating_{r}": f"From 1 (disagree) to {SCALE}." for r in self.ratings}

    @property
    def trial_ms(self) -> float:
        return 20_000 + 12_000 * self.describe + 4000 * len(self.ratings)

    @property
    def viewing(self) -> str:
        return f"{self.candidates} candidates of {self.prototypes} prototypes"


class Listening(Protocol):
    """The word task. The defaults are those of Feather et al. (2023)."""

    units = "clips"

    task: Literal["words"] = "words"
    headphones: int = Field(6, ge=0, le=100)
    min_headphones: Share = 5 / 6

    background: Share = 0.9
    practice: NonNegativeInt = 10
    min_screening: Share = 5 / 12

    @property
    def records(self) -> dict[str, str]:
        return {
            "response": "The word that was chosen; in the headphone check, the tone.",
            "time": "Seconds from the end of the sound to the answer.",
            "gain_db": "How much the clip was amplified, to be as loud as the calibration noise.",
        }

    @property
    def trial_ms(self) -> float:
        return 7000

    @property
    def viewing(self) -> str:
        return "one playback, at a volume of their own choosing"


def task_of(protocol: Any) -> str:
    """Protocols that name no task are of the 16-way one."""
    return protocol.get("task", "categories") if isinstance(protocol, dict) else protocol.task


AnyProtocol = Annotated[
    Annotated[Categorization, Tag("categories")]
    | Annotated[Selection, Tag("concepts")]
    | Annotated[Listening, Tag("words")],
    Discriminator(task_of),
]
TASKS: dict[str, type[AnyProtocol]] = {
    "categories": Categorization,
    "concepts": Selection,
    "words": Listening,
}
