"""What is stored about a result, and the scores that are computed from it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from seealike.core.labels import Space
from seealike.core.media import Modality

Evidence = Literal["human", "published", "proxy", "model", "simulated"]
Status = Literal[
    "ok",
    "failed",  # the model could not be loaded or run
    "unsupported",  # the benchmark does not apply to this model or data set
    "near_chance",  # the model cannot classify the intact images
    "undefined",  # the statistic has no value on these rows
    "incomplete",  # the observer models have yet to answer
    "awaiting_people",  # there are no human trials to compare with
    "other_settings",  # scored only on other stimuli or settings than the column's
]

DEMO = "This is a demonstration (shortened settings or the sample), not a research result."

# People and models answer into the same table. `time` is a response time in seconds.
TRIAL_COLUMNS = (
    *("observer", "observer_kind", "stimulus", "item", "condition", "generator", "stage"),
    *("target", "response", "status", "time"),
)


def trial_status(responses: Any) -> Any:
    """For a column of responses, in which `na` is no answer."""
    return responses.eq("na").map({True: "timeout", False: "answered"})


class Subject(BaseModel):
    """Who was scored: a model or a baseline."""

    name: str
    kind: Literal["model", "baseline", "human"] = "model"
    key: str = ""  # of the weights, the computation and the preprocessing; empty if not loaded
    weights: str = ""  # of the weights alone
    marks: list[str] = []  # of the largest tensors: models that share one are kin
    about: dict[str, Any] = {}


class DataRecord(BaseModel):
    """The source items of a result."""

    name: str
    space: Space
    items: list[str]
    modality: Modality = "vision"
    vocabulary: list[str] = []  # of recordings


class Result(BaseModel):
    """The manifest of one subject on one benchmark."""

    subject: Subject
    benchmark: str
    version: int
    settings: dict[str, Any]
    seed: int
    data: DataRecord
    protocol: str  # the key of everything that must be equal for results to share a ranking
    demo: bool = False
    status: Status = "ok"
    reason: str = ""
    choices: int = 0  # answers open to the subject
    notes: dict[str, Any] = {}
    tables: dict[str, str] = {}  # name to content key
    started: str  # when the run began, in UTC
    provenance: dict[str, str] = {}

    @property
    def modality(self) -> Modality:
        """That of its data; or of its model, if the benchmark brought its own stimuli."""
        own = self.status == "ok" and not self.data.items
        return self.subject.about.get("modality", "vision") if own else self.data.modality


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, or the reason why there is none."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    n: int = 0
    draws: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False, compare=False)
    status: Status = "ok"
    reason: str = ""


@dataclass(frozen=True)
class Score:
    """One metric of one result. A summary over conditions has an empty `condition`."""

    metric: str
    estimate: Estimate
    condition: str = ""
    evidence: Evidence = "model"
    chance: float = np.nan
    ceiling: float = np.nan
    panel: str = ""  # which panel of the benchmark's figure shows it, and where
    x: float = np.nan
