"""Finding concepts in features: NMF, semi-NMF, PCA and K-means, on the features' own device.

Every fit iterates on a low-rank sketch of the rows, and then finishes on the rows themselves. So
it reads them about ten times, not hundreds. Inside, scores are concepts x rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from seealike.core.errors import Unsupported

ITERATIONS = 200  # at most, on the sketch
FINISHING = 3  # iterations on the rows themselves
TINY = 1e-20


@dataclass(frozen=True)
class Reducer:
    """A row is about `mean + scores @ vectors`. Only PCA has a mean other than zero."""

    kind: str
    vectors: Tensor  # concepts x channels
    mean: Tensor

    def scores(self, rows: Tensor) -> Tensor:
        """How much of each concept is in each row. The last axis of `rows` is the channels."""
        flat = rows.reshape(-1, rows.shape[-1])
        if self.kind == "pca":
            scores = self.vectors @ (flat - self.mean).T
        elif self.kind == "kmeans":
            scores = _members(flat, self.vectors)
        else:
            scores = _non_negative_scores(flat, self.vectors)
        return scores.T.reshape(*rows.shape[:-1], len(self.vectors))

    def inverse(self, scores: Tensor) -> Tensor:
        return scores @ self.vectors + self.mean


class _Descent:
    """Coordinate descent on the rows of a non-negative factor, in place (Cichocki's HALS)."""

    def __init__(self, factor: Tensor) -> None:
        self.factor, self._rows = factor, factor.unbind()
        self._spare = torch.empty_like(factor[0])

    def sweep(self, gram: Tensor, products: Tensor, times: int = 1) -> None:
        """`gram` and `products` are the other factor times itself, and times the data."""
        scale = gram.diagonal().clamp_min(TINY)[:, None]
        # A row whose partner is all zeros stays as it is, so that the pair can come back to life.
        best = torch.where(scale > TINY, products / scale, self.factor)
        steps = list(zip(self._rows, best, (gram / scale).fill_diagonal_(0), strict=True))
        columns = self.factor.T
        for row, alone, others in steps * times:
            torch.addmv(alone, columns, others, alpha=-1, out=self._spare)
            torch.clamp_min(self._spare, 0, out=row)


def _inverse(gram: Tensor) -> Tensor:
    """Of a small matrix, in double precision, which not every GPU has."""
    return torch.linalg.pinv(gram.cpu().double(), rtol=1e-7, hermitian=True).to(gram)


def _non_negative_scores(rows: Tensor, vectors: Tensor) -> Tensor:
    gram, products = vectors @ vectors.T, vectors @ rows.T
    descent = _Descent((_inverse(gram) @ products).clamp_min(0))
    for _ in range(ITERATIONS):
        before = descent.factor.clone()
        descent.sweep(gram, products, times=5)
        if (descent.factor - before).norm() <= 1e-5 * before.norm():
            break
    return descent.factor


def _members(rows: Tensor, centres: Tensor) -> Tensor:
    """Which centre is nearest to each row, as ones and zeros."""
    distances = torch.addmm(centres.square().sum(1), rows, centres.T, alpha=-2)
    return F.one_hot(distances.argmin(1), len(centres)).T.to(rows)


def _lloyd(rows: Tensor, centres: Tensor, iterations: int) -> Tensor:
    for _ in range(iterations):
        members, before = _members(rows, centres), centres
        sizes = members.sum(1, keepdim=True)
        centres = torch.where(sizes > 0, members @ rows / sizes, centres)
        if torch.equal(centres, before):
            break
    return centres


def _principal(coordinates: Tensor) -> Tensor:
    """The rotation that orders the columns by their length, the longest first."""
    gram = (coordinates.T @ coordinates).cpu().double()
    return torch.linalg.eigh(gram).eigenvectors.flip(1).to(coordinates)


class Factorization:
    """`count` concepts of `rows` (positions x channels). The reducers share one sketch."""

    def __init__(self, rows: Tensor, count: int, rng: np.random.Generator) -> None:
        if count > min(rows.shape):
            raise Unsupported(
                f"{count} concepts are more than the stage's {rows.shape[1]:,} channels or the "
                f"{len(rows):,} positions in the images. Ask for {min(rows.shape)} or fewer."
            )
        self.rows, self.count, self.rng = rows, count, rng
        # A randomised SVD (Halko et al. 2011): rows are about `coordinates @ axes`.
        width = min(2 * count + 28, *rows.shape)
        basis = torch.from_numpy(rng.standard_normal((rows.shape[1], width))).to(rows)
        for _ in range(2):
            basis = torch.linalg.qr(((rows @ basis).T @ rows).T.cpu()).Q.to(rows)
        coordinates = rows @ basis
        rotation = _principal(coordinates)
        self.coordinates, self.axes = coordinates @ rotation, (basis @ rotation).T

    def fit(self, kind: str) -> Reducer:
        fits: dict[str, Callable[[], Tensor]] = {
            "nmf": self._nmf,
            "semi_nmf": self._semi_nmf,
            "pca": self._pca,
            "kmeans": lambda: _lloyd(self.rows, self._centres @ self.axes, FINISHING),
        }
        mean = self.rows.mean(0) if kind == "pca" else torch.zeros_like(self.rows[0])
        return Reducer(kind, fits[kind]().contiguous(), mean)

    def _pca(self) -> Tensor:
        centred = self.coordinates - self.coordinates.mean(0)
        rotation = _principal(centred)[:, : self.count]
        # An axis has no sign of its own. It is made to point to its rare, strong scores.
        skew = (centred @ rotation).pow(3).sum(0)
        return torch.where(skew < 0, -rotation, rotation).T @ self.axes

    @cached_property
    def _centres(self) -> Tensor:
        """K-means in the sketch, from a greedy k-means++ start."""
        points = self.coordinates
        lengths = points.square().sum(1)

        def distances(chosen: list[int]) -> Tensor:
            far = torch.addmm(lengths, points[chosen], points.T, alpha=-2) + lengths[chosen, None]
            return far.clamp_min(0)

        chosen = [int(self.rng.integers(len(points)))]
        nearest = distances(chosen)[0]
        while len(chosen) < self.count:
            odds = nearest.cpu().double().numpy() + TINY
            tried = self.rng.choice(len(points), 2 + int(math.log(self.count)), p=odds / odds.sum())
            outcomes = torch.minimum(distances(tried.tolist()), nearest)
            best = int(outcomes.sum(1).argmin())
            chosen.append(int(tried[best]))
            nearest = outcomes[best]
        return _lloyd(points, points[chosen], ITERATIONS)

    def _nndsvda(self) -> tuple[Tensor, Tensor]:
        """Boutsidis and Gallopoulos's (2008) start, with the mean in the place of its zeros."""
        pair = (self.coordinates.T[: self.count], self.axes[: self.count])
        sides = [torch.stack([factor, -factor]).clamp_min(0) for factor in pair]
        lengths = [side.norm(dim=2, keepdim=True).clamp_min(TINY) for side in sides]
        size = lengths[0] * lengths[1]
        parts = [side / length * size.sqrt() for side, length in zip(sides, lengths, strict=True)]
        larger = [torch.where(size[0] >= size[1], part[0], part[1]) for part in parts]
        mean = self.coordinates.mean(0) @ self.axes.mean(1)
        scores, vectors = (torch.where(part > 1e-6, part, mean).contiguous() for part in larger)
        return scores, vectors

    def _nmf(self) -> Tensor:
        if self.rows.min() < 0:
            share = (self.rows < 0).float().mean()
            raise Unsupported(
                f"NMF cannot take negative features, and {share:.0%} of these are. Use semi_nmf."
            )
        scores, vectors = self._nndsvda()
        of_scores, of_vectors = _Descent(scores), _Descent(vectors)
        sketch, checked = self.coordinates.T.contiguous(), vectors.clone()
        for iteration in range(1, ITERATIONS + 1):
            of_scores.sweep(vectors @ vectors.T, vectors @ self.axes.T @ sketch)
            of_vectors.sweep(scores @ scores.T, scores @ sketch.T @ self.axes)
            if iteration % 10 == 0:
                if (vectors - checked).norm() <= 1e-3 * checked.norm():
                    break
                checked = vectors.clone()
        for _ in range(FINISHING):
            of_scores.sweep(vectors @ vectors.T, vectors @ self.rows.T, times=3)
            of_vectors.sweep(scores @ scores.T, scores @ self.rows, times=3)
        return vectors

    def _semi_nmf(self) -> Tensor:
        """The multiplicative rule of Ding, Li and Jordan (2010), from K-means."""
        sketch = self.coordinates.T.contiguous()
        scores = _members(self.coordinates, self._centres).contiguous() + 0.2
        for _ in range(ITERATIONS):
            vectors = _inverse(scores @ scores.T) @ (scores @ sketch.T)
            gram, products = vectors @ vectors.T, vectors @ sketch
            up = torch.addmm(products.relu(), (-gram).relu(), scores)
            down = torch.addmm(products.neg_().relu_(), gram.relu(), scores)
            # The floor keeps scores from sinking to denormal numbers, which are slow.
            scores.mul_(up.div_(down.add_(1e-9)).sqrt_()).clamp_min_(1e-12)
        return _inverse(scores @ scores.T) @ (scores @ self.rows)
