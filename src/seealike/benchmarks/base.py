"""What every benchmark is: frozen settings, a measurement, and a pure scoring function."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from seealike.benchmarks.job import Job
from seealike.core.media import Modality
from seealike.core.records import Estimate, Evidence, Result, Score, Subject
from seealike.core.settings import Settings
from seealike.core.study import Stimulus
from seealike.stats.bootstrap import Bootstrap, proportion
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.store import Store, Tables


@dataclass(frozen=True)
class Headline:
    """The metric that ranks models, and how a page presents it."""

    metric: str
    title: str
    higher_is_better: bool
    meaning: str
    evidence: Evidence = "model"

    @property
    def grounds(self) -> str:
        """What a sentence about this metric must add, unless people answered."""
        clauses = {"human": "", "proxy": ", as judged by other models rather than people"}
        return clauses.get(self.evidence, ", a measure in which no people judged the stimuli")


@dataclass(frozen=True)
class Plot:
    """The metric whose scores, placed by their `panel` and `x`, make the benchmark's curves."""

    metric: str
    x_label: str
    y_label: str


@dataclass
class Measured:
    tables: Tables
    notes: dict[str, Any] = field(default_factory=dict)
    kind: Literal["baseline", "human"] = "baseline"  # these two are for `Benchmark.baselines`
    choices: int = 0


@dataclass(frozen=True)
class Scoring:
    """All that a score may depend on."""

    result: Result
    tables: Tables
    bootstrap: Bootstrap
    ranked: Sequence[Subject]  # the models that share this ranking

    def proportions(self, table: pd.DataFrame) -> dict[str, Estimate]:
        """The mean of each column of a table with a row per item."""
        draws, counts = self.bootstrap.means(table).T.copy(), table.count()
        return {name: proportion(draws[i], int(counts[name])) for i, name in enumerate(table)}


class Picture(NamedTuple):
    caption: str
    pixels: np.ndarray
    ok: bool = True
    sound: np.ndarray | None = None  # that it is a picture of


class Offer(NamedTuple):
    """A stimulus that people could be shown."""

    stimulus: Stimulus
    pixels: Callable[[], np.ndarray]
    by_default: bool = True


def offer(trial: Any, pixels: Callable[[], np.ndarray], by_default: bool = True) -> Offer:
    """From a model's own trial. A stimulus made from one model has its name in the condition."""
    stimulus = Stimulus(
        key=trial.stimulus,
        target=trial.target,
        item=trial.item,
        condition=f"{trial.generator}/{trial.condition}" if trial.generator else trial.condition,
        generator=trial.generator,
        stage=trial.stage,
        answers={trial.observer: trial.response},
    )
    return Offer(stimulus, pixels, by_default)


class Speed(NamedTuple):
    """Seconds per image."""

    forward: float
    gradient: float


class Benchmark(Settings):
    """Subclass this, with the settings as fields. docs/extending.md has a whole example."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it with any change that alters the rows
    headline: ClassVar[Headline]
    plot: ClassVar[Plot | None] = None
    human_headline: ClassVar[Headline | None] = None  # if people can be shown its stimuli
    tasks: ClassVar[tuple[str, ...]] = ("categories",)  # what people can do with them
    modalities: ClassVar[tuple[Modality, ...]] = ("vision",)
    human_plot: ClassVar[Plot | None] = None
    cites: ClassVar[tuple[str, ...]] = ()  # keys of the report's references.bib
    needs_clean_accuracy: ClassVar[bool] = True  # a model near chance is not scored

    images: PositiveInt | None = None  # how many source images; all by default

    @property
    def shortened(self) -> bool:
        """Whether these settings are too short for a research result, whatever the suite."""
        return False

    def select(self, data: StimulusSet) -> Sequence[Item]:
        """The source items. Raise `Unsupported` if the data set lacks what is needed."""
        return data.items[: self.images]

    def inputs(self, data: StimulusSet) -> object:
        """All that the results take from the data set. Only equal inputs share a ranking."""
        return [item.id for item in self.select(data)]

    @abstractmethod
    def measure(self, job: Job) -> Measured:
        """One model's rows. Raise `Unsupported` if the benchmark cannot apply to it."""

    def baselines(self, data: StimulusSet) -> dict[str, Measured]:
        """The rows of reference points that need no model, by name."""
        return {}

    def observe(self, results: list[Result], store: Store, start: Callable[[str], Job]) -> None:
        """Once all models are measured, let observers answer. `start(name)` loads one."""

    @abstractmethod
    def score(self, scoring: Scoring) -> Iterator[Score]:
        """The headline, with an empty condition, and any other scores."""

    def offers(self, result: Result, tables: Tables, store: Store) -> Iterator[Offer]:
        """The stimuli of one model's result, for a study."""
        return iter(())

    def score_people(self, scoring: Scoring, humans: pd.DataFrame) -> Iterator[Score]:
        """The human headline and other scores; none if nobody saw this model's stimuli."""
        return iter(())

    def describe(self, results: Sequence[Result]) -> str:
        """The settings as a sentence, for a page or a methods section."""
        return ", ".join(f"{name}: {value}" for name, value in self.model_dump().items())

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        """Rows of pictures that show what one model was given or gave."""
        return iter(())

    def exports(self, result: Result, store: Store) -> dict[str, pd.DataFrame]:
        """Tables for other tools, by their paths beside the leaderboard."""
        return {}

    def seconds(self, job: Job, speed: Speed) -> float:
        """About how long `measure` will take."""
        return len(self.select(job.data)) * speed.forward


def correct(trials: pd.DataFrame) -> pd.Series:
    return trials["response"] == trials["target"]
