"""What a run asks of a cluster: the `[cluster]` table of a suite."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from seealike.core.settings import Settings

OneLine = Annotated[str, Field(pattern=r"^[^\r\n]*$")]  # it becomes a line of a batch script
Option = Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")]


def _minutes(time: Any) -> Any:
    """A time limit in any of Slurm's six notations, rounded up to minutes as Slurm does."""
    if isinstance(time, int):
        return time
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time).strip())):
        raise ValueError("write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS")
    days, clock = match[1], [*map(int, match[2].split(":"))]
    units = (3600, 60, 1) if days or len(clock) == 3 else (60, 1)
    seconds = sum(count * unit for count, unit in zip(clock, units, strict=False))
    return 24 * 60 * int(days or 0) + math.ceil(seconds / 60)


class Cluster(Settings):
    """The resources are those of one task. docs/cluster.md describes each field."""

    partition: OneLine = ""
    gpus: NonNegativeInt | None = None
    cpus: PositiveInt | None = None
    memory: OneLine = ""
    time: Annotated[PositiveInt, BeforeValidator(_minutes)] = 120
    shards: PositiveInt = 4
    retries: NonNegativeInt = 2
    setup: tuple[str, ...] = ()
    sbatch: dict[Option, OneLine | bool | int] = Field(default_factory=dict)
