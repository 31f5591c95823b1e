"""A run written down as JSON, so that another process or machine can carry it out."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, PositiveInt

from seealike.benchmarks import benchmark_class
from seealike.benchmarks.job import WHOLE, Shard
from seealike.core.errors import SeealikeError
from seealike.core.settings import Settings
from seealike.runner.suite import Suite
from seealike.stimuli.folders import load_images
from seealike.stimuli.sets import StimulusSet
from seealike.store.store import Store

if TYPE_CHECKING:
    from seealike.runner.run import Run


def load_labelled(data: str | Path) -> StimulusSet:
    if (images := load_images(data)).space == "unlabelled":
        raise SeealikeError(
            f"The images in {data} have no labels. Put them in one folder for each class, or "
            "list them in a labels.csv with the columns file and label."
        )
    return images


def _shard(given: Any) -> Shard:
    text = "/".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("write I/N, with I from 1 to N")
    return Shard(int(match[1]), int(match[2]))


class Order(Settings):
    """The suite names the data and the models. `settings` has each benchmark to run, in order."""

    suite: Suite
    settings: dict[str, dict[str, Any]]
    out: Path
    device: str | None = None
    batch: PositiveInt | None = None
    shard: Annotated[Shard, BeforeValidator(_shard)] = WHOLE

    def but(self, **fields: Any) -> "Order":
        return self.model_copy(update=fields)

    def images(self) -> StimulusSet:
        return load_labelled(self.suite.data)

    def run(self, images: StimulusSet) -> "Run":
        from seealike.runner.run import Run

        benchmarks = [benchmark_class(n).parse(values, n) for n, values in self.settings.items()]
        store = Store(self.out, create=True)
        return Run(self.suite, benchmarks, images, store, self.device, self.batch, self.shard)
