"""Making, saving and judging one model's metamers."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import cache, partial
from operator import attrgetter

import numpy as np
import pandas as pd
import torch

from seealike.benchmarks.job import Job
from seealike.core.keys import digest
from seealike.methods.criteria import MEASURES, null_maxima, similarity
from seealike.methods.protocols import Protocol
from seealike.methods.synthesis import starting_noise, synthesize
from seealike.models.hooks import Site
from seealike.stimuli.images import to_8_bit
from seealike.stimuli.sets import Item

BOUNDS = {"vision": (0, 1), "audio": (-1, 1)}
COPY_FROM = 0.99  # the correlation at which a metamer is flagged as a copy of its source


class StageMetamers:
    """The metamers of one stage. `version` is the benchmark's.

    `answers` keeps the model's answer to each source, for its other stages.
    """

    def __init__(
        self, job: Job, stage: str, site: Site, version: int, answers: dict[str, str] | None = None
    ) -> None:
        self.answers = {} if answers is None else answers
        self.job, self.stage, self.site = job, stage, site
        self.identity = (version, astuple(site))

    def make(self, items: Sequence[Item], protocol: Protocol, half: bool) -> pd.DataFrame:
        """A row per item. `stimulus` is empty where the optimisation ended in NaN."""
        job, engine, store = self.job, self.job.engine, self.job.store
        task = job.task("synthesis", self.identity, protocol.key, half)
        network = cache(lambda: engine.synthesis_network(self.site, half))

        def compute(batch: list[Item]) -> pd.DataFrame:
            units = [item.content for item in batch]
            references = engine.tensor(item.load() for item in batch)
            noise = [starting_noise(job.rng(i, "start"), references.shape[1:]) for i in batch]
            checkpoint = job.checkpoint(digest(task, units, str(network())))
            start = torch.from_numpy(np.stack(noise))
            results, history = synthesize(
                network(),
                references,
                start,
                protocol,
                checkpoint,
                job.advance,
                len(items),
                BOUNDS[job.data.modality],
            )
            keys = [
                store.save_stimulus(_as_saved(x)) if np.isfinite(x).all() else "" for x in results
            ]
            rows = {"unit": units, "stimulus": keys, "history": list(history)}
            return pd.DataFrame(rows).assign(path=str(network()))

        rows = job.rows(
            f"metamers at {self.stage}",
            task,
            items,
            compute,
            chunk=engine.batch,
            key=attrgetter("content"),
            usable=lambda rows: [not key or store.has_stimulus(key) for key in rows["stimulus"]],
            cost=max(protocol.steps, 1),
        )
        return rows.set_index("unit").loc[[item.content for item in items]].reset_index(drop=True)

    def null(self, items: Sequence[Item]) -> dict[str, float]:
        """The best match between two different images of `items`."""
        job = self.job

        def compute(units: list[str]) -> pd.DataFrame:
            activations = job.engine.activations((item.load() for item in items), self.site)
            maxima = null_maxima(activations, len(items), job.store.root)
            return pd.DataFrame([{"unit": units[0], **maxima}])

        unit, task = digest([item.content for item in items]), job.task("null", self.identity)
        title = f"null at {self.stage}"
        rows = job.rows(title, task, [unit], compute, chunk=1, key=str, fetch=str)
        return {measure: float(rows[measure][0]) for measure in MEASURES}

    def match(self, pairs: Sequence[tuple[Item, str]]) -> pd.DataFrame:
        """How each saved file, reloaded and run in float32, matches its source."""
        job, engine = self.job, self.job.engine

        def key(pair: tuple[Item, str]) -> str:
            return digest(pair[0].id, pair[1])

        def compute(batch: list[tuple[Item, str]]) -> pd.DataFrame:
            sources = [item.load() for item, _ in batch]
            metamers = [job.store.stimulus(stimulus) for _, stimulus in batch]
            both = (engine.activations(images, self.site) for images in (sources, metamers))
            rows = pd.DataFrame([similarity(*pair) for pair in zip(*both, strict=True)])
            if not self.answers.keys() >= set(ids := [item.id for item, _ in batch]):
                decided = job.readout.decide(engine.logits(sources), "max")
                self.answers.update(zip(ids, map(str, decided), strict=True))
            return rows.assign(
                unit=[key(pair) for pair in batch],
                item=ids,
                source_answer=[self.answers[each] for each in ids],
                answer=job.readout.decide(engine.logits(metamers), "max"),
                copy=[_is_copy(*pair) for pair in zip(sources, metamers, strict=True)],
            )

        task = job.task("match", self.identity, job.data.space)
        title = f"verdicts at {self.stage}"
        rows = job.rows(title, task, pairs, compute, chunk=engine.batch, key=key, fetch=str)
        return rows.drop(columns="unit")

    def verdicts(
        self, items: Sequence[Item], null_items: Sequence[Item], protocol: Protocol, half: bool
    ) -> pd.DataFrame:
        """A row per item, with every criterion and why a metamer was refused."""
        steps = partial(self.null, null_items), partial(self.make, items, protocol, half)
        null, rows = self.job.each(steps)
        rows = rows.assign(
            item=[item.id for item in items],
            file=[item.name for item in items],
            target=[item.label for item in items],
            source=[self.job.store.save_stimulus(item.load()) for item in items],
            stage=self.stage,
            null_pairs=len(null_items) * (len(null_items) - 1) // 2,
            **{f"null_{measure}": value for measure, value in null.items()},
        )
        # A diverged row is matched against its own source, then blanked, to keep one schema.
        made = rows["stimulus"] != ""
        matched = self.match(
            list(zip(items, rows["stimulus"].where(made, rows["source"]), strict=True))
        )
        rows = rows.merge(matched, on="item", validate="one_to_one")
        rows.loc[~made, [*MEASURES, "error"]] = np.nan
        rows.loc[~made, ["answer", "copy"]] = ["", False]

        failures = {measure: ~(rows[measure] >= null[measure]) for measure in MEASURES}
        failures["label"] = rows["answer"] != rows["source_answer"]
        # Where unrelated images already match exactly, a match shows nothing.
        failures["constant stage"] = pd.Series(
            null["snr"] > 60 or not any(null.values()), rows.index
        )
        failures["no steps"] = pd.Series(protocol.steps == 0, rows.index)
        table = pd.DataFrame(failures)
        failed = pd.Series([", ".join(table.columns[row]) for row in table.to_numpy()])
        failed = failed.where(made, "diverged")
        return rows.assign(
            accepted=failed == "",
            failed=failed,
            source_correct=rows["source_answer"] == rows["target"],
        )


def _as_saved(iterate: np.ndarray) -> np.ndarray:
    """A clip keeps its float32 samples, and a picture gets 8 bits."""
    return iterate if iterate.ndim == 1 else to_8_bit(iterate.transpose(1, 2, 0))


def _is_copy(source: np.ndarray, metamer: np.ndarray) -> bool:
    if not (np.ptp(source) and np.ptp(metamer)):
        return np.array_equal(source, metamer)
    return bool(np.corrcoef(source.ravel(), metamer.ravel())[0, 1] >= COPY_FROM)
