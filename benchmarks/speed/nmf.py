"""Time NMF beside scikit-learn's, on a model's features of two classes.

    python benchmarks/speed/nmf.py --data imagenette/train

Both fit the same rows from the same kind of start, and score them. The errors are both measured
in double precision.
"""

import argparse
import time
import warnings

import numpy as np
import torch
from sklearn.decomposition import NMF

import seealike
from seealike.methods.factorization import Factorization
from seealike.models.engine import Engine
from seealike.models.split import Split

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model", default="resnet50.tv_in1k")
parser.add_argument("--data", default="sample")
parser.add_argument("--device")
parser.add_argument("--concepts", type=int, nargs="+", default=[10])
for name, default in {"images": 200, "rounds": 3}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
options = parser.parse_args()
warnings.filterwarnings("ignore", "Maximum number of iterations")

items = sorted(seealike.load_images(options.data).items, key=lambda item: item.label)
split = Split.at(Engine(seealike.load_model(options.model), options.device))
rows = split.features(item.pixels() for item in items[: options.images]).map.flatten(0, 2)
array = rows.cpu().numpy()


def ours(count: int) -> tuple[np.ndarray, np.ndarray]:
    reducer = Factorization(rows, count, np.random.default_rng(0)).fit("nmf")
    return reducer.scores(rows).cpu().numpy(), reducer.vectors.cpu().numpy()


def theirs(count: int) -> tuple[np.ndarray, np.ndarray]:
    model = NMF(count, init="nndsvda", random_state=0)
    return model.fit_transform(array), model.components_


print(
    f"{array.shape[0]:,} x {array.shape[1]:,} on {rows.device}, {torch.get_num_threads()} threads"
)
for count in options.concepts:
    seconds, errors = {ours: np.inf, theirs: np.inf}, {}
    for fit in [ours, theirs] * options.rounds:
        began = time.perf_counter()
        scores, vectors = fit(count)
        seconds[fit] = min(seconds[fit], time.perf_counter() - began)
        errors[fit] = np.linalg.norm(array - scores.astype(float) @ vectors)
    print(
        f"{count} concepts: seealike {seconds[ours]:.2f} s, scikit-learn {seconds[theirs]:.2f} s, "
        f"ratio {seconds[theirs] / seconds[ours]:.1f}; "
        f"error {errors[ours] / errors[theirs]:.4f} of theirs"
    )
    assert errors[ours] <= 1.01 * errors[theirs]
