"""Time the bootstrap of error consistency beside a NumPy loop over resamples and pairs.

    python benchmarks/speed/consistency.py

The trials are simulated. The loop resamples images alone; it is timed on its first resamples,
checked against seealike on those, and scaled up. The first row is that same work. The second is
the behavior benchmark's whole scoring: five metrics, resampling of people too, and the intervals.
"""

import numpy as np
import pandas as pd
import timing

from seealike.benchmarks.base import Scoring
from seealike.benchmarks.behavior import Behavior
from seealike.core.records import Result, Subject
from seealike.stats.bootstrap import Bootstrap
from seealike.stats.consistency import agreement

parser = timing.parser(__doc__, models=50, people=10, images=1280, resamples=10_000)
LOOPED = 50  # resamples


def simulate(options):
    rng = np.random.default_rng(0)
    ease = rng.beta(2, 1, options.images)
    right = (rng.random((n, options.images)) < ease for n in (options.models, options.people))
    return [f"{index:06}" for index in range(options.images)], *right


def by_loop(options):
    items, models, people = simulate(options)
    counts = Bootstrap(items, options.resamples).counts[:LOOPED]

    def loop():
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
        return kappas.mean(2)

    return timing.timed(loop, len(counts) / options.resamples, setting="a NumPy loop")


def by_agreement(options):
    items, models, people = simulate(options)
    pairs = np.zeros(len(people), int), 1 + np.arange(len(people))

    def work():
        bootstrap = Bootstrap(items, options.resamples)
        found = (agreement(bootstrap, items, np.vstack([m, people]).T, pairs) for m in models)
        return np.transpose([each["error_consistency"].mean(1) for each in found])

    return timing.timed(work)


def by_scoring(options):
    items, models, people = simulate(options)

    def trials(observer, right):
        responses = np.where(right, "cat", "dog")
        return pd.DataFrame({"observer": observer, "item": items, "response": responses})

    fields = {"dataset": "set", "condition": "set", "target": "cat", "texture": ""}
    tables = {
        "measures": pd.DataFrame({"item": items, **fields, "kept": True, "scored": True}),
        "humans": pd.concat(trials(f"simulated-{n}", right) for n, right in enumerate(people)),
    }
    result = Result.model_construct(subject=Subject(name="model"), choices=16)

    def headlines(benchmark, models):
        bootstrap, draws = Bootstrap(items, options.resamples), []
        for right in models:
            scoring = Scoring(result, tables | {"trials": trials("model", right)}, bootstrap, [])
            scores = {(s.metric, s.condition): s.estimate for s in benchmark.score(scoring)}
            draws.append(scores["error_consistency", ""].draws)
        return np.transpose(draws)

    side = timing.timed(lambda: headlines(Behavior(), models), rounds=2)
    return side._replace(answer=headlines(Behavior(observers="fixed"), models[:2]))


def rows(options):
    theirs = timing.side(by_loop, options)
    work = f"Error consistency: {options.models} models, {options.resamples:,} draws"
    for method, name, target in (
        (by_agreement, work, 50),
        (by_scoring, "The same, with all of behavior's scores", None),
    ):
        ours = timing.side(method, options)
        found = ours.answer[:LOOPED]
        np.testing.assert_allclose(found, theirs.answer[:, : found.shape[1]], atol=1e-12)
        yield timing.Row(name, ours, theirs, target, "same values")


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
