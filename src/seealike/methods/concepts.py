"""Invertible concept explanations (Zhang et al. 2021): concepts, their weights, their fidelity."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from seealike.core.keys import rng_for
from seealike.core.labels import Readout
from seealike.methods.factorization import Factorization, Reducer
from seealike.models.split import Features, Split
from seealike.stimuli.sets import Item

MOST_NUMBERS = 10**8  # of the features that one fit holds, as in the authors' code
HELD_AT_ONCE = 10**7
FOR_WEIGHTS = 10  # images of each class


class Learner:
    """The features of one class, or of a few to be contrasted, that concepts are fitted on."""

    def __init__(self, split: Split, items: Sequence[Item], readout: Readout, seed: int) -> None:
        self.split, self.readout = split, readout
        self.items = items[: max(MOST_NUMBERS // split.numbers, 2 * len({i.label for i in items}))]
        self.features = split.features(item.pixels() for item in self.items)
        self._identity = (seed, [item.content for item in self.items])
        labels = np.array([item.label for item in self.items])
        logits = split.logits(self.features).cpu().numpy()
        # One of the 16 categories has several outputs. Its strongest is the one explained.
        self.outputs = {
            str(label): readout.output_for(label, logits[labels == label].mean(0))
            for label in dict.fromkeys(labels)
        }
        first = slice(FOR_WEIGHTS * len(self.outputs))
        few = Features(self.features.images[first], self.features.tensor[first])
        self._slopes = split.slopes(few, list(self.outputs.values()))

    @cached_property
    def signed(self) -> bool:
        return bool(self.features.map.min() < 0)

    def factorization(self, count: int, images: np.ndarray | None = None) -> Factorization:
        """On all the images, or on those with these indices."""
        maps = self.features.map if images is None else self.features.map[images.tolist()]
        rng = rng_for(self._identity, count, None if images is None else images.tolist())
        return Factorization(maps.flatten(0, 2), count, rng)

    def no_concepts(self) -> Reducer:
        """The baseline: every position gets the mean feature vector."""
        mean = self.features.map.mean((0, 1, 2))
        return Reducer("pca", mean.new_zeros(0, len(mean)), mean)

    def weights(self, reducer: Reducer) -> np.ndarray:
        """Concepts x classes: each logit's derivative along each concept, added everywhere."""
        return (reducer.vectors @ self._slopes.T).cpu().numpy()

    def stability(self, kinds: Sequence[str], count: int, seed: int) -> dict[str, float]:
        """How alike the concepts of two disjoint halves of the images are, once matched."""
        order = rng_for(self._identity, "halves", seed).permutation(len(self.items))
        halves = [self.factorization(count, half) for half in np.array_split(order, 2)]
        found = {}
        for kind in kinds:
            a, b = (half.fit(kind).scores(self.features.map).flatten(0, 2) for half in halves)
            found[kind] = matched_correlation(a, b, any_sign=kind == "pca")
        return found

    def held_out(self, items: Sequence[Item]) -> Iterator[tuple[Sequence[Item], Features]]:
        size = max(HELD_AT_ONCE // self.split.numbers, 1)
        for batch in (items[start : start + size] for start in range(0, len(items), size)):
            yield batch, self.split.features(item.pixels() for item in batch)

    def fidelity(
        self, items: Sequence[Item], features: Features, reducers: Mapping[str, Reducer]
    ) -> pd.DataFrame:
        """For each image and reducer, the real head on the reconstruction beside the model."""
        logits = self.split.logits(features).cpu().numpy()
        evidence, each = self.readout.evidence(logits), np.arange(len(items))
        top_five = np.argsort(-evidence, axis=1, kind="stable")[:, :5]
        outputs = [self.outputs[item.label] for item in items]
        tables = []
        for name, reducer in reducers.items():
            rebuilt = reducer.inverse(reducer.scores(features.map))
            approximate = self.split.logits(features, rebuilt).cpu().numpy()
            theirs = self.readout.evidence(approximate)
            columns = {
                "item": [item.id for item in items],
                "target": [item.label for item in items],
                "condition": name,
                "agrees": theirs.argmax(1) == top_five[:, 0],
                "agrees_top5": np.take_along_axis(theirs, top_five, 1).argmax(1) == 0,
                "logit": logits[each, outputs],
                "rebuilt_logit": approximate[each, outputs],
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)


def matched_correlation(first: Tensor, second: Tensor, any_sign: bool) -> float:
    """The mean correlation of two sets of scores (rows x concepts), in their best pairing."""
    a, b = (torch.nn.functional.normalize(s - s.mean(0), dim=0) for s in (first, second))
    correlations = (a.T @ b).cpu().numpy()
    correlations = np.abs(correlations) if any_sign else correlations
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def strongest(maps: np.ndarray, count: int) -> np.ndarray:
    """Concepts x `count`: the images, of images x rows x columns x concepts, that score highest.

    An image in which a concept is absent gives way to the best one.
    """
    scores = maps.mean((1, 2)).T
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    present = np.take_along_axis(maps.any((1, 2)).T, order, 1)
    return np.where(present, order, order[:, :1])
