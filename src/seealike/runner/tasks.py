"""Orders on disk, each with a receipt once another process has carried it out.

`python -m seealike.runner.tasks ORDER.json` carries one out.
"""

import json
import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seealike.core.progress import log
from seealike.models.spec import ModelSpec
from seealike.runner.order import Order
from seealike.store.files import write_atomic


@dataclass(frozen=True)
class Task:
    path: Path
    title: str = ""

    @classmethod
    def of(cls, order: Order, key: str, title: str = "") -> Self:
        """The task that does this order's shard of the work that has this key."""
        name = f"{key}-{order.shard.number}-of-{order.shard.parts}.json"
        return cls((order.out / "work" / "tasks" / name).absolute(), title)

    def write(self, order: Order, models: Sequence[ModelSpec]) -> Self:
        suite = order.suite.model_copy(update={"models": tuple(models)})
        write_atomic(self.path, order.but(suite=suite).model_dump_json(indent=1).encode())
        return self

    @property
    def receipt(self) -> Path:
        return self.path.with_suffix(".done")

    @property
    def problems(self) -> list[str] | None:
        """None until the task has come to its end."""
        try:
            return json.loads(self.receipt.read_bytes())
        except (OSError, ValueError):
            return None

    def sign(self, problems: Sequence[str]) -> None:
        write_atomic(self.receipt, json.dumps(problems).encode())


def carry_out(path: str) -> None:
    from seealike.runner.dispatch import on_this_machine

    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    order = Order.model_validate_json(Path(path).read_bytes())
    Task(Path(path)).sign(on_this_machine(order, order.images(), order.suite.models).problems)


if __name__ == "__main__":
    carry_out(sys.argv[1])
