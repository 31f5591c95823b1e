"""A 3 x 3 convolution in a quarter of the products: F(4 x 4, 3 x 3) of Lavin and Gray (2016).

Each 6 x 6 tile of the input is mixed into 36 points. Each point has a 1 x 1 convolution of its own,
and the results are mixed into 4 x 4 outputs. Both mixings are sparse matrices over the places of a
channels-last map, which is what `embedding_bag` multiplies by, on all threads.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

# For the interpolation points 0, 1, -1, 2, -2 and infinity.
INTO = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUT_OF = np.vander([0, 1, -1, 2, -2, 0], 4, increasing=True).T
OUT_OF[:, 5] = [0, 0, 0, 1]
POINTS = 36
EVERYWHERE = 7  # the point (1, 1), which every output takes once


def suits(weight: Tensor, stride: tuple[int, ...], dilation: tuple[int, ...], groups: int) -> bool:
    """Half precision would lose too much, and with few channels the mixing costs the most."""
    plain = (*stride, *dilation, groups) == (1,) * 5 and weight.shape[2:] == (3, 3)
    return plain and weight.dtype == torch.float32 and min(weight.shape[:2]) >= 48


def repays(images: int, channels: int, rows: int, columns: int) -> bool:
    """For outputs of this size: tiles are full enough, share the weights, and stay in the cache."""
    tiles = _tiles(rows) * _tiles(columns)
    return rows * columns >= 8 * tiles and images * tiles >= max(32, channels / 8) and tiles <= 1024


def weights(weight: Tensor) -> Tensor:
    """Those of the 1 x 1 convolution, which has a group for each point."""
    mixing = torch.from_numpy(np.kron(TAPS, TAPS)).float()
    return (mixing @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, weight.shape[1], 1, 1)


def biases(bias: Tensor) -> Tensor:
    return F.pad(bias, (EVERYWHERE * len(bias), (POINTS - 1 - EVERYWHERE) * len(bias)))


def convolve(
    inputs: Tensor, padding: tuple[int, ...], pointwise: Callable[[Tensor], Tensor]
) -> Tensor:
    """`pointwise` applies the convolution of `weights` and `biases`."""
    images, _, height, width = inputs.shape
    rows, columns = height + 2 * padding[0] - 2, width + 2 * padding[1] - 2
    most = 1 << (images - 1).bit_length()  # a smaller batch takes the start of a larger one's
    into, out_of = _mixings(most, height, width, *padding)
    tiles = into(inputs, inputs.shape[1], (images, _tiles(rows), _tiles(columns)), POINTS)
    products = pointwise(tiles)
    return out_of(products, products.shape[1] // POINTS, (images, rows, columns), 1)


def _tiles(size: int) -> int:
    return -(-size // 4)


class _Mixing(NamedTuple):
    """A sparse matrix, by rows."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    def __call__(self, maps: Tensor, channels: int, shape: tuple[int, ...], points: int) -> Tensor:
        starts = self.starts[: np.prod(shape) * points + 1]
        used = slice(int(starts[-1]))
        mixed = F.embedding_bag(
            self.columns[used],
            maps.permute(0, 2, 3, 1).reshape(-1, channels),
            starts,
            mode="sum",
            per_sample_weights=self.values[used],
            include_last_offset=True,
        )
        return mixed.view(*shape, -1).permute(0, 3, 1, 2)


def _along(size: int, padding: int) -> tuple[np.ndarray, np.ndarray]:
    """Both mixings for one axis. Padding and the last tile's overhang are left out of them."""
    outputs = size + 2 * padding - 2
    into = np.zeros((_tiles(outputs), 6, 4 * _tiles(outputs) + 2))
    for tile, part in enumerate(into):
        part[:, 4 * tile : 4 * tile + 6] = INTO
    out_of = np.kron(np.eye(len(into)), OUT_OF)[:outputs]
    return into.reshape(-1, into.shape[2])[:, padding : padding + size], out_of


@lru_cache(maxsize=256)
def _mixings(images: int, height: int, width: int, *padding: int) -> tuple[_Mixing, ...]:
    down, across = _along(height, padding[0]), _along(width, padding[1])
    into, out_of = (
        sparse.kron(sparse.csr_array(a), sparse.csr_array(b), "csr")
        for a, b in zip(down, across, strict=True)
    )
    by_tile = np.arange(into.shape[0]).reshape(len(down[0]) // 6, 6, -1, 6).swapaxes(1, 2).ravel()
    batched = (
        sparse.kron(sparse.identity(images), matrix, "csr")
        for matrix in (into[by_tile], out_of[:, by_tile])
    )
    return tuple(
        _Mixing(*map(torch.from_numpy, (m.indices, m.indptr, m.data.astype(np.float32))))
        for m in batched
    )
