"""Whether two observers err on the same images (Geirhos et al. 2020), with its uncertainty."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from seealike.stats.bootstrap import Bootstrap, t_quantile

Pairs = tuple[np.ndarray, np.ndarray]  # the two columns of each pair


def kappa(a: np.ndarray, b: np.ndarray, differ: np.ndarray) -> np.ndarray:
    """From two accuracies, and the share of images on which just one of the two is right.

    NaN where it is 0/0: both always right, or both always wrong.
    """
    expected = a + b - 2 * a * b
    return 1 - differ / np.where(expected > 1e-12, expected, np.nan)


def agreement(
    bootstrap: Bootstrap, items: Sequence[str], correct: np.ndarray, pairs: Pairs
) -> dict[str, np.ndarray]:
    """Each metric as draws x pairs, from an items x observers array of one condition."""
    left, right = pairs
    columns = np.hstack([correct, correct[:, left] & correct[:, right]])
    accuracy, both = np.hsplit(bootstrap.totals(items, columns) / len(items), [correct.shape[1]])
    a, b = accuracy[:, left], accuracy[:, right]
    differ = a + b - 2 * both
    return {
        "error_consistency": kappa(a, b, differ),
        "max_error_consistency": kappa(a, b, np.abs(a - b)),
        "observed_consistency": 1 - differ,
        "accuracy_difference": (a - b) ** 2,
    }


def mean_of_defined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over a list of arrays, skipping NaN."""
    stacked = np.stack(arrays)
    with np.errstate(invalid="ignore"):
        return np.nansum(stacked, axis=0) / np.isfinite(stacked).sum(0)


def over_observers(
    values: np.ndarray,
    members: np.ndarray,
    people: Bootstrap | None,
    sizes: np.ndarray | None = None,
) -> np.ndarray:
    """Draws of the mean over columns, for a claim about other images and other people.

    `values` has a row per image resample and a column per observer or pair; `sizes` weights its
    cells. `members` is people x columns, true where a person is part of one. `people` resamples
    them; without it they are held fixed.

    Resampling both at once would count trial-to-trial noise three times (Owen 2007). So people
    are drawn apart, by their jackknife influence, less the noise that the image draws have too.
    """
    sizes = np.isfinite(values) if sizes is None else sizes
    sums, k = np.where(sizes > 0, values, 0) * sizes, len(members)
    with np.errstate(invalid="ignore", divide="ignore"):
        images = sums.sum(1) / sizes.sum(1)
        if people is None or k < 2 or np.isnan(images[0]):
            return images
        others = (~members).T.astype(float)
        influence = np.nan_to_num(images[:, None] - (sums @ others) / (sizes @ others))
    influence -= influence.mean(1, keepdims=True)
    variance, noise = (
        np.square(influence[0]).sum(),
        np.square(influence - influence[0]).sum(1).mean(),
    )
    # The noise is known well, but a few people give only a rough idea of their spread: widen it
    # as Student's t does.
    widening = (t_quantile(k) / special.ndtri(0.975)) ** 2
    if variance * widening <= noise:
        return images
    scale = np.sqrt((widening - noise / variance) * (k - 1) / k)
    return images + scale * ((people.counts - 1.0) @ influence[0])
