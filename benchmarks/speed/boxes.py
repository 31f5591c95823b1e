"""Time MaxBoxAccV2 beside an OpenCV contour pass at each of 1,000 thresholds.

    pip install -e ".[speed]"
    python benchmarks/speed/boxes.py

The maps are ResNet-18's on the embedded sample. seealike's time includes MaxBoxAcc as well.
"""

import argparse
import time

import cv2
import numpy as np

import seealike
from seealike.methods.boxes import sweep
from seealike.methods.cam import class_maps
from seealike.methods.score_maps import score_map
from seealike.models.engine import Engine

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--images", type=int, default=72)
items = seealike.load_images().items[: parser.parse_args().images]
engine = Engine(seealike.load_model("resnet18.a1_in1k"))
coarse, _ = class_maps(
    engine, [item.pixels("squash") for item in items], lambda _, row: row.argmax()
)
maps, thresholds = [score_map(each) for each in coarse], np.arange(0, 1, 0.001)


def by_contours(scores: np.ndarray, truth: tuple) -> np.ndarray:
    levels, boxes, starts = (255 * scores).astype(np.uint8), [], []
    for threshold in thresholds:
        binary = cv2.threshold(levels, int(threshold * 255), 255, cv2.THRESH_BINARY)[1]
        contours = cv2.findContours(binary, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
        starts.append(len(boxes))
        boxes += [cv2.boundingRect(contour) for contour in contours] or [(0, 0, 0, 0)]
    near, size = np.hsplit(np.array(boxes), 2)
    far, (true_near, true_far) = np.minimum(near + size, 223), np.hsplit(np.array(truth[0]), 2)
    shared = (np.minimum(far, true_far) - np.maximum(near, true_near) + 1).clip(0).prod(1)
    union = (far - near + 1).prod(1) + (true_far - true_near + 1).prod() - shared
    return np.maximum.reduceat(shared / union, starts)


def by_sweep(scores: np.ndarray, truth: tuple) -> np.ndarray:
    return sweep(scores, truth)[2][(thresholds * 255).astype(int)]


seconds, overlaps = {}, []
for method in (by_contours, by_sweep):
    method(maps[0], items[0].boxes)
    began = time.perf_counter()
    overlaps.append([method(scores, item.boxes) for scores, item in zip(maps, items, strict=True)])
    seconds[method] = 1000 * (time.perf_counter() - began) / len(items)
np.testing.assert_array_equal(*overlaps)
ours, theirs = seconds[by_sweep], seconds[by_contours]
print(
    f"seealike {ours:.2f} ms an image, OpenCV {theirs:.1f} ms, ratio {theirs / ours:.1f}; same "
    "overlaps"
)
