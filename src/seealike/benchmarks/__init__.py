"""One module per benchmark. Each imports torch only while it measures."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from seealike.benchmarks.base import Benchmark
from seealike.core.errors import SeealikeError, suggest

GROUP = "seealike.benchmarks"
BUILT_IN = (
    *("clean", "metamers", "masking", "scrambling", "localization", "concepts"),
    *("behavior", "robustness", "brain"),
)


@cache
def available() -> dict[str, EntryPoint]:
    """The built-in benchmarks, then those of packages with a `seealike.benchmarks` entry point."""
    ours = [EntryPoint(name, f"{__name__}.{name}:{name.title()}", GROUP) for name in BUILT_IN]
    return {point.name: point for point in (*ours, *entry_points(group=GROUP))}


def benchmark_class(name: str) -> type[Benchmark]:
    if name not in available():
        hint = suggest(name, available()) or f" There are {', '.join(available())}."
        raise SeealikeError(f"There is no benchmark '{name}'.{hint}")
    return available()[name].load()
