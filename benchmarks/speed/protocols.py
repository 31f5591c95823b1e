"""Compare the `fast` protocol with `paper`: their time, match error and recognizability.

    python benchmarks/speed/protocols.py

It takes about 20 minutes of a large GPU, and without one it prints nothing. `--device cpu`, with
few `--steps`, tries it out.
"""

import tempfile

import timing
import torch

import seealike
from seealike.benchmarks.base import correct
from seealike.methods.protocols import PROTOCOLS
from seealike.stats.bootstrap import Bootstrap, by_item, percentile

parser = timing.parser(
    __doc__,
    model="resnet50.tv_in1k",
    data="sample",
    images=64,
    stages=["all"],
    steps=PROTOCOLS["paper"].steps,
    device="",
)
MARGIN = 0.03


def measure(options, protocol):
    steps = options.steps * PROTOCOLS[protocol].steps // PROTOCOLS["paper"].steps
    values = {"protocol": protocol, "steps": steps, "stages": options.stages}
    settings = {f"metamers.{key}": v for key, v in (values | {"images": options.images}).items()}

    def run():
        with tempfile.TemporaryDirectory() as out:
            results = seealike.run(
                "standard", models=options.model, benchmarks="metamers", data=options.data,
                settings=settings, device=options.device or None, out=out,
            )  # fmt: skip
            trials = results.trials("metamers").query("condition != 'natural'")
            errors = results.measures("metamers").groupby("stage", sort=False)["error"].mean()
            return errors, by_item(trials, correct(trials)).reindex(columns=errors.index)

    return timing.timed(run, rounds=1, setting=protocol)


def verdict(fast, paper):
    """By stage, on the images that have an accepted metamer under both protocols."""
    errors, gaps = (mine - theirs for mine, theirs in zip(fast, paper, strict=True))
    draws = Bootstrap(gaps.index).means(gaps).T
    seen = [percentile(d, n, (-1, 1)) for d, n in zip(draws, gaps.count(), strict=True)]
    met = (errors <= 0).all() and all(abs(gap.value) <= MARGIN for gap in seen)
    stages = (
        f"{stage}: error {error:+.3f}, recognised {gap.value:+.2f} "
        f"({gap.low:+.2f} to {gap.high:+.2f})"
        for (stage, error), gap in zip(errors.items(), seen, strict=True)
    )
    return "; ".join(["met" if met else "missed", *stages])


def rows(options):
    if options.device or torch.cuda.is_available():
        fast, paper = (timing.side(measure, options, protocol) for protocol in ("fast", "paper"))
        work = "The metamers benchmark, in a tenth of the steps"
        yield timing.Row(work, fast, paper, None, verdict(fast.answer, paper.answer))


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
