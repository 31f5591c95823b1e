"""Time `--help`, an unchanged rerun of the demo, and a leaderboard of 100 models.

    python benchmarks/speed/commands.py --results results

`--results` is a folder with the demo's run, which is copied. Without it the demo runs first, for
some minutes. The large leaderboard has the demo's rows under more names.
"""

import shutil
import tempfile
from itertools import product
from pathlib import Path

import timing

from seealike.store.store import Store

parser = timing.parser(__doc__, results="", suite="demo", models=100, rounds=2)


def multiply(store, count):
    """Store each model's results under more names, and return how many models there are."""
    results = [result for result in store.results() if result.subject.kind == "model"]
    have = len({result.subject.name for result in results})
    copies = range(-(-count // have) - 1)
    for result, copy in product(results, copies):
        subject = result.subject.model_copy(update={"name": f"{result.subject.name}-{copy}"})
        store.save_result(result.model_copy(update={"subject": subject}), {})
    return have * (1 + len(copies))


def rows(options):
    def best(*arguments):
        return timing.fastest(timing.command(*arguments) for _ in range(options.rounds))

    yield timing.Row("`seealike --help`", best("--help"), target=0.5)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "results")
        if options.results:
            shutil.copytree(options.results, out)
        timing.command(*(run := ("run", options.suite, "--out", out)))
        scores = (out / "scores.csv").read_bytes()

        unchanged = best(*run)
        assert (out / "scores.csv").read_bytes() == scores
        yield timing.Row("An unchanged rerun", unchanged, None, 5, "same scores")

        (out / "work" / "receipt.json").unlink(missing_ok=True)
        checked = timing.command(*run)
        assert (out / "scores.csv").read_bytes() == scores
        yield timing.Row("The same, loading every model to check it", checked, check="same scores")

        count = multiply(Store(out), options.models)
        yield timing.Row(f"A leaderboard of {count} models", best("leaderboard", out), target=10)


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
