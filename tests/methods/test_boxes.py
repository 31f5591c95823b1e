import cv2
import numpy as np
import pytest
from scipy import ndimage

from seealike.methods.boxes import sweep


def iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0]) + 1) * max(
        0, min(a[3], b[3]) - max(a[1], b[1]) + 1
    )
    return shared / (sum((x1 - x0 + 1) * (y1 - y0 + 1) for x0, y0, x1, y1 in (a, b)) - shared)


def contour_boxes(scores, level):
    """The boxes by OpenCV's contour tracing, the largest first."""
    foreground = ((scores * 255).astype(np.uint8) > level).astype(np.uint8)
    contours = cv2.findContours(foreground, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangles = map(cv2.boundingRect, sorted(contours, key=lambda c: -cv2.contourArea(c)))
    height, width = scores.shape
    boxes = [(x, y, min(x + w, width - 1), min(y + h, height - 1)) for x, y, w, h in rectangles]
    return boxes or [(0, 0, 0, 0)]


def drawn(*blocks, cleared=None):
    scores = np.zeros((12, 12))
    for top, bottom, left, right in blocks:
        scores[top : bottom + 1, left : right + 1] = 1
    if cleared:
        scores[cleared[0] : cleared[1] + 1, cleared[2] : cleared[3] + 1] = 0
    return scores


@pytest.mark.parametrize(
    ("scores", "largest", "others"),
    [
        (drawn((2, 8, 3, 9), cleared=(4, 6, 5, 7)), (3, 2, 10, 9), [(4, 3, 9, 8)]),
        (drawn((0, 0, 0, 10), (5, 6, 5, 6)), (5, 5, 7, 7), [(0, 0, 11, 1)]),
        (drawn((8, 11, 8, 11)), (8, 8, 11, 11), []),
        (drawn((1, 2, 1, 2), (3, 4, 3, 4)), (1, 1, 5, 5), []),
        (drawn(), (0, 0, 0, 0), []),
    ],
    ids=["hole", "line has no area", "clipped", "corner contact", "empty"],
)
def test_published_vectors(scores, largest, others):
    assert tuple(sweep(scores, [largest])[0][127]) == largest
    for box in (largest, *others):
        _, of_largest, of_any = sweep(scores, [box])
        assert of_any[127] == 1
        assert (of_largest[127] == 1) == (box == largest)


@pytest.mark.parametrize("seed", range(24))
def test_every_level_equals_opencv(seed):
    rng = np.random.default_rng(seed)
    shape = (224, 224) if seed < 3 else tuple(rng.integers(4, 40, 2))
    scores = ndimage.gaussian_filter(rng.random(shape), 9 if seed < 3 else seed % 3)
    scores = (scores - scores.min()) / np.ptp(scores)
    corners = np.sort(rng.integers(0, min(shape), (3, 2, 2)), axis=1)
    truth = [tuple(box) for box in corners.reshape(3, 4)]

    largest, of_largest, of_any = sweep(scores, truth)

    for level in range(255):
        boxes = contour_boxes(scores, level)
        assert tuple(largest[level]) == boxes[0]
        assert of_largest[level] == max(iou(boxes[0], true) for true in truth)
        assert of_any[level] == max(iou(box, true) for box in boxes for true in truth)
