"""Showing where a concept is in a picture, as Zhang et al. (2021) do."""

import numpy as np
from scipy import ndimage

MEAN_COLOUR = np.array([124, 116, 104])  # ImageNet's, whatever the model
OUTLINE = (255, 0, 0)


def regions(maps: np.ndarray, signed: bool, size: int) -> np.ndarray:
    """Where each coarse map is above half its own peak. Signed maps first share one floor."""
    maps = (maps - maps.min() * signed).clip(0)
    maps = maps / (maps.max((1, 2), keepdims=True) + 1e-8)
    zoom = np.divide(size, maps.shape[1:])
    return (
        np.array([ndimage.zoom(m, zoom, order=1, mode="mirror", grid_mode=True) for m in maps])
        > 0.5
    )


def highlight(pixels: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The region outlined in red, and the rest faded."""
    shown = np.where(region[..., None], pixels, np.rint(0.2 * pixels + 0.8 * MEAN_COLOUR))
    shown[ndimage.binary_dilation(region, iterations=2) & ~region] = OUTLINE
    return shown.astype(np.uint8)


def highlighted(pictures: list[np.ndarray], maps: np.ndarray, reducer: str) -> list[np.ndarray]:
    """One concept in several pictures."""
    found = regions(maps, reducer == "pca", len(pictures[0]))
    return [highlight(*pair) for pair in zip(pictures, found, strict=True)]


def heated(pixels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A picture under a heat map of its own size, from 0 to 1."""
    from matplotlib import colormaps

    colours = colormaps["inferno"](np.arange(256), bytes=True)[:, :3] // 2
    return pixels // 2 + colours.take((256 * scores).astype(np.intp), axis=0, mode="clip")
