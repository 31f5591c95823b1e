"""Voxel-wise ridge regression, as Kell et al. (2018) and Feather et al. (2023) use it for sound."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from seealike.core.errors import SeealikeError
from seealike.core.keys import rng_for
from seealike.stimuli.recordings import Recordings

SPLITS = 10
FEWEST_SOUNDS = 40
# The least reliabilities that a score is divided by: those that 83 and 82 sounds tell from 0.
VOXEL_FLOOR, PREDICTION_FLOOR = 0.182, 0.183
DECADES = 8  # of penalties on each side of the features' scale; beyond, predictions only shrink


def _centred(columns: np.ndarray) -> np.ndarray:
    shifted = columns - columns[0]  # so that a constant becomes exactly 0
    return shifted - shifted.mean(axis=0)


def correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pearson's r of each pair of columns. It is 0 where either is constant."""
    a, b = _centred(a), _centred(b)
    scale = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
    return np.divide((a * b).sum(axis=0), scale, out=np.zeros(scale.shape), where=scale > 0)


def reliability(scans: np.ndarray) -> np.ndarray:
    """Of the mean of sounds x voxels x scans: the median r between scans, by Spearman-Brown."""
    count = scans.shape[2]
    pairs = [correlation(scans[..., a], scans[..., b]) for a, b in combinations(range(count), 2)]
    r = np.median(pairs, axis=0).clip(min=0)  # the formula turns a very negative r into a large one
    return count * r / (1 + (count - 1) * r)


class Ridge:
    """Ridge regression with an intercept on one split, for any number of targets.

    Each target takes the power of ten that leaves the least leave-one-out error. One
    decomposition of the training sounds' products serves all targets and penalties.
    """

    def __init__(self, train: np.ndarray, test: np.ndarray) -> None:
        centre = train.mean(axis=0)
        train, test = train - centre, test - centre
        # Working among the vectors that sum to 0 leaves the intercept unpenalised.
        zero_sum = np.linalg.svd(np.ones((1, len(train))))[2][1:].T
        values, vectors = np.linalg.eigh(zero_sum.T @ (train @ train.T) @ zero_sum)
        self.values, self.basis = values.clip(min=0), zero_sum @ vectors
        self.reach = test @ train.T @ self.basis
        scale = np.round(np.log10(self.values.max() or 1))
        self.penalties = 10 ** (scale + np.arange(DECADES, -DECADES - 1, -1))

    def predict(self, targets: np.ndarray) -> np.ndarray:
        """The test sounds' predictions, less the training mean, for sounds x targets."""
        loadings = self.basis.T @ _centred(targets)
        errors = []
        for penalty in self.penalties:
            inverse = self.basis / (self.values + penalty)
            left_out = (inverse / (inverse * self.basis).sum(axis=1, keepdims=True)) @ loadings
            errors.append(np.einsum("ij,ij->j", left_out, left_out))
        chosen = self.penalties[np.argmin(errors, axis=0)]
        return self.reach @ (loadings / (self.values[:, None] + chosen))


def explained_variance(features: np.ndarray, scans: np.ndarray, trains: np.ndarray) -> np.ndarray:
    """Each voxel's noise-corrected r squared: the median over splits, the rows of `trains`."""
    found = []
    for train in trains:
        ridge, known = Ridge(features[train], features[~train]), scans[train]
        r = correlation(ridge.predict(known.mean(axis=2)), scans[~train].mean(axis=2))
        by_scan = np.stack([ridge.predict(scan) for scan in np.moveaxis(known, 2, 0)], axis=2)
        voxel = reliability(known).clip(min=VOXEL_FLOOR)
        found.append(r**2 / voxel / reliability(by_scan).clip(min=PREDICTION_FLOOR))
    return np.median(found, axis=0)


def complete_voxels(recordings: Recordings) -> np.ndarray:
    """Which voxels have every scan of every sound. As in the papers, only those are used."""
    complete = ~np.isnan(recordings.responses).any(axis=(0, 2))
    if len(recordings.files) < FEWEST_SOUNDS:
        raise SeealikeError(f"The regression needs {FEWEST_SOUNDS} sounds; the papers had 165.")
    for region, units in recordings.regions.items():
        if len(set(recordings.participants[units[complete[units]]])) < 2:
            raise SeealikeError(
                f"The stage is chosen on other participants, so '{region}' needs two with voxels "
                "that have every scan. Name each voxel's `participant` in units.csv."
            )
    return complete


def by_participant(features: np.ndarray, recordings: Recordings, seed: int = 0) -> pd.DataFrame:
    """For one stage's sounds x features, the median voxel of each region and participant."""
    count, features = len(recordings.files), np.asarray(features, np.float64)
    if features.ndim != 2 or len(features) != count or not np.isfinite(features).all():
        raise SeealikeError(f"Features must be finite, with a row for each of the {count} sounds.")
    complete = complete_voxels(recordings)
    scans = recordings.responses[:, complete]
    rank = np.argsort(np.argsort(recordings.contents))  # so that the order of rows plays no part
    draws = [rng_for(seed, "sounds", split).permutation(count)[rank] for split in range(SPLITS)]
    voxels = pd.DataFrame(
        {
            "participant": recordings.participants[complete],
            "value": explained_variance(features, scans, np.array(draws) < (count + 1) // 2),
            "reliability": reliability(scans),
        },
        index=np.flatnonzero(complete),
    )
    medians = {
        region: voxels[voxels.index.isin(units)].groupby("participant").median()
        for region, units in recordings.regions.items()
    }
    return pd.concat(medians, names=["region"]).reset_index()


def held_out(rows: pd.DataFrame) -> tuple[str, pd.Series]:
    """For one region's rows: the stage most often chosen, and each participant's value at the
    stage that is best for the others."""
    table = rows.pivot(index="participant", columns="stage", values="value")[rows["stage"].unique()]
    chosen = (table.sum() - table).idxmax(axis=1)
    values = pd.Series({person: table.loc[person, stage] for person, stage in chosen.items()})
    return max(table.columns, key=Counter(chosen).__getitem__), values
