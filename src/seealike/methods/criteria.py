"""How well two activations match, and how well unrelated images match by chance."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from seealike.methods.spool import column_blocks

MEASURES = ("spearman", "pearson", "snr")


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks about their mean. Ties, such as a ReLU's zeros, share their average."""
    order = np.argsort(values)
    ordered = values[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    counts = np.diff(starts, append=len(values))
    ranks = np.empty(len(values), np.float32)
    ranks[order] = np.repeat(starts + (counts - len(values)) / 2, counts)
    return ranks


def _correlations(gram: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.diag(gram))
    scale = np.outer(lengths, lengths)
    return np.divide(gram, scale, out=np.zeros_like(gram), where=scale > 0)


def _snr(energy: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The paper's 10 log10 of a ratio of norms, from squared norms: half the usual decibels."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 5 * np.log10(energy / error)


def similarity(reference: np.ndarray, other: np.ndarray) -> dict[str, float]:
    """The three measures, which are 0 if either side is all zeros, and the relative error."""
    pair = np.stack([reference, other]).astype(np.float64)
    energy, error = pair[0] @ pair[0], np.square(pair[0] - pair[1]).sum()
    relative = float(np.sqrt(error / energy)) if energy else np.nan
    if not pair.any(axis=1).all():
        return dict.fromkeys(MEASURES, 0.0) | {"error": relative}
    ranks = np.stack([_centred_ranks(reference), _centred_ranks(other)]).astype(np.float64)
    pair -= pair.mean(axis=1, keepdims=True)
    return {
        "spearman": _correlations(ranks @ ranks.T)[0, 1],
        "pearson": _correlations(pair @ pair.T)[0, 1],
        "snr": float(_snr(energy, error)),
        "error": relative,
    }


def null_maxima(activations: Iterable[np.ndarray], count: int, scratch: Path) -> dict[str, float]:
    """Each measure's maximum over all pairs of `count` images, from two matrix products.

    The activations wait in a temporary file under `scratch`, so memory does not limit `count`.
    """
    activations = iter(activations)
    workers = min(os.cpu_count() or 1, 16)
    means: list[float] = []

    def ranks_and_values() -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(workers) as pool:
            while batch := list(islice(activations, 4 * workers)):
                for values, ranks in zip(batch, pool.map(_centred_ranks, batch), strict=True):
                    means.append(values.mean(dtype=np.float64))
                    yield from (ranks, values - np.float32(means[-1]))

    grams, width = np.zeros((2, count, count)), 0
    for block in column_blocks(ranks_and_values(), scratch):
        width += block.shape[1]
        for gram, rows in zip(grams, (block[::2], block[1::2]), strict=True):
            gram += rows @ rows.T

    products = grams[1] + width * np.outer(means, means)
    energy = np.diag(products)
    snr = _snr(energy[:, None], np.maximum(energy[:, None] + energy - 2 * products, 0))
    snr[np.outer(energy, energy) == 0] = 0
    pairs = ~np.eye(count, dtype=bool)
    measures = (_correlations(grams[0]), _correlations(grams[1]), snr)
    return {name: float(m[pairs].max()) for name, m in zip(MEASURES, measures, strict=True)}
