"""Suite files: which models, benchmarks, settings and data a run has."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from seealike.benchmarks import available, benchmark_class
from seealike.benchmarks.base import Benchmark
from seealike.core.errors import SeealikeError, suggest
from seealike.core.settings import Settings, Several, read_toml
from seealike.models.registry import resolve_list
from seealike.models.spec import ModelSpec
from seealike.runner.resources import Cluster

BUILT_IN = Path(__file__).with_name("suites")
PATHS = ("data", "null_data", "humans", "recordings")  # settings that start from the suite file


class Suite(Settings):
    title: str = "seealike leaderboard"
    demo: bool = False
    data: str = "sample"
    seed: int = 0
    models: tuple[ModelSpec, ...] = ()
    audio_models: tuple[ModelSpec, ...] = ()  # in the place of `models`, if the data are sounds
    benchmarks: Several[str] = ("metamers", "masking", "scrambling", "localization")
    cluster: Cluster = Cluster()
    tables: dict[str, dict[str, Any]] = Field(default_factory=dict)  # each benchmark's settings

    def configure(
        self, names: Sequence[str], limit: int | None, overrides: Mapping[str, Any]
    ) -> list[Benchmark]:
        """The benchmarks to run, clean accuracy first. `overrides` has keys `BENCHMARK.KEY`."""
        names = list(dict.fromkeys(name.lower() for name in names or self.benchmarks))
        if any(benchmark_class(name).needs_clean_accuracy for name in names):
            names = list(dict.fromkeys(["clean", *names]))
        tables = {name: dict(self.tables.get(name, {})) for name in (*self.tables, *names)}
        if limit is not None:
            if limit < 1:
                raise SeealikeError("The limit must be at least 1.")
            for name in set(names) - {"clean"}:
                tables[name]["images"] = limit
        for path, value in overrides.items():
            name, _, key = path.partition(".")
            if not key:
                raise SeealikeError(f"Write '{path}' as BENCHMARK.KEY, like metamers.steps.")
            tables.setdefault(name, {})[key] = value
        built = {name: benchmark_class(name).parse(table, name) for name, table in tables.items()}
        return [built[name] for name in names]


def load_suite(source: str | Path) -> Suite:
    """A built-in suite by its name, or a TOML file."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(str(source), Path(source).expanduser())
    if not path.is_file():
        raise SeealikeError(
            f"There is no suite '{source}'.{suggest(str(source), built_in)} Give demo, standard "
            "or a TOML file. Models go after -m, and images after --data."
        )
    values = read_toml(path)
    models = {key: resolve_list(values.pop(key, []), path) for key in ("models", "audio_models")}
    if not isinstance(table := values.pop("cluster", {}), dict):
        raise SeealikeError(f"{path}: write the cluster's settings in a table, under [cluster].")
    cluster = Cluster.parse(table, f"{path}: [cluster]")
    tables = {key: values.pop(key) for key in [*values] if isinstance(values[key], dict)}
    for name in tables.keys() - available().keys():
        raise SeealikeError(f"{path}: [{name}] is not a benchmark.{suggest(name, available())}")
    for table, key in product([values, *tables.values()], PATHS):
        if isinstance(table.get(key), str) and table[key] not in ("", "sample"):
            table[key] = str(path.parent / Path(table[key]).expanduser())
    return Suite.parse(values | models | {"cluster": cluster, "tables": tables}, str(path))
