"""Compare the `fast` protocol with `paper`: their time, match error and recognizability.

    python benchmarks/speed/protocols.py

It takes about 20 minutes of a large GPU, and without one it prints nothing. `--device cpu`, with
few `--steps`, tries it out.
"""

import tempfile

import timing
import torch

import seealike
from seealike.methods.protocols import PROTOCOLS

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
            errors = results.measures("metamers").groupby("stage")["error"].mean()
            seen = results.scores.query("metric == 'recognizability'").set_index("condition")
            return errors, seen["value"][errors.index]

    return timing.timed(run, rounds=1, setting=protocol)


def rows(options):
    if options.device or torch.cuda.is_available():
        fast, paper = (timing.side(measure, options, protocol) for protocol in ("fast", "paper"))
        error, seen = (
            mine - theirs for mine, theirs in zip(fast.answer, paper.answer, strict=True)
        )
        met = (error <= 0).all() and (seen.abs() <= MARGIN).all()
        check = (
            f"{'met' if met else 'missed'}: match error at most {error.max():+.3f}, "
            f"recognizability differs by up to {seen.abs().max(skipna=False):.2f}"
        )
        yield timing.Row(
            "The metamers benchmark, in a tenth of the steps", fast, paper, None, check
        )


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
