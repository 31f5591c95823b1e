"""Deleting square cells of a picture (Brendel and Bethge 2019)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Fill = Literal["patch_mean", "dataset_mean", "grey", "black", "white"]
COLOURS = {
    "dataset_mean": (124, 116, 104),  # of ImageNet
    "grey": (128, 128, 128),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
}


def cell_sums(values: np.ndarray, cell: int) -> np.ndarray:
    """Sums over each cell of a rows x columns x channels array, by channel, in raster order."""
    side = len(values) // cell
    return values.reshape(side, cell, side, cell, -1).sum((1, 3)).reshape(side * side, -1)


class Masker:
    """Fills cells of one 8-bit picture, in pixel space and on every channel."""

    def __init__(self, pixels: np.ndarray, cell: int, fill: Fill) -> None:
        self.pixels, self.cell = pixels, cell
        self.side = len(pixels) // cell
        self.cells = self.side**2
        if fill == "patch_mean":
            self.colours = np.rint(cell_sums(pixels, cell) / cell**2).astype(np.uint8)
        else:
            self.colours = np.tile(np.array(COLOURS[fill], np.uint8), (self.cells, 1))

    def __call__(self, cells: Sequence[int] | np.ndarray) -> np.ndarray:
        """The picture without these cells, which count from 0 in raster order."""
        masked = self.pixels.copy()
        rows, columns = np.divmod(cells, self.side)
        grid = masked.reshape(self.side, self.cell, self.side, self.cell, 3)
        grid[rows, :, columns] = self.colours[cells, None, None]
        return masked


def most_important_first(importance: np.ndarray) -> np.ndarray:
    """Cells by falling importance, with its sign; ties in raster order."""
    return np.argsort(-importance, kind="stable")


def spaced_cells(side: int) -> np.ndarray:
    """The cells in every other row and every other column, from the top left."""
    return np.arange(side * side).reshape(side, side)[::2, ::2].ravel()
