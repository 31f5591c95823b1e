"""What the scripts here share: a clock, a fresh process for each side, and the table."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

# Starts a command from a small process, since a child's peak memory begins at its parent's.
LAUNCH = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(bool(status))"""
MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # in the units of ru_maxrss


class Side(NamedTuple):
    seconds: float  # for one unit of the work
    answer: Any = None
    setting: str = ""
    peak: float = 0  # MB of the whole process, or of the GPU if one was used


class Row(NamedTuple):
    work: str
    ours: Side
    theirs: Side | None = None
    target: float | None = None  # a ratio to the peer; without a peer, seconds
    check: str = ""

    def __str__(self) -> str:
        ours, theirs, target = self.ours, self.theirs, self.target
        ratio = theirs and theirs.seconds / ours.seconds
        met = target and (ratio >= target if ratio else ours.seconds <= target)
        return _line(
            self.work,
            ", ".join(filter(None, [_time(theirs.seconds), theirs.setting])) if theirs else "",
            ", ".join(filter(None, [_time(ours.seconds), ours.setting])),
            f"{ratio:.3g}x" if ratio else "",
            f"{target:g}{'x' if ratio else ' s'}, {'met' if met else 'missed'}" if target else "",
            ", ".join(f"{side.peak:,.0f}" for side in (theirs, ours) if side),
            self.check,
        )


def _time(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _line(*cells: str) -> str:
    return "| " + " | ".join(map(str.ljust, cells, (44, 32, 24, 6, 13, 12, 0))) + " |"


def show(rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(_line("work", "peer", "seealike", "ratio", "target", "peak MB", "check"))
    print(_line(*["---"] * 7))
    for row in rows:
        print(row, flush=True)


def parser(doc: str, **defaults: Any) -> argparse.ArgumentParser:
    """With an option for each default. A list takes several values, and False is a flag."""
    found = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    for name, value in defaults.items():
        several = isinstance(value, list)
        kind = {"type": type(value[0] if several else value), "nargs": "+" if several else None}
        how: Any = {"action": "store_true"} if value is False else kind
        found.add_argument(f"--{name}", default=value, help=f"(default: {value!r})", **how)
    return found


def _gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _one_thread() -> bool:
    return os.getenv("OMP_NUM_THREADS") == "1"


def clock() -> float:
    """On one thread, processor time: the same figure without the waits for other programs."""
    if gpu := _gpu():
        gpu.synchronize()
    return time.process_time() if _one_thread() and not gpu else time.perf_counter()


def timed(work: Callable[[], Any], units: float = 1, rounds: int = 3, setting: str = "") -> Side:
    """The fastest of some rounds. Of several, the first is in effect the warm-up."""
    sides = []
    for _ in range(rounds):
        began = clock()
        answer = work()
        sides.append(Side((clock() - began) / units, answer, setting))
    return fastest(sides)


def fastest(sides: Iterable[Side]) -> Side:
    return min(sides, key=lambda side: side.seconds)


def _with_peak(function: Callable[..., Side], *arguments: Any) -> Side:
    import resource

    side, gpu = function(*arguments), _gpu()
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MB
    return side._replace(peak=gpu.max_memory_allocated() / 1e6 if gpu else used)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process, so that no side inherits another's settings."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that no import starts CUDA before a fork
    multiprocessing.set_forkserver_preload(["seealike.api", *["timm"] * ("torch" in sys.modules)])
    method = "forkserver" if sys.platform == "linux" else "spawn"
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def side(function: Callable[..., Side], *arguments: Any) -> Side:
    """One side of a row, measured alone, with its peak memory."""
    return alone(_with_peak, function, *arguments)


def command(*arguments: object) -> Side:
    """A whole `seealike` command. On one thread its time is the processor's, as in `clock`."""
    line = [sys.executable, "-m", "seealike", *map(str, arguments)]
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-Sc", LAUNCH, *line], capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{' '.join(line[2:])} failed:\n{done.stderr[-2000:]}")
    processor, peak = map(float, done.stdout.split())
    return Side(processor if _one_thread() else seconds, peak=peak / MB)
