"""What a benchmark works with while it measures."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from seealike.core.errors import Unsupported
from seealike.core.keys import digest, digest_array, rng_for
from seealike.core.labels import Readout, Rule, display
from seealike.core.media import NOUNS
from seealike.core.progress import progress
from seealike.core.records import TRIAL_COLUMNS
from seealike.stimuli.images import View
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.store import Checkpoint, Store

if TYPE_CHECKING:
    from seealike.models.engine import Engine

EXAMPLES = 6  # source images kept with a result, for its page
RELEASE_SECONDS = 4  # between returns of freed memory, which must then be faulted in again
Unit = TypeVar("Unit")


class Shard(NamedTuple):
    """Part `number` of `parts`, counted from 1. Chunks are dealt to the parts in turn."""

    number: int = 1
    parts: int = 1

    def owns(self, place: int) -> bool:
        return place % self.parts + 1 == self.number

    def split(self, ways: int) -> list["Shard"]:
        """Smaller shards that between them own exactly what this one does."""
        return [Shard(self.number + self.parts * way, self.parts * ways) for way in range(ways)]

    def __str__(self) -> str:
        return f"{self.number}/{self.parts}"


WHOLE, NOTHING = Shard(1, 1), Shard(0, 1)  # a run that owns nothing finds out what is missing


class Waiting(BaseException):
    """Rows that other shards own are missing. No error, so `except Exception` lets it pass."""


@dataclass
class Job:
    """One model, one data set and the folder that remembers what is done."""

    engine: "Engine"
    data: StimulusSet
    store: Store
    seed: int = 0
    shard: Shard = WHOLE
    advance: Callable[[int], object] = field(default=int, repr=False)  # the running task's bar
    _branch: tuple[int, int] = field(default=(0, 1), init=False)  # which of how many, in `each`
    _checkpoints: list[Checkpoint] = field(default_factory=list, init=False)

    @property
    def name(self) -> str:
        return self.engine.model.spec.name

    @cached_property
    def readout(self) -> Readout:
        if (modality := self.engine.model.spec.modality) != self.data.modality:
            raise Unsupported(
                f"{self.name} takes {NOUNS[modality]}s, and {self.data.name} has "
                f"{NOUNS[self.data.modality]}s."
            )
        return Readout(self.engine.model.classes, self.data.space, self.data.labels)

    def rng(self, item: Item, *purpose: object) -> np.random.Generator:
        """Draws that depend on the item, never on the model, the batch or the order."""
        return rng_for(self.seed, item.content, *purpose)

    def task(self, *recipe: object) -> str:
        """The key of some work by this model. `recipe` is all else that changes its rows."""
        return digest(self.engine.model.subject.key, self.seed, *recipe)

    def checkpoint(self, key: str) -> Checkpoint:
        """A place for the state of the chunk being computed. It goes once the chunk is stored."""
        self._checkpoints.append(self.store.checkpoint(key))
        return self._checkpoints[-1]

    def each(self, steps: Iterable[Callable[[], Any]]) -> list[Any]:
        """The results of steps that do not depend on each other.

        A shard stops at the first `rows` that it cannot complete. Here it goes on to do its part
        of the other steps first.
        """
        steps, (branch, branches), found = list(steps), self._branch, []
        try:
            for index, step in enumerate(steps):
                self._branch = branch + index * branches, branches * len(steps)
                with suppress(Waiting):
                    found.append(step())
        finally:
            self._branch = branch, branches
        if len(found) < len(steps):
            raise Waiting
        return found

    def rows(
        self,
        title: str,
        task: str,
        units: Sequence[Unit],
        compute: Callable[[list[Unit]], pd.DataFrame],
        *,
        chunk: int,
        key: Callable[[Unit], str] = attrgetter("id"),
        fetch: Callable[[Unit], object] = Item.load,  # type: ignore[assignment]
        usable: Callable[[pd.DataFrame], Iterable[bool]] | None = None,
        cost: int = 1,
        noun: str = "",
    ) -> pd.DataFrame:
        """The rows of all `units`, in their order, computing only those that are not stored.

        `compute` takes up to `chunk` units and returns rows whose `unit` column is their `key`.
        `fetch` runs a chunk ahead on other threads, to have its images decoded in time. `cost`
        is what one unit counts on the progress bar, and `noun` what it is called there. A shard
        computes its own chunks, then raises `Waiting` if others are missing.
        """
        from seealike.models.hardware import release_memory

        place = {key(unit): index for index, unit in enumerate(units)}
        parts: list[pd.DataFrame] = []
        done: set[str] = set()
        for stored in self.store.rows(task):
            stored = stored[[unit in place and unit not in done for unit in stored["unit"]]]
            if len(stored) and len(stored := stored[list(usable(stored))] if usable else stored):
                parts.append(stored)
                done.update(stored["unit"])

        # Cut from the whole list, so that resumed and sharded runs batch as an unbroken one.
        distinct = [units[index] for index in sorted(place.values())]
        size = -(-len(distinct) // -(-len(distinct) // chunk))
        chunks = [distinct[start : start + size] for start in range(0, len(distinct), size)]
        # Each model starts the deal elsewhere, or short tasks would all fall to the first shard.
        first = int(self.task(), 16) + self._branch[0] * len(chunks)
        own = [c for index, c in enumerate(chunks, first) if self.shard.owns(index)]
        chunks = [todo for c in own if (todo := [unit for unit in c if key(unit) not in done])]
        total, left = sum(map(len, own)), sum(map(len, chunks))
        unit_name = (noun or NOUNS[self.data.modality]) if cost == 1 else "step"
        self._checkpoints.clear()  # those of a chunk that failed stay on disk
        with (
            progress(
                f"{self.name}: {title}", cost * total, cost * (total - left), unit_name
            ) as bar,
            ThreadPoolExecutor(4) as pool,
        ):
            self.advance, released = bar.update, time.monotonic()
            ahead = pool.map(fetch, chunks[0] if chunks else ())
            for todo, following in pairwise([*chunks, []]):
                list(ahead)
                ahead = pool.map(fetch, following)
                goal = bar.n + cost * len(todo)
                parts.append(compute(todo))
                self.store.add_rows(task, parts[-1])
                while self._checkpoints:
                    self._checkpoints.pop().remove()
                bar.update(goal - bar.n)
                if time.monotonic() - released > RELEASE_SECONDS:
                    release_memory()
                    released = time.monotonic()
        if len(done) + left < len(place):
            raise Waiting
        table = pd.concat(parts, ignore_index=True)
        order = np.argsort(table["unit"].map(place).to_numpy(), kind="stable")
        return table.iloc[order].reset_index(drop=True)

    def answer(
        self, shown: Sequence[tuple[Item, str, np.ndarray]], rule: Rule = "mean"
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The model's trials, and its logits, for each (item, condition, pixels)."""
        items, conditions, images = zip(*shown, strict=True)
        logits = self.engine.logits(images)
        answers = {
            "unit": [item.id for item in items],
            "item": [item.id for item in items],
            "stimulus": [digest_array(image) for image in images],
            "condition": conditions,
            "target": [item.label for item in items],
            "response": self.readout.decide(logits, rule),
        }
        return pd.DataFrame(answers), logits

    def trials(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Answers in the columns that people and models share."""
        defaults = {"generator": "", "stage": "", "status": "answered", "time": np.nan}
        blank = {column: value for column, value in defaults.items() if column not in answers}
        full = answers.assign(observer=self.name, observer_kind="model", **blank)
        return full[list(TRIAL_COLUMNS)]

    def keep_for_studies(self, items: Sequence[Item]) -> None:
        """Keep all the source items, if people could be asked about them."""
        for item in items if self.data.space == "categories16" or self.data.vocabulary else ():
            self.store.save_stimulus(item.load())

    def examples(self, items: Sequence[Item], view: View = "square") -> list[dict[str, Any]]:
        """Keep the first source images in the folder, so that a page needs no data set."""
        return [
            {
                "item": item.id,
                "content": item.content,
                "label": display(item.label),
                "boxes": item.boxes,
                "picture": self.store.save_stimulus(item.pixels(view)),
            }
            for item in items[:EXAMPLES]
        ]
