"""Time NMF beside scikit-learn's, on a model's features of the first classes' images.

    python benchmarks/speed/nmf.py --data imagenette/train

Both fit the same rows from the same kind of start, and score them. The errors are both measured
in double precision. A set with too few images is filled up with mirrored and shifted copies.
"""

import warnings

import numpy as np
import timing
import torch

import seealike
from seealike.methods.factorization import Factorization
from seealike.models import hardware
from seealike.models.engine import Engine
from seealike.models.split import Split

parser = timing.parser(
    __doc__, model="resnet50.tv_in1k", data="sample", device="", concepts=[10], images=200, rounds=3
)


def features(options):
    items = sorted(seealike.load_images(options.data).items, key=lambda item: item.label)

    def picture(number):
        turn, index = divmod(number, len(items))
        return np.roll(items[index].pixels()[:, :: (-1) ** turn], 16 * (turn // 2), 0)

    split = Split.at(Engine(seealike.load_model(options.model), options.device))
    return split.features(map(picture, range(options.images))).map.flatten(0, 2).cpu().numpy()


def by_seealike(options, array, count):
    placed = torch.from_numpy(array).to(hardware.pick_device(options.device))

    def fit():
        reducer = Factorization(placed, count, np.random.default_rng(0)).fit("nmf")
        return reducer.scores(placed).cpu().numpy(), reducer.vectors.cpu().numpy()

    return timing.timed(fit, rounds=options.rounds)


def by_scikit_learn(options, array, count):
    from sklearn.decomposition import NMF

    def fit():
        model = NMF(count, init="nndsvda", random_state=0)
        return model.fit_transform(array), model.components_

    warnings.filterwarnings("ignore", "Maximum number of iterations")
    return timing.timed(fit, rounds=options.rounds, setting="scikit-learn")


def rows(options):
    array = timing.alone(features, options)
    for count in options.concepts:
        sides = [timing.side(fit, options, array, count) for fit in (by_seealike, by_scikit_learn)]
        ours, theirs = (
            np.linalg.norm(array - s.answer[0].astype(float) @ s.answer[1]) for s in sides
        )
        assert ours <= 1.01 * theirs
        work = f"NMF of {array.shape[0]:,} x {array.shape[1]:,}, {count} concepts"
        yield timing.Row(work, *sides, 5, f"error {ours / theirs:.4f} of theirs")


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
