import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from torch import nn

import planted
import seealike
from planted import run, value
from seealike.benchmarks.base import Scoring
from seealike.benchmarks.localization import Localization, _judge
from seealike.stats.bootstrap import Bootstrap
from seealike.stimuli.folders import load_images
from seealike.stimuli.images import load_mask
from seealike.stimuli.sets import Item


def scores_of(items, maps):
    rows = pd.DataFrame(_judge(item, scores) for item, scores in zip(items, maps, strict=True))
    scoring = Scoring(None, {"measures": rows}, Bootstrap(rows["item"], 50), [])
    return {s.metric: s.estimate.value for s in Localization().score(scoring) if not s.condition}


def square(level, surround):
    scores = np.full((224, 224), surround)
    scores[20:80, 20:80], scores[50, 50], scores[223, 223] = level, 1, 0
    return scores


def item(name, *boxes):
    return Item(name, None, name, "label", boxes)


def test_one_threshold_serves_the_whole_set():
    items = [item(name, (20, 20, 79, 79)) for name in "ab"]
    assert scores_of(items[:1], [square(0.3, 0.1)])["max_box_acc_v2"] == 1
    assert scores_of(items, [square(0.3, 0.1), square(0.9, 0.6)])["max_box_acc_v2"] == 0.5


def test_any_true_box_counts():
    second_matches = item("a", (150, 150, 200, 200), (20, 20, 79, 79))
    assert scores_of([second_matches], [square(0.9, 0.1)])["gt_known_loc"] == 1


def test_pxap_equals_scikit_learn():
    items, rng = load_images().items[:5], np.random.default_rng(0)
    masks = np.stack([load_mask(each.masks[0]) for each in items])
    maps = (rng.integers(0, 700, masks.shape) + 300 * masks + 0.5) / 1000  # the bins' centres
    expected = average_precision_score(masks.ravel(), maps.ravel())
    assert scores_of(items, maps)["pxap"] == pytest.approx(expected, abs=1e-9)


def test_flat_maps_are_unsupported_rather_than_zero(blobs, tmp_path):
    *body, pool, flatten, head = planted.hue_net()
    spread = planted.Function(lambda x: x.mean((2, 3), keepdim=True).expand_as(x))
    model = planted.wrap(nn.Sequential(*body, spread, pool, flatten, head))
    results = run({"flat": model}, benchmarks="localization", data=blobs, out=tmp_path)
    row = value(results, "flat", "max_box_acc_v2")
    assert (row.status, np.isnan(row.value)) == ("unsupported", True)


def test_resnet50_matches_the_reference_evaluator(real_data, tmp_path):
    folder, name = real_data / "imagenet-val", "resnet50.tv_in1k"
    expected = json.loads((folder / "expected.json").read_text())
    results = seealike.run(models=name, benchmarks="localization", data=folder, out=tmp_path)

    def check(model, metric, percent, condition=""):
        row = value(results, model, metric, condition)
        assert row.n == 300
        assert abs(row.value - percent / 100) * 300 <= 2.01

    for model, figures in ((name, "cam_step_0.001"), ("centre baseline", "centre_baseline")):
        check(model, "max_box_acc", expected[figures]["MaxBoxAcc"]["percent"])
        check(model, "max_box_acc_v2", expected[figures]["MaxBoxAccV2"]["percent"])
        for overlap, figure in expected[figures]["MaxBoxAccV2"]["per_iou"].items():
            check(model, "max_box_acc_v2", figure["percent"], f"iou{overlap}")
    check(name, "gt_known_loc", expected["cam_fixed_threshold_0.2"]["GT_known_Loc"])
    check(name, "top1_loc", expected["cam_fixed_threshold_0.2"]["Top1_Loc"])
    items = {each.path.name: each for each in load_images(folder).items}
    for image in expected["first_images_at_threshold_0.2"]:
        assert sorted(map(tuple, image["gt_boxes_224"])) == list(items[image["file"]].boxes)
