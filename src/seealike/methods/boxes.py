"""The boxes of a score map at every threshold, as Choe et al. (2020) take them.

Their evaluator traces contours anew at each threshold. Here the pixels are sorted once and join
their regions level by level, which gives the same boxes in one sweep.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

LEVELS = 255  # at level T, the foreground is where floor(255 * score) > T
# The eight neighbours, clockwise from the east. The even ones share an edge.
DOWN = np.array([0, 1, 1, 1, 0, -1, -1, -1])
RIGHT = np.array([1, 1, 0, -1, -1, -1, 0, 1])

# A row of the table of regions. Row 0 stands for no region.
LEFT, TOP, FAR, BOTTOM, FIRST, PARENT, AREA = range(7)

compiled = njit(cache=True, nogil=True)


def sweep(scores: np.ndarray, truth: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...]:
    """For each level: the largest contour's box, its best IoU, and the best of all contours."""
    return _sweep(np.ascontiguousarray(scores, float), np.array(truth, np.int64).reshape(-1, 4))


@compiled
def _levels(scores: np.ndarray) -> tuple[np.ndarray, int]:
    """The map's levels in a frame of -1, and the highest at which a hole can begin.

    A hole begins at a pixel that no neighbour is below.
    """
    padded, last = np.full((len(scores) + 2, scores.shape[1] + 2), -1, np.int16), -1
    for y in range(len(scores)):
        row, levels = scores[y], padded[y + 1, 1:-1]
        for x in range(len(row)):
            levels[x] = 255 * row[x]
        if 0 < y < len(scores) - 1:
            above, below, left, right = scores[y - 1, 1:], scores[y + 1, 1:], row, row[2:]
            inner, levels = row[1:], levels[1:]
            for x in range(len(right)):
                here = inner[x]
                lowest = (here <= above[x]) & (here <= below[x])
                lowest &= (here <= left[x]) & (here <= right[x])
                last = max(last, levels[x] if lowest else -1)
    return padded, last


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
        way = (way + 5) & 7
        for _ in range(8):
            if padded[np.uint64(y + DOWN[way]), np.uint64(x + RIGHT[way])] > level:
                break
            way = (way + 1) & 7
        else:
            return 0  # a lone pixel
        if y == y0 and x == x0:
            if way == opening:
                return abs(area)
            opening = way if opening < 0 else opening
        area += x * DOWN[way] - y * RIGHT[way]
        y, x = y + DOWN[way], x + RIGHT[way]


@compiled
def _root(regions: np.ndarray, label: int) -> int:
    while regions[label, PARENT] != label:
        regions[label, PARENT] = regions[regions[label, PARENT], PARENT]
        label = regions[label, PARENT]
    return label


@compiled
def _join(regions: np.ndarray, labels: tuple[int, ...]) -> int:
    """Make one region of those that have these labels."""
    one = _root(regions, max(labels))
    for label in labels:
        other = _root(regions, label)
        if other and other != one:
            one, other = min(one, other), max(one, other)
            regions[other, PARENT] = one
            for column in (LEFT, TOP, FIRST):
                regions[one, column] = min(regions[one, column], regions[other, column])
            for column in (FAR, BOTTOM, AREA):
                regions[one, column] = max(regions[one, column], regions[other, column])
    return one


@compiled
def _grow(
    pixels: np.ndarray, width: int, corners: bool, labels: np.ndarray, regions: np.ndarray,
    roots: np.ndarray, count: int,
) -> int:  # fmt: skip
    """Add pixels to the regions, and return how many of `roots` are in use.

    A pixel is its row, shifted by 16 bits, and its column. Unsigned indices spare numba its test
    for negative ones.
    """
    one, row = np.uint64(1), np.uint64(width)
    for place in pixels:
        y, x = place >> 16, place & 0xFFFF
        pixel = np.uint64(y * width + x)
        above, below = pixel - row, pixel + row
        a, b, c, d = labels[above], labels[below], labels[pixel - one], labels[pixel + one]
        e = f = g = h = a
        if corners:
            e, f = labels[above - one], labels[above + one]
            g, h = labels[below - one], labels[below + one]
        # Nearly every pixel touches one region alone, which is found without a branch.
        mine = a | b | c | d | e | f | g | h
        odd = False
        for beside in (a, b, c, d, e, f, g, h):
            odd |= (beside != 0) & (beside != mine)
        if mine == 0:
            regions[0, AREA] += 1  # counts the labels given out
            roots[count] = mine = regions[0, AREA]
            count += 1
            regions[mine, LEFT] = regions[mine, FAR] = x - 1
            regions[mine, TOP] = regions[mine, BOTTOM] = y - 1
            regions[mine, FIRST], regions[mine, PARENT] = y * width + x, mine
            regions[mine, AREA] = 0
        elif odd or regions[np.uint64(mine), PARENT] != mine:
            mine = _join(regions, (a, b, c, d, e, f, g, h))
        labels[pixel], own = mine, np.uint64(mine)
        if y * width + x < regions[own, FIRST]:
            regions[own, TOP], regions[own, FIRST] = y - 1, y * width + x
        if x - 1 < regions[own, LEFT]:
            regions[own, LEFT] = x - 1
        if x - 1 > regions[own, FAR]:
            regions[own, FAR] = x - 1
        if y - 1 > regions[own, BOTTOM]:
            regions[own, BOTTOM] = y - 1
    kept = 0
    for root in roots[:count]:
        if regions[root, PARENT] == root:
            roots[kept] = root
            kept += 1
    return kept


