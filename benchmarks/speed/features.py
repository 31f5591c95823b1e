"""Time each feature, and its peak memory, on a few stimuli and on ten times as many.

    python benchmarks/speed/features.py --models vgg16.tv_in1k --features masking train

Each runs as a command, and as a Python call in a process that has done its imports. Each has a
fresh folder, so its time includes loading the model. The images are shifted copies of `--data`,
and the settings are shortened. Behavior and a study need images of the 16 categories, localization
needs boxes, and brain needs 80 images and its extra. For a speech model, give word folders.
"""

import tempfile
from itertools import chain, product
from operator import attrgetter
from pathlib import Path

import made_up
import timing

import seealike

SETTINGS = {
    "clean": {},
    "masking": {"cell": 56, "ig_steps": 2},
    "scrambling": {"grids": 4, "phases": 90},
    "localization": {},
    "robustness": {"steps": 1, "restarts": 1, "norms": "l2", "l2": 1},
    "concepts": {"counts": 10, "reducers": "nmf,semi_nmf"},
    "behavior": {"humans": "{answers}"},
    "brain": {"recordings": "{recordings}"},
}
GIVEN = {"data": "{data}", "out": "{out}"}
# A feature is a function of the package, its arguments and its keywords.
FEATURES = {
    name: (
        "run",
        ["standard"],
        {
            "models": "{model}",
            "benchmarks": name,
            "settings": {f"{name}.{key}": v for key, v in own.items()}
            | {"clean.images": "{count}"},
            **GIVEN,
        },
    )
    for name, own in SETTINGS.items()
} | {
    "metamers": (
        "make_metamers",
        [],
        {
            "model": "{model}",
            "stages": "depth2",
            "settings": {"steps": 2, "null_images": "{count}", "images": "{count}"},
            **GIVEN,
        },
    ),
    "explain": ("explain", [], {"model": "{model}", "labels": "{label}", **GIVEN}),
    "train": ("train", ["readout"], {"settings": {"model": "{model}"}, **GIVEN}),
}
# These read the results of the scrambling run.
LATER = {
    "leaderboard": ("leaderboard", ["{results}"], {}),
    "compare": ("compare", ["{results}"], {}),
    "study": (
        "study.plan",
        ["geirhos2018", "{results}"],
        {"benchmark": "scrambling", "settings": {"practice": 0, "screening": 0}, "out": "{out}"},
    ),
}
USUAL = [name for name in FEATURES | LATER if name not in ("behavior", "brain", "study")]
parser = timing.parser(
    __doc__, models=["resnet18.a1_in1k"], features=USUAL, data="sample", images=40, classes=2
)


def filled(value, values):
    if isinstance(value, dict):
        return {key: filled(each, values) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [filled(each, values) for each in value]
    return str(value).format(**values)


def as_command(function, arguments, keywords):
    words = [*function.removeprefix("make_").split("."), *arguments]
    for key, value in keywords.items():
        if key == "settings":
            words += [f"--set={name}={each}" for name, each in value.items()]
        else:
            words += ["--class" if key == "labels" else f"--{key.removesuffix('s')}", value]
    return timing.command(*words)


def as_call(function, arguments, keywords):
    call = attrgetter(function)(seealike)
    side = timing.timed(lambda: call(*arguments, **keywords), rounds=1)
    assert not getattr(side.answer, "problems", ()), side.answer.problems
    return side._replace(answer=None)


def inputs(options, count, folder):
    paths = {name: folder / name for name in ("data", "answers", "recordings")}
    stimuli = made_up.write_stimuli(options.data, options.classes, count, paths["data"])
    made_up.write_answers(stimuli, paths["answers"])
    made_up.write_recordings(stimuli, paths["recordings"])
    return paths | {"count": count, "label": stimuli["label"][0]}


def measure(name, values, folder):
    """Through the command line, then through Python."""
    command, call = (
        filled(
            (FEATURES | LATER)[name],
            values | {"out": folder / way / name, "results": folder / way / "scrambling"},
        )
        for way in ("command", "call")
    )
    return as_command(*command), timing.side(as_call, *call)


def lines(options):
    counts, names = (options.images, 10 * options.images), options.features
    names = dict.fromkeys(["scrambling"] * bool(LATER.keys() & names) + names)
    with tempfile.TemporaryDirectory() as scratch:
        sets = [inputs(options, count, Path(scratch, str(count))) for count in counts]
        for (number, model), name in product(enumerate(options.models), names):
            folders = (Path(scratch, f"{number}-{count}") for count in counts)
            sizes = zip(sets, folders, strict=True)
            commands, calls = zip(
                *(measure(name, values | {"model": model}, folder) for values, folder in sizes),
                strict=True,
            )
            yield [
                name,
                model,
                ", ".join(map(str, counts)),
                *(", ".join(f"{side.seconds:.1f}" for side in way) for way in (commands, calls)),
                ", ".join(f"{side.peak:,.0f}" for side in commands),
            ]


if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.features) - {*FEATURES, *LATER}:
        parser.error(f"there is no feature {', '.join(unknown)}")
    import timm  # noqa: F401  (the calls' processes then start with it imported)

    head = ["feature", "model", "stimuli", "command, s", "Python, s", "peak MB"]
    for cells in chain([head, ["---"] * len(head)], lines(options)):
        print("|", " | ".join(cells), "|", flush=True)
