"""Time MaxBoxAccV2 beside an OpenCV contour pass at each of 1,000 thresholds.

    python benchmarks/speed/boxes.py

The maps are ResNet-18's on the embedded sample. seealike's time includes MaxBoxAcc as well.
"""

import cv2
import numpy as np
import timing

import seealike
from seealike.methods.boxes import sweep
from seealike.methods.cam import class_maps
from seealike.methods.score_maps import score_map
from seealike.models.engine import Engine

parser = timing.parser(__doc__, images=72)
THRESHOLDS = np.arange(0, 1, 0.001)


def by_contours(scores, truth):
    levels, boxes, starts = (255 * scores).astype(np.uint8), [], []
    for threshold in THRESHOLDS:
        binary = cv2.threshold(levels, int(threshold * 255), 255, cv2.THRESH_BINARY)[1]
        contours = cv2.findContours(binary, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
        starts.append(len(boxes))
        boxes += [cv2.boundingRect(contour) for contour in contours] or [(0, 0, 0, 0)]
    near, size = np.hsplit(np.array(boxes), 2)
    far, (true_near, true_far) = np.minimum(near + size, 223), np.hsplit(np.array(truth[0]), 2)
    shared = (np.minimum(far, true_far) - np.maximum(near, true_near) + 1).clip(0).prod(1)
    union = (far - near + 1).prod(1) + (true_far - true_near + 1).prod() - shared
    return np.maximum.reduceat(shared / union, starts)


def by_sweep(scores, truth):
    return sweep(scores, truth)[2][(THRESHOLDS * 255).astype(int)]


def cases(count):
    items = seealike.load_images().items[:count]
    engine = Engine(seealike.load_model("resnet18.a1_in1k"))
    coarse, _ = class_maps(engine, [i.pixels("squash") for i in items], lambda _, r: r.argmax())
    return [(score_map(each), item.boxes) for each, item in zip(coarse, items, strict=True)]


def measure(method, maps, name=""):
    return timing.timed(lambda: [method(*case) for case in maps], len(maps), setting=name)


def rows(options):
    maps = timing.alone(cases, options.images)
    ours = timing.side(measure, by_sweep, maps)
    theirs = timing.side(measure, by_contours, maps, "OpenCV")
    np.testing.assert_array_equal(ours.answer, theirs.answer)
    yield timing.Row("MaxBoxAccV2 of one map", ours, theirs, 15, "same overlaps")


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