@compiled
def _largest(padded: np.ndarray, level: int, regions: np.ndarray, roots: np.ndarray) -> int:
    """The region whose contour holds the most. A tie goes to the later in raster order.

    An area can only grow, and never beyond its box, so few contours need to be traced again.
    """
    winner = roots[0]
    for root in roots:
        if regions[root, AREA] > regions[winner, AREA]:
            winner = root
    leader, traced = winner, False
    for root in roots:
        width = regions[root, FAR] - regions[root, LEFT]
        bound = 2 * width * (regions[root, BOTTOM] - regions[root, TOP])
        if root != leader and bound >= regions[winner, AREA] and not traced:
            regions[leader, AREA] = _contour_area(padded, level, regions[leader, FIRST])
            traced = True
        if root != leader and bound >= regions[winner, AREA]:
            area = regions[root, AREA] = _contour_area(padded, level, regions[root, FIRST])
            if (area, regions[root, FIRST]) > (regions[winner, AREA], regions[winner, FIRST]):
                winner = root
    return winner


@compiled
def _sorted(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the pixels of value v are order[ends[v] : ends[v + 1]]."""
    ends = np.zeros(LEVELS + 2, np.int64)
    for value in padded.ravel():
        ends[np.uint64(value + 1)] += 1
    ends = ends.cumsum()
    order, filled = np.empty(padded.size, np.int32), ends.copy()
    for y in range(len(padded) - 1, -1, -1):
        for x in range(padded.shape[1] - 1, -1, -1):
            value = np.uint64(padded[np.uint64(y), np.uint64(x)] + 1)
            filled[value] -= 1
            order[np.uint64(filled[value])] = y << 16 | x
    return order, ends


@compiled
def _sweep(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    padded, last_hole = _levels(scores)
    width = padded.shape[1]
    last_x, last_y = width - 3, len(padded) - 3
    order, ends = _sorted(padded)
    labels, roots = np.zeros(padded.size, np.int32), np.empty(padded.size, np.int32)
    regions = np.empty((padded.size, AREA + 1), np.int32)
    largest = np.zeros((LEVELS, 4), np.int64)
    of_largest, of_any = np.zeros(LEVELS), np.zeros(LEVELS)

    regions[0], count = 0, 0
    for level in range(LEVELS - 1, -1, -1):
        arriving = order[ends[level + 1] : ends[level + 2]]
        count = _grow(arriving, width, True, labels, regions, roots, count)
        winner = _largest(padded, level, regions, roots[:count]) if count else 0
        for root in roots[:count]:
            x0, y0, x1, y1 = regions[root, :FIRST]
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
    labels[:], regions[0], count = 0, 0, 0
    for level in range(LEVELS):
        arriving = order[ends[level] : ends[level + 1]]
        count, holes = _grow(arriving, width, False, labels, regions, roots, count), 0
        for root in roots[:count]:
            x0, y0, x1, y1 = regions[root, :FIRST]
            if x0 > 0 and y0 > 0 and x1 < last_x and y1 < last_y:
                x1, y1 = min(x1 + 2, last_x), min(y1 + 2, last_y)
                of_any[level] = max(of_any[level], _best_iou(x0 - 1, y0 - 1, x1, y1, truth))
                holes += 1
        if level >= last_hole and not holes:
            break
    return largest, of_largest, of_any
