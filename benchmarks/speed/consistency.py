"""Time the bootstrap of error consistency beside a NumPy loop over resamples and pairs.

    python benchmarks/speed/consistency.py

The trials are simulated. seealike's time is its whole scoring: every metric, resampling of images
and of people, and the intervals. The loop does error consistency over images alone; it is timed on
its first resamples, checked against seealike on those, and scaled up.
"""

import argparse
import time

import numpy as np
import pandas as pd

from seealike.benchmarks.base import Scoring
from seealike.benchmarks.behavior import Behavior
from seealike.core.records import Result, Subject
from seealike.stats.bootstrap import Bootstrap

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
for name, default in {"models": 50, "people": 10, "images": 1280, "resamples": 10_000}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
options = parser.parse_args()

rng = np.random.default_rng(0)
items = [f"{index:06}" for index in range(options.images)]
ease = rng.beta(2, 1, options.images)
models, people = (rng.random((n, options.images)) < ease for n in (options.models, options.people))


def trials(observer: str, right: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"observer": observer, "item": items, "response": np.where(right, "cat", "dog")}
    )


fields = {"dataset": "set", "condition": "set", "target": "cat", "texture": ""}
tables = {
    "measures": pd.DataFrame({"item": items, **fields, "kept": True, "scored": True}),
    "humans": pd.concat(trials(f"simulated-{n}", right) for n, right in enumerate(people)),
}
result = Result.model_construct(subject=Subject(name="model"), choices=16)


def headline(benchmark: Behavior, bootstrap: Bootstrap, right: np.ndarray) -> np.ndarray:
    scoring = Scoring(result, tables | {"trials": trials("model", right)}, bootstrap, [])
    scores = {(s.metric, s.condition): s.estimate for s in benchmark.score(scoring)}
    return scores["error_consistency", ""].draws


began = time.perf_counter()
bootstrap = Bootstrap(items, options.resamples)
for right in models:
    headline(Behavior(), bootstrap, right)
ours = time.perf_counter() - began

counts = bootstrap.of(items).counts[:50]
began = time.perf_counter()
kappas = np.zeros((len(counts), len(models), len(people)))
for draw, times in enumerate(counts):
    drawn = np.repeat(np.arange(options.images), times)
    drawn_people = people[:, drawn]
    for i, model in enumerate(models[:, drawn]):
        a = model.mean()
        for j, person in enumerate(drawn_people):
            b = person.mean()
            expected = a * b + (1 - a) * (1 - b)
            kappas[draw, i, j] = ((model == person).mean() - expected) / (1 - expected)
loop = (time.perf_counter() - began) * options.resamples / len(counts)

fixed = headline(Behavior(observers="fixed"), bootstrap, models[0])
np.testing.assert_allclose(fixed[: len(counts)], kappas[:, 0].mean(1), atol=1e-12)
print(f"{options}\nseealike {ours:.2f} s, loop {loop:.1f} s, ratio {loop / ours:.1f}; same values")
