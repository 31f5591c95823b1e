"""The boxes of a score map at every threshold, as Choe et al. (2020) take them.

Their evaluator traces contours anew at each threshold. Here the pixels are sorted once and join
their regions level by level, which gives the same boxes in one sweep.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

LEVELS = 255  # at level T, the foreground is where floor(255 * score) > T
# The eight neighbours, clockwise from the east. The even ones share an edge.
DOWN = (0, 1, 1, 1, 0, -1, -1, -1)
RIGHT = (1, 1, 0, -1, -1, -1, 0, 1)

compiled = njit(cache=True, nogil=True)


def sweep(scores: np.ndarray, truth: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...]:
    """For each level: the largest contour's box, its best IoU, and the best of all contours."""
    padded = np.pad((255 * scores).astype(np.int16), 1, constant_values=-1)
    return _sweep(padded, np.array(truth, np.int64).reshape(-1, 4))


@compiled
def _best_iou(x0: int, y0: int, x1: int, y1: int, truth: np.ndarray) -> float:
    best = 0.0
    for index in range(len(truth)):
        left, top, right, bottom = truth[index]
        shared = max(0, min(x1, right) - max(x0, left) + 1)
        shared *= max(0, min(y1, bottom) - max(y0, top) + 1)
        areas = (x1 - x0 + 1) * (y1 - y0 + 1) + (right - left + 1) * (bottom - top + 1)
        best = max(best, shared / (areas - shared))
    return best


@compiled
def _contour_area(padded: np.ndarray, level: int, first: int) -> int:
    """Twice the area of the polygon through a region's border pixels, from its first pixel."""
    y0, x0 = divmod(first, padded.shape[1])
    y, x, way, opening, area = y0, x0, 2, -1, 0
    while True:
        way = (way + 5) % 8
        for _ in range(8):
            if padded[y + DOWN[way], x + RIGHT[way]] > level:
                break
            way = (way + 1) % 8
        else:
            return 0  # a lone pixel
        if y == y0 and x == x0:
            if way == opening:
                return abs(area)
            opening = way if opening < 0 else opening
        area += x * DOWN[way] - y * RIGHT[way]
        y, x = y + DOWN[way], x + RIGHT[way]


@compiled
def _root(parent: np.ndarray, pixel: int) -> int:
    while parent[pixel] != pixel:
        parent[pixel] = parent[parent[pixel]]
        pixel = parent[pixel]
    return pixel


@compiled
def _grow(
    pixels: np.ndarray, steps: np.ndarray, width: int, parent: np.ndarray, span: np.ndarray,
    roots: np.ndarray, count: int,
) -> int:  # fmt: skip
    """Add pixels to the regions, and return how many there are. A region's root is its first
    pixel in raster order, where `span` holds its left, top, right and bottom."""
    for pixel in pixels:
        parent[pixel] = mine = pixel
        y, x = divmod(pixel, width)
        span[pixel, 0], span[pixel, 1], span[pixel, 2], span[pixel, 3] = x - 1, y - 1, x - 1, y - 1
        for step in steps:
            beside = parent[pixel + step]
            if beside < 0 or beside == mine:
                continue
            other = _root(parent, beside)
            if other != mine:
                mine, other = min(mine, other), max(mine, other)
                parent[other] = mine
                for side in range(2):
                    span[mine, side] = min(span[mine, side], span[other, side])
                    span[mine, side + 2] = max(span[mine, side + 2], span[other, side + 2])
        if mine == pixel:
            roots[count] = pixel
            count += 1
    kept = 0
    for root in roots[:count]:
        if parent[root] == root:
            roots[kept] = root
            kept += 1
    return kept


@compiled
def _sweep(padded: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width, values = padded.shape[1], padded.ravel()
    last_x, last_y = width - 3, len(padded) - 3
    # A counting sort: the pixels of value v are order[ends[v] : ends[v + 1]].
    ends = np.zeros(LEVELS + 2, np.int64)
    for value in values:
        ends[value + 1] += 1
    ends = ends.cumsum()
    order, filled = np.empty(len(values), np.int64), ends.copy()
    for pixel in range(len(values) - 1, -1, -1):
        filled[values[pixel] + 1] -= 1
        order[filled[values[pixel] + 1]] = pixel

    steps = np.array([DOWN[way] * width + RIGHT[way] for way in range(8)])
    parent, roots = np.full(len(values), -1, np.int64), np.empty(len(values), np.int64)
    span = np.empty((len(values), 4), np.int64)
    largest = np.zeros((LEVELS, 4), np.int64)
    of_largest, of_any = np.zeros(LEVELS), np.zeros(LEVELS)

    count = 0
    for level in range(LEVELS - 1, -1, -1):
        arriving = order[ends[level + 1] : ends[level + 2]]
        count = _grow(arriving, steps, width, parent, span, roots, count)
        most, winner = -1, -1
        for root in roots[:count]:
            x0, y0, x1, y1 = span[root]
            if 2 * (x1 - x0) * (y1 - y0) >= most:
                area = _contour_area(padded, level, root) if count > 1 else 0
                if area > most or (area == most and root > winner):  # a tie goes to the later
                    most, winner = area, root
            # The reference's far edge is one pixel too far. Published figures include that.
            x1, y1 = min(x1 + 1, last_x), min(y1 + 1, last_y)
            of_any[level] = max(of_any[level], _best_iou(x0, y0, x1, y1, truth))
            if winner == root:
                largest[level, 0], largest[level, 1] = x0, y0
                largest[level, 2], largest[level, 3] = x1, y1
        x0, y0, x1, y1 = largest[level]
        of_largest[level] = _best_iou(x0, y0, x1, y1, truth)
        of_any[level] = max(of_any[level], of_largest[level])

    # A hole is a region of background that does not reach the frame. Its contour lies around it.
    parent[:], count, edges = -1, 0, steps[::2].copy()
    for level in range(LEVELS):
        count = _grow(
            order[ends[level] : ends[level + 1]], edges, width, parent, span, roots, count
        )
        for root in roots[:count]:
            x0, y0, x1, y1 = span[root]
            if x0 > 0 and y0 > 0 and x1 < last_x and y1 < last_y:
                x1, y1 = min(x1 + 2, last_x), min(y1 + 2, last_y)
                of_any[level] = max(of_any[level], _best_iou(x0 - 1, y0 - 1, x1, y1, truth))
    return largest, of_largest, of_any
