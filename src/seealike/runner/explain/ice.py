"""Concept explanations as tables: global for each class, and local for each image and class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from seealike.benchmarks.concepts import MOST_CONCEPTS, Kind
from seealike.benchmarks.job import Job
from seealike.core.settings import Settings
from seealike.methods.concepts import Learner
from seealike.methods.explainer import Explainer, Local
from seealike.methods.highlight import highlighted
from seealike.models.split import Split
from seealike.runner.explain.request import Shown
from seealike.stimuli.holdout import Division
from seealike.stimuli.sets import interleave


class Fit(Settings):
    stage: str = ""
    reducer: Kind | None = None
    concepts: int = Field(10, ge=1, le=MOST_CONCEPTS)
    prototypes: int = Field(5, ge=1, le=10)

    def explainer(self, job: Job, divisions: Sequence[Division]) -> Explainer:
        fit, held = (
            interleave([i for part in parts for i in part])
            for parts in zip(*divisions, strict=True)
        )
        learner = Learner(Split.at(job.engine, self.stage), fit, job.readout, job.seed)
        return Explainer.fit(learner, held, self.reducer or "", self.concepts, self.prototypes)


class Account(NamedTuple):
    shown: Shown
    label: str
    local: Local
    pictures: list[np.ndarray]  # the image with each concept highlighted


def accounts(explainer: Explainer, images: Sequence[Shown]) -> Iterator[Account]:
    for shown in images:
        maps, by_class = explainer.explain(shown.pixels)
        pictures = [highlighted([shown.pixels], m[None], explainer.about.reducer)[0] for m in maps]
        yield from (Account(shown, label, local, pictures) for label, local in by_class.items())


def weights_table(explainer: Explainer) -> pd.DataFrame:
    """Each class's concepts, numbered from 1, by descending weight."""
    return pd.DataFrame(
        {"class": label, "concept": concept + 1, "weight": weights[concept]}
        for label, weights in zip(explainer.about.outputs, explainer.weights.T, strict=True)
        for concept in np.argsort(-weights, kind="stable")
    )


def contributions_table(found: Sequence[Account]) -> pd.DataFrame:
    """The rows of an image and class, the remainder's among them, add up to its logit."""
    rows = []
    for shown, label, local, _ in found:
        parts = zip(local.scores.tolist(), local.contributions.tolist(), strict=True)
        named = {str(concept): part for concept, part in enumerate(parts, 1)}
        for concept, part in (named | {"remainder": (np.nan, local.remainder)}).items():
            rows.append((shown.name, label, concept, *part, local.logit))
    return pd.DataFrame(
        rows, columns=["image", "class", "concept", "score", "contribution", "logit"]
    )
