"""The Python interface. Each command is a call of one of these functions."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from seealike.analysis.board import Board, all_ranks, load_boards
from seealike.analysis.leaderboard import write_leaderboard
from seealike.benchmarks import benchmark_class
from seealike.benchmarks.metamers import Metamers
from seealike.core.errors import SeealikeError, suggest
from seealike.runner.metamers import export_metamers
from seealike.runner.order import Order, load_labelled
from seealike.runner.resources import Cluster
from seealike.runner.suite import Suite, load_suite
from seealike.stimuli.folders import load_images
from seealike.store.store import Store

if TYPE_CHECKING:
    from seealike.runner.check import Finding

Folder = str | Path


@dataclass(frozen=True)
class Results:
    """What a leaderboard shows, as DataFrames. `problems` names the models that failed."""

    boards: Sequence[Board] = field(repr=False)  # of vision, of sound, or of both
    page: Path
    problems: Sequence[str] = ()

    @property
    def board(self) -> Board:
        return self.boards[0]

    @property
    def scores(self) -> pd.DataFrame:
        """The rows of `scores.csv`, with each score's reason, chance level and ceiling."""
        return pd.concat([board.scores for board in self.boards], ignore_index=True)

    @property
    def ranks(self) -> pd.DataFrame:
        return all_ranks(self.boards)

    def trials(self, benchmark: str) -> pd.DataFrame:
        """Every answer behind a benchmark's scores."""
        return self._table(benchmark, "trials")

    def measures(self, benchmark: str) -> pd.DataFrame:
        """A benchmark's continuous measures, such as each metamer's criteria."""
        return self._table(benchmark, "measures")

    def _table(self, benchmark: str, name: str) -> pd.DataFrame:
        columns = [column for board in self.boards for column in board.columns]
        tables = [column.table(name) for column in columns if column.label == benchmark]
        if all(table is None for table in tables):
            hint = "" if tables else suggest(benchmark, [column.label for column in columns])
            raise SeealikeError(f"These results have no {name} for '{benchmark}'.{hint}")
        return pd.concat(tables, ignore_index=True)


def run(
    suite: str | Path = "demo",
    *,
    models: Any = None,
    benchmarks: str | Sequence[str] = (),
    data: Folder | None = None,
    humans: Folder | None = None,
    limit: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Folder = "results",
    device: str | None = None,
    batch: int | None = None,
    shard: str | tuple[int, int] | None = None,
    cluster: str | None = None,
    partition: str | None = None,
    gpus: int | None = None,
    time: str | int | None = None,
    **model_options: Any,
) -> Results:
    """Score what is missing from `out`, then write its `scores.csv` and `leaderboard.html`.

    `models` is a name, a `.toml` list, a live `nn.Module`, a `Model`, a list of those, or a
    dictionary from names to them. `humans` are model-vs-human's trial files, for the behavior
    benchmark. `settings` has keys like "metamers.steps". `model_options`
    are `ModelSpec` fields for your own models, such as `normalization="imagenet"`.

    `shard="2/8"` does one part of the work. `cluster="slurm"` submits it as a job array, with
    `partition`, `gpus` and `time` over the suite's.
    """
    if not isinstance(suite, str | Path):
        raise SeealikeError("The first argument is the suite. Pass models as `models=...`.")
    plan = load_suite(suite)
    names = [benchmarks] if isinstance(benchmarks, str) else benchmarks
    overrides = dict(settings or {})
    if humans:
        overrides["behavior.humans"] = str(humans)
        names = names or (plan.benchmarks if "behavior" in plan.benchmarks else ["behavior"])
    configured = plan.configure(names, limit, overrides)
    flags = {"partition": partition, "gpus": gpus, "time": time}
    flags = {key: value for key, value in flags.items() if value is not None}
    if flags and not cluster:
        raise SeealikeError(f"--{next(iter(flags))} is for a cluster: add --cluster slurm.")
    if cluster and shard:
        raise SeealikeError("--cluster cuts its own shards. Leave out --shard.")
    resources = Cluster.parse(plan.cluster.model_dump() | flags, "The cluster")
    # A folder of the caller's own that is called "sample" is not the embedded one.
    source = Path(data).absolute() if data and Path(data).is_dir() else data or plan.data
    values = {
        "suite": plan.model_copy(update={"data": str(source), "cluster": resources}),
        "settings": {benchmark.name: benchmark.model_dump(mode="json") for benchmark in configured},
        "out": Path(out),
        "device": device,
        "batch": batch,
    }
    order = Order.parse(values | ({} if shard is None else {"shard": shard}), "The run")
    images = order.images()
    if images.modality == "audio":
        models = (plan.audio_models or plan.models) if models is None else models
        suited = {
            n: s for n, s in order.settings.items() if "audio" in benchmark_class(n).modalities
        }
        order = order if names else order.but(settings=suited)

    from seealike.runner.dispatch import dispatch
    from seealike.runner.selection import select_models

    with _gradients_allowed():
        if not (chosen := select_models(plan.models if models is None else models, model_options)):
            raise SeealikeError("There are no models to run. Name one with -m, or in the suite.")
        problems = dispatch(order, images, chosen, cluster)
    results = leaderboard(out)
    return Results(results.boards, results.page, problems)


def load_results(*folders: Folder) -> Results:
    """Score and rank what results folders hold, without a model and without writing."""
    return Results(load_boards(folders), Path(folders[0], "leaderboard.html"))


def leaderboard(*folders: Folder, out: Folder | None = None) -> Results:
    """Write the page and CSV files of results folders into `out`, by default the first."""
    boards, target = load_boards(folders), Path(out or folders[0])
    write_leaderboard(boards, target)
    return Results(boards, target / "leaderboard.html")


def check(
    model: Any,
    *,
    data: Folder = "sample",
    suite: str | Path = "standard",
    device: str | None = None,
    **model_options: Any,
) -> list["Finding"]:
    """Check a model's weights, labels, normalisation, stages and gradients, and time a suite."""
    from seealike.runner.check import Checkup
    from seealike.runner.run import Run
    from seealike.runner.selection import select_model

    benchmarks, images = load_suite(suite).configure((), None, {}), load_labelled(data)
    with tempfile.TemporaryDirectory() as scratch, _gradients_allowed():
        run = Run(Suite(), (), images, Store(scratch, create=True), device)
        job = run.start(select_model(model, model_options))
        return Checkup(job).findings(benchmarks[1:], Path(suite).stem)


def make_metamers(
    model: Any,
    stages: str | Sequence[str],
    *,
    data: Folder = "sample",
    out: Folder,
    limit: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    batch: int | None = None,
    **model_options: Any,
) -> pd.DataFrame:
    """Synthesise and judge metamers, with no observers. Returns a verdict for each.

    `settings` are those of the metamers benchmark, such as {"protocol": "fast"}.
    """
    values = {"stages": stages, "images": limit} | dict(settings or {})
    benchmark, images = Metamers.parse(values, "metamers"), load_images(data)
    benchmark.null_items(images)

    from seealike.runner.run import Run
    from seealike.runner.selection import select_model

    with _gradients_allowed():
        run = Run(Suite(seed=seed), (), images, Store(out, create=True), device, batch)
        return export_metamers(run.start(select_model(model, model_options)), benchmark)


def _gradients_allowed() -> Any:
    """Undo a caller's `no_grad` or `inference_mode`, as a training loop's validation step has."""
    import torch

    return torch.inference_mode(False)
