"""What a method of explanation is asked, and what it gives back.

A method is a module of this package with `panels(request) -> Iterator[Panel]`, named in `METHODS`.
It yields nothing for a model that is not of its kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seealike.benchmarks.base import Picture
from seealike.benchmarks.job import Job


class Shown(NamedTuple):
    """An image to explain."""

    name: str
    pixels: np.ndarray
    logits: np.ndarray
    answer: str  # the model's own
    outputs: dict[str, int]  # each class to explain, and the output that stands for it


@dataclass(frozen=True)
class Request:
    job: Job  # its data set has no items if the user gave none
    classes: Sequence[str]  # labels of `job.readout`; none if only images were named
    shown: Sequence[Shown]


class Panel(NamedTuple):
    title: str
    text: str
    rows: list[list[Picture]]
