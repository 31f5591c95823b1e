"""Finding the faults of a model's set-up in a minute, before hours are spent on it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import torch

from seealike.benchmarks.base import Benchmark, Speed, correct
from seealike.benchmarks.job import Job
from seealike.core.errors import SeealikeError, Unsupported, describe, some
from seealike.core.labels import Readout, fold, imagenet
from seealike.core.media import NOUNS
from seealike.methods import attribution
from seealike.models import hardware, identity
from seealike.models.engine import Engine
from seealike.models.hooks import Cut
from seealike.models.loading import build
from seealike.runner.check_pixels import better_convention, wrong_contrast
from seealike.stats.chance import near_chance

IMAGES = 72
Verdict = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    topic: str
    verdict: Verdict
    text: str


class Checkup:
    def __init__(self, job: Job) -> None:
        self.job, self.engine, self.model = job, job.engine, job.engine.model
        self.items = job.data.items[:IMAGES]
        self.hears, self.noun = self.model.spec.modality == "audio", NOUNS[self.model.spec.modality]
        self.images = [item.load() for item in self.items]
        if self.hears and job.data.is_sample:
            self.images = list(self.model.probe().numpy())
        elif self.model.spec.modality != job.data.modality:
            job.readout  # noqa: B018  (it says why they do not go together)

    def findings(self, benchmarks: Sequence[Benchmark], suite: str) -> list[Finding]:
        checks = {
            "weights": self._weights,
            "outputs": self._outputs,
            "labels": self._labels,
            "normalization": self._normalization,
            "stages": self._stages,
            "gradients": self._gradients,
            "time": lambda: self._time(benchmarks, suite),
        }
        found: list[Finding] = []
        if self._lacks_its_images():
            advice = (
                f"It has its own classes. Give their {self.noun}s as --data to check and time it."
            )
            checks["labels"] = lambda: iter([("warning", advice)])
            del checks["normalization"], checks["time"]
        if self.hears:
            checks.pop("normalization", None)
        for topic, check in checks.items():
            if topic == "time" and any(finding.verdict == "error" for finding in found):
                break
            try:
                found += [Finding(topic, *outcome) for outcome in check()]
            except (SeealikeError, RuntimeError) as error:
                found.append(Finding(topic, "error", describe(error)))
        return found

    def _lacks_its_images(self) -> bool:
        """Whether the embedded sample is all there is, and the model cannot name its classes."""
        try:
            self.job.readout  # noqa: B018
        except SeealikeError as error:
            return isinstance(error, Unsupported) and self.job.data.is_sample
        return False

    @cached_property
    def _clean(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self.job.answer([(item, "intact", item.load()) for item in self.items])

    def _weights(self) -> Iterator[tuple[Verdict, str]]:
        """A tensor that changes with the seed was never loaded, whatever the user's code did."""
        tensors = identity.tensor_keys(self.model.net)
        if self.model.spec.code and not self.model.spec.checkpoint:
            again = identity.tensor_keys(build(self.model.spec, seed=1).net)
            if random := [name for name in tensors if tensors[name] != again.get(name)]:
                yield (
                    "error",
                    f"Left at random values, so no checkpoint filled them: {some(random)}.",
                )
                return
        count = sum(parameter.numel() for parameter in self.model.parameters())
        yield "ok", f"{self.model.weights_source}; {count:,} parameters."

    def _outputs(self) -> Iterator[tuple[Verdict, str]]:
        logits = self.engine.logits(self.images[:8])
        alone = self.engine.logits(self.images[:1])[0]
        if np.abs(alone - logits[0]).max() > 1e-3 * np.abs(logits[0]).max():
            yield "error", "An image's logits change between passes, or with the rest of its batch."
        elif logits.min() >= 0 and np.allclose(logits.sum(1), 1, atol=1e-3):
            yield "error", "The outputs are probabilities. Return the logits, before the softmax."
        else:
            yield "ok", f"{logits.shape[1]} logits; runs as '{self.engine.network()}'."

    def _labels(self) -> Iterator[tuple[Verdict, str]]:
        trials, logits = self._clean
        right = f"{correct(trials).sum()} of {len(trials)} {self.noun}s"
        right += f" of {self.job.data.name} are right"
        if not near_chance(trials, len(self.job.readout.answers)):
            weak = correct(trials).mean() < 0.35
            yield ("warning", f"Only {right}.") if weak else ("ok", f"{right}.")
            return
        cause = "The label order is wrong, or the weights are untrained."
        for name, order in _other_orders(self.model.classes).items():
            answers = Readout(order, self.job.data.space).decide(logits)
            if not near_chance(trials.assign(response=answers), len(self.job.readout.answers)):
                cause = f"The label order is wrong: the outputs seem to be {name}."
        yield "error", f"Near chance: {right}. {cause} Give the true order as `classes`."

    def _normalization(self) -> Iterator[tuple[Verdict, str]]:
        used, published = (
            self.model.preprocess.recipe,
            getattr(self.model.net, "pretrained_cfg", {}),
        )
        text = f"mean {_triple(used['mean'])}, SD {_triple(used['std'])}, {used['input_size']} px"
        if published and self.model.architecture and not self.model.spec.checkpoint:
            if all(np.allclose(published[key], used[key]) for key in ("mean", "std")):
                yield "ok", f"{text}, as published with the weights."
            else:
                theirs = f"mean {_triple(published['mean'])}, SD {_triple(published['std'])}"
                yield "error", f"The published weights expect {theirs}, not {text}."
        elif fault := better_convention(self.job, self.items) or wrong_contrast(
            self.job, self.items
        ):
            yield "error", f"{text} seems wrong. {fault}"
        else:
            yield "ok", f"{text}; no other convention does clearly better."

    def _stages(self) -> Iterator[tuple[Verdict, str]]:
        stages = self.model.stages
        names = [name if name == str(site) else f"{name} ({site})" for name, site in stages.items()]
        few = len(stages) < 3
        yield "warning" if few else "ok", ", ".join(names) + ". Name more with `stages`." * few
        if self.hears:
            return
        try:
            site, kind = self.model.cam
            yield "ok", f"Class maps: {kind} at {site}."
        except Unsupported as error:
            yield "warning", str(error)

    def _gradients(self) -> Iterator[tuple[Verdict, str]]:
        """At each stage the gradient must exist, and a small step down it must lower the loss."""
        source = Engine(self.model, "cpu").tensor(self.images[:1])
        start = 0.5 + 0.05 * torch.randn(source.shape, generator=torch.Generator().manual_seed(0))
        start = 2 * start - 1 if self.hears else start
        faults: dict[str, list[str]] = {}
        for name, site in self.model.stages.items():
            cut = torch.nn.Sequential(self.model.preprocess, Cut(self.model.net, site))
            pixels, target = start.clone().requires_grad_(), cut(source)
            loss = (cut(pixels) - target).double().norm()
            gradient = torch.zeros_like(start)
            if loss.requires_grad:
                (gradient,) = torch.autograd.grad(loss, pixels)
            if not gradient.isfinite().all() or not gradient.any():
                faults.setdefault("Dead (absent, zero or not finite)", []).append(name)
                continue
            # A sharply curved loss needs a short step, and a flat one a step above rounding.
            steps = [length * gradient / gradient.norm() for length in (2e-2, 2e-3, 3e-4)]
            if not any(
                (cut(start + step) - target).double().norm()
                - (cut(start - step) - target).double().norm()
                > 0.2 * 2 * (step * gradient).sum()
                for step in steps
            ):
                faults.setdefault("Misleading (the loss does not fall along it)", []).append(name)
        for fault, names in faults.items():
            yield "error", f"{fault} at {', '.join(names)}. Metamers cannot be made there."
        if not faults:
            yield "ok", "They reach the input from every stage."

    def _time(self, benchmarks: Sequence[Benchmark], suite: str) -> Iterator[tuple[Verdict, str]]:
        batch = self.engine.batch
        jobs = (
            lambda: self.engine.logits(self.images[:1] * batch),
            lambda: attribution.integrated_gradients(self.engine, self.images[0], 0, batch),
        )
        jobs = (jobs[0], jobs[0]) if self.hears else jobs  # no benchmark of sound takes the second
        seconds = []
        for job in jobs:
            job()
            began = time.perf_counter()
            job()
            seconds.append((time.perf_counter() - began) / batch)
        parts = []
        for benchmark in (b for b in benchmarks if self.job.data.modality in b.modalities):
            try:
                parts.append(
                    f"{benchmark.name} {_span(benchmark.seconds(self.job, Speed(*seconds)))}"
                )
            except Unsupported:
                parts.append(f"{benchmark.name} does not apply")
        device = hardware.describe_device(self.engine.device)
        yield "ok", f"The {suite} suite on {device}: {', '.join(parts)}."


def _other_orders(classes: Sequence[str]) -> dict[str, list[str]]:
    """The orders that outputs end up in by the usual mistakes."""
    names = {c: imagenet()[c].names if c in imagenet() else c for c in classes}
    return {
        "in the alphabetical order of the class names": sorted(
            classes, key=lambda c: fold(names[c])
        ),
        "in the order of numbers sorted as text": [
            classes[i] for i in sorted(range(len(classes)), key=str)
        ],
        "one place late": [classes[-1], *classes[:-1]],
        "one place early": [*classes[1:], classes[0]],
        "reversed": list(reversed(classes)),
    }


def _triple(values: Sequence[float]) -> str:
    return "(" + ", ".join(f"{value:.3g}" for value in values) + ")"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
