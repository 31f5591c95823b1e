"""Time each feature's command, and its peak memory, on a few images and on ten times as many.

    python benchmarks/speed/features.py --models vgg16.tv_in1k --features masking train

The images are shifted copies of the sample's, and the settings are shortened. Each run has a fresh
folder, so its time includes loading the model. Sounds take `--data`, a folder of word folders,
and a study needs images of the 16 categories.
"""

import shutil
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import timing
from PIL import Image

from seealike.stimuli.folders import load_images

RUN = "run standard -m {model} --data {data} --out {out} --set clean.images={count} -b "
METAMERS = "metamers --data {data} --out {out} -m {model} --stage depth2 --steps 2 --set "
FEATURES = {
    "clean": RUN + "clean",
    "masking": RUN + "masking --set masking.cell=56 --set masking.ig_steps=2",
    "scrambling": RUN + "scrambling --set scrambling.grids=4 --set scrambling.phases=90",
    "localization": RUN + "localization",
    "robustness": RUN + "robustness --set robustness.steps=1 --set robustness.restarts=1 "
    "--set robustness.norms=l2 --set robustness.l2=1",
    "concepts": RUN + "concepts --set concepts.counts=10 --set concepts.reducers=nmf",
    "metamers": METAMERS + "null_images={count} --limit {count}",
    "explain": "explain -m {model} --data {data} --class {label} --out {out}",
    "train": "train readout --set model={model} --data {data} --out {out}",
}
# These read the results of the scrambling run.
LATER = {
    "leaderboard": "leaderboard {results}",
    "compare": "compare {results}",
    "study": "study plan geirhos2018 {results} -b scrambling --out {out} "
    "--set practice=0 --set screening=0",
}
parser = timing.parser(__doc__, models=["resnet18.a1_in1k"], data="sample", images=40, classes=2)
parser.add_argument("--features", nargs="+", choices=[*FEATURES, *LATER])


def write_set(options, count, folder):
    """`count` different stimuli of the commonest classes. Returns the first's label."""
    source = load_images(options.data)
    labels = pd.Series([i.label for i in source.items]).value_counts().index[: options.classes]
    items, boxes = [item for item in source.items if item.label in labels], []
    for number in range(count):
        turn, index = divmod(number, len(items))
        file = folder / items[index].label / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        if source.modality == "vision":
            Image.fromarray(np.roll(items[index].pixels("squash"), turn, 1)).save(file)
            boxes += [(file.relative_to(folder), *box, 224, 224) for box in items[index].boxes]
        elif turn:
            raise SystemExit(f"{options.data} has fewer than {count} sounds of these words.")
        else:
            shutil.copy(items[index].path, file.with_suffix(items[index].path.suffix))
    if boxes:
        columns = ["file", "x0", "y0", "x1", "y1", "frame_width", "frame_height"]
        pd.DataFrame(boxes, columns=columns).to_csv(folder / "boxes.csv", index=False)
    return items[0].label


def rows(options):
    counts, names = (options.images, 10 * options.images), options.features or [*FEATURES, *LATER]
    if not options.features and load_images(options.data).space != "categories16":
        names.remove("study")
    if LATER.keys() & names:
        names = dict.fromkeys(["scrambling", *names])
    with tempfile.TemporaryDirectory() as scratch:
        label, _ = (write_set(options, count, Path(scratch, str(count))) for count in counts)
        for (number, model), name, count in product(enumerate(options.models), names, counts):
            out, results = (Path(scratch, f"{n}-{number}-{count}") for n in (name, "scrambling"))
            values = {"model": model, "data": Path(scratch, str(count)), "count": count}
            values |= {"out": out, "results": results, "label": label}
            words = (FEATURES | LATER)[name].split()
            side = timing.command(*(word.format(**values) for word in words))
            yield timing.Row(f"{name}, {model}, {count}", side)


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
