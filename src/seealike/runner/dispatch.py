"""Where a run's work is done: in this process, on several GPUs, in shards or on a cluster.

Every way of spreading it has three steps. A survey that computes nothing finds what is missing,
shards compute their chunks of it, and an ordinary run adds what depends on those.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from seealike.benchmarks.job import NOTHING, WHOLE
from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest
from seealike.core.progress import log
from seealike.models import hardware
from seealike.models.model import Model
from seealike.models.spec import ModelSpec
from seealike.runner.order import Order
from seealike.runner.run import Run
from seealike.runner.tasks import Task
from seealike.stimuli.sets import StimulusSet

Models = Sequence[ModelSpec | Model]


def dispatch(order: Order, images: StimulusSet, models: Models, cluster: str | None) -> list[str]:
    """Compute what is missing, and return the problems."""
    if cluster:
        return _on_a_cluster(order, images, models, cluster)
    run = on_this_machine(order, images, models)
    if order.shard == WHOLE:
        return run.problems

    key, shards = digest(sorted(run.keys.values())), WHOLE.split(order.shard.parts)
    Task.of(order, key).sign(run.problems)
    if absent := [str(s) for s in shards if Task.of(order.but(shard=s), key).problems is None]:
        log.warning("Shard %s has ended. Not in %s yet: %s.", order.shard, order.out, some(absent))
        return run.problems
    log.info("All %d shards are in. Finishing the run.", len(shards))
    return on_this_machine(order.but(shard=WHOLE), images, models).problems


def devices(name: str | None) -> list[str]:
    """Those of a list with commas. Without a number, CUDA means every GPU."""
    if name in (None, "cuda") and torch.cuda.device_count() > 1:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(hardware.pick_device(part.strip())) for part in (name or "").split(",")]


def on_this_machine(order: Order, images: StimulusSet, models: Models) -> Run:
    """Do the order's shard, with a process for each device if there are several."""
    first, *others = devices(order.device)
    order, specs = order.but(device=first), [m for m in models if isinstance(m, ModelSpec)]
    if others and len(specs) < len(models):
        log.warning("A live module runs on one device. Name it as file.py:function to use all.")
    if others and specs:
        survey = _survey(order, images, specs)
        if missing := [spec for spec in specs if spec.name in survey.waiting]:
            key = digest([survey.keys[spec.name] for spec in missing])
            _on_devices(order, missing, key, [first, *others])
    run = order.run(images)
    run.execute(models)
    return run


def _survey(order: Order, images: StimulusSet, models: Sequence[ModelSpec]) -> Run:
    """Look for missing work. It also downloads the weights, once and before any worker starts."""
    log.info("Looking for what is missing.")
    run = order.but(shard=NOTHING).run(images)
    run.execute(models)
    return run


def _on_devices(order: Order, models: Sequence[ModelSpec], key: str, names: list[str]) -> None:
    log.info("Sharing the work among %s. The progress shown is the first's.", ", ".join(names))
    with ExitStack() as stack:
        workers: list[subprocess.Popen[bytes]] = []
        for device, shard in zip(names, order.shard.split(len(names)), strict=True):
            part = order.but(device=device, shard=shard)
            path = Task.of(part, key).write(part, models).path
            output = stack.enter_context(path.with_suffix(".log").open("w")) if workers else None
            command = [sys.executable, "-P", "-m", "seealike.runner.tasks", str(path)]
            workers.append(subprocess.Popen(command, stdout=output, stderr=output))
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        for device, worker in zip(names, workers, strict=True):
            if worker.wait():
                log.warning("The process on %s failed; %s does its part.", device, names[0])


def _on_a_cluster(order: Order, images: StimulusSet, models: Models, name: str) -> list[str]:
    specs = [model for model in models if isinstance(model, ModelSpec)]
    if len(specs) < len(models):
        raise SeealikeError("A live module cannot go to a cluster. Name it as file.py:function.")

    from seealike.runner.cluster import open_queue

    queue = open_queue(name, order)
    survey = _survey(order.but(device="cpu"), images, specs)
    if not survey.waiting:
        return survey.problems

    tasks: dict[Path, Task] = {}  # two names for the same weights are the same work
    for spec in (spec for spec in specs if spec.name in survey.waiting):
        for part in (order.but(shard=s) for s in WHOLE.split(order.suite.cluster.shards)):
            task = Task.of(part, survey.keys[spec.name], f"{spec.name}, shard {part.shard}")
            if task.problems != []:
                tasks[task.path] = task.write(part, [spec])
    if tasks and (lost := queue.complete([*tasks.values()], "Shards")):
        return lost
    key = digest(survey.keys)
    last = Task.of(order, key, "The finishing task").write(order, specs)
    return queue.complete([last], "Finishing") or last.problems or []
