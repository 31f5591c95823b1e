"""Measuring every model on every benchmark, and storing what comes of it."""

import errno
import gc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

from seealike.benchmarks.base import Benchmark, Measured, correct
from seealike.benchmarks.job import NOTHING, WHOLE, Job, Shard, Waiting
from seealike.core.errors import SeealikeError, Unsupported, describe
from seealike.core.keys import digest
from seealike.core.progress import log
from seealike.core.records import DataRecord, Result, Subject
from seealike.models import hardware, origins
from seealike.models.engine import Engine
from seealike.models.loading import build
from seealike.models.model import Model
from seealike.models.registry import resolve
from seealike.models.spec import ModelSpec
from seealike.runner.receipt import Receipt
from seealike.runner.suite import Suite
from seealike.stats.chance import guessing_rate, near_chance
from seealike.stimuli.sets import StimulusSet
from seealike.store.current import current
from seealike.store.files import DiskError
from seealike.store.store import Store

# Settings that only say how to get the inputs. The key of a ranking has the inputs themselves.
BY_CONTENT = ("images", "humans", "null_data", "recordings", "download")
INCOMPLETE = {
    "status": "incomplete",
    "reason": "Some of the work is not here yet. With all shards in this folder, repeat the run.",
}


def name_of(model: ModelSpec | Model) -> str:
    return model.name if isinstance(model, ModelSpec) else model.spec.name


@dataclass
class Run:
    suite: Suite
    benchmarks: Sequence[Benchmark]
    data: StimulusSet
    store: Store
    device: str | None = None
    batch: int | None = None
    shard: Shard = WHOLE
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat("T", "microseconds"))
    problems: list[str] = field(default_factory=list, init=False)
    keys: dict[str, str] = field(default_factory=dict, init=False)  # of each model's work
    waiting: set[str] = field(default_factory=set, init=False)  # models and observers' benchmarks

    def execute(self, models: Sequence[ModelSpec | Model]) -> list[str]:
        """Compute what is missing. A failing model spares the rest; its problem is returned."""
        # Wrong data or settings stop the run here, before any model loads.
        receipt = Receipt(self.store, self._blanks, self.data, models)
        if self.shard.parts == 1 and receipt.holds():
            log.info("Nothing has changed since the last run.")
            return self.problems
        with origins.recorded() as read:
            self._compute(models)
        if self.shard == WHOLE and not self.problems and not self.waiting:
            receipt.write(read, self.started)
        return self.problems

    def _compute(self, models: Sequence[ModelSpec | Model]) -> None:
        scored = set()
        for number, model in enumerate(models, 1):
            log.info("Model %d of %d: %s", number, len(models), name_of(model))
            scored |= self._measure(name_of(model), model)
            gc.collect()
        for benchmark in self.benchmarks:
            if benchmark.name in scored and self.shard.parts == 1:
                self._complete(benchmark)
        asked = {benchmark.name for benchmark in self.benchmarks} - {"clean"}
        if asked and not asked & scored and not self.problems and not self.waiting:
            self.problems.append("No benchmark applies to these models and data.")

    def start(self, model: str | ModelSpec | Model) -> Job:
        model = resolve(model) if isinstance(model, str) else model
        model = build(model) if isinstance(model, ModelSpec) else model
        model.listen_for(self.data.vocabulary)
        engine = Engine(model, self.device, self.batch)
        return Job(engine, self.data, self.store, self.suite.seed, self.shard)

    @cached_property
    def _blanks(self) -> dict[str, Result]:
        """For each benchmark, the part of a manifest that all its subjects share."""
        provenance = {name: version(name) for name in ("seealike", "torch", "timm")}
        provenance["device"] = hardware.describe_device(hardware.pick_device(self.device))
        blanks = {}
        for benchmark in self.benchmarks:
            verdict: dict[str, Any] = {}
            try:
                if self.data.modality not in benchmark.modalities:
                    raise Unsupported(f"It takes images, and {self.data.name} has sounds.")
                items, inputs = benchmark.select(self.data), benchmark.inputs(self.data)
            except Unsupported as error:
                log.warning("%s does not apply: %s", benchmark.name, error)
                items, inputs, verdict = [], None, {"status": "unsupported", "reason": str(error)}
            settings = benchmark.model_dump(mode="json")
            method = {key: value for key, value in settings.items() if key not in BY_CONTENT}
            demo = self.suite.demo and benchmark.name in self.suite.tables
            blanks[benchmark.name] = Result(
                subject=Subject(name=""),
                benchmark=benchmark.name,
                version=benchmark.version,
                settings=settings,
                seed=self.suite.seed,
                data=DataRecord(
                    name=self.data.name,
                    space=self.data.space,
                    items=[item.id for item in items],
                    modality=self.data.modality,
                    vocabulary=list(self.data.vocabulary),
                ),
                protocol=digest(benchmark.name, benchmark.version, method, self.suite.seed, inputs),
                demo=demo or benchmark.shortened or (self.data.is_sample and bool(items)),
                started=self.started,
                provenance=provenance | {"title": self.suite.title},
                **verdict,
            )
        return blanks

    def _save(self, name: str, subject: Subject, measured: Measured, **fields: Any) -> None:
        update = {"subject": subject, "notes": measured.notes} | fields
        self.store.save_result(self._blanks[name].model_copy(update=update), measured.tables)

    def _verdict(self, what: str, error: Exception) -> dict[str, Any]:
        """How a manifest records an exception."""
        if isinstance(error, DiskError):
            raise error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskError(f"{what} cannot write its files: {error.strerror}.") from None
        log.debug("%s", what, exc_info=error)
        if isinstance(error, Unsupported):
            log.warning("%s: unsupported. %s", what, error)
            return {"status": "unsupported", "reason": str(error)}
        self._report(f"{what}: {describe(error)}")
        return {"status": "failed", "reason": describe(error)}

    def _report(self, problem: str) -> None:
        log.error("%s", problem)
        self.problems.append(problem)

    def _measure(self, name: str, model: ModelSpec | Model) -> set[str]:
        """Run one model, and return the benchmarks that it has rows for."""
        subject = Subject(name=name)
        scored: set[str] = set()
        protocols = [blank.protocol for blank in self._blanks.values()]
        self.keys[name] = digest(name, protocols)
        try:
            job = self.start(model)
            subject = job.engine.model.subject
        except Exception as error:
            verdict = self._verdict(name, error)
            for benchmark in self.benchmarks:
                self._save(benchmark.name, subject, Measured({}), **verdict)
            return scored

        self.keys[name] = digest(subject.key, protocols)
        barred: dict[str, Any] = {}  # why benchmarks that need clean accuracy cannot go on
        for benchmark in self.benchmarks:
            measured, verdict = Measured({}), barred if benchmark.needs_clean_accuracy else {}
            blank, choices = self._blanks[benchmark.name], 0
            if not verdict and blank.status == "ok":
                # Clean accuracy is cheap and decides whether to go on, so every shard measures it.
                whole = benchmark.name == "clean" and self.shard != NOTHING
                try:
                    # A benchmark with stimuli of its own does not ask for the data set's classes.
                    choices = len(job.readout.answers) if blank.data.items else 0
                    measured = benchmark.measure(replace(job, shard=WHOLE) if whole else job)
                    scored.add(benchmark.name)
                except Waiting:
                    self.waiting.add(name)
                    verdict = INCOMPLETE
                except Exception as error:
                    verdict = self._verdict(f"{name}, {benchmark.name}", error)
            self._save(benchmark.name, subject, measured, choices=choices, **verdict)
            if benchmark.name == "clean":
                barred = verdict or self._gate(name, measured, choices)
        return scored

    def _gate(self, name: str, clean: Measured, choices: int) -> dict[str, Any]:
        trials = clean.tables["trials"]
        if not near_chance(trials, choices):
            return {}
        reason = (
            f"Near chance: {correct(trials).sum()} of {len(trials)} intact items are right, where "
            f"guessing gets {guessing_rate(trials, choices):.1%}. `seealike check` looks for why."
        )
        self._report(f"{name}: {reason}")
        return {"status": "near_chance", "reason": reason}

    def _complete(self, benchmark: Benchmark) -> None:
        """Add the baselines, and the observers' answers for every model of this ranking."""
        for name, measured in benchmark.baselines(self.data).items():
            subject = Subject(name=name, kind=measured.kind, key=name)
            self._save(benchmark.name, subject, measured, choices=measured.choices)
        protocol = self._blanks[benchmark.name].protocol
        ranking = [
            result
            for result in current(self.store.results())
            if (result.protocol, result.status, result.subject.kind) == (protocol, "ok", "model")
        ]
        try:
            benchmark.observe(ranking, self.store, self.start)
        except Waiting:
            self.waiting.add(benchmark.name)
        except SeealikeError as error:
            self._verdict(benchmark.name, error)
