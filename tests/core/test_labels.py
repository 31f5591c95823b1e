import csv

import numpy as np
import pytest
from scipy.special import softmax

from seealike import SeealikeError
from seealike.core.labels import CATEGORIES, Readout, imagenet, resolve

WNIDS = list(imagenet())
CATEGORY = np.array([entry.category for entry in imagenet().values()])


def test_the_table_has_the_published_categories(real_data):
    with (real_data / "feather2023" / "categories_16.csv").open() as file:
        rows = {(int(r["imagenet_index"]), r["wnid"], r["category"]) for r in csv.DictReader(file)}
    assert rows == {(i, WNIDS[i], name) for i, name in enumerate(CATEGORY) if name}


def test_the_mean_rule_does_not_favour_large_categories():
    probabilities = np.select([CATEGORY == "knife", CATEGORY == "dog"], [0.01, 0.001], 1e-6)
    readout, logits = Readout(WNIDS, "categories16"), np.log(probabilities)[None]
    assert [readout.decide(logits, rule)[0] for rule in ("mean", "sum")] == ["knife", "dog"]


@pytest.mark.parametrize("rule", ["mean", "sum", "max"])
def test_each_rule_pools_probabilities(rule):
    logits = np.random.default_rng(0).normal(0, 3, (200, 1000))
    pooled = [getattr(np, rule)(softmax(logits, 1)[:, name == CATEGORY], 1) for name in CATEGORIES]
    expected = np.array(CATEGORIES)[np.argmax(pooled, axis=0)]
    assert (Readout(WNIDS, "categories16").decide(logits, rule) == expected).all()


def test_labels_are_matched_by_identifier_however_they_are_spelt():
    space, found = resolve({"2", "10", "Great_White_Shark", "n01440764", "n01443537 goldfish"})
    assert space == "imagenet"
    assert found["2"] == found["Great_White_Shark"] == WNIDS[2]
    assert (found["10"], found["n01443537 goldfish"]) == (WNIDS[10], WNIDS[1])
    assert resolve({"Cat", "dog"}) == ("categories16", {"Cat": "cat", "dog": "dog"})
    assert resolve({"007", "7", "NA"})[1] == {"007": "007", "7": "7", "NA": "na"}


def test_an_ambiguous_name_is_refused():
    with pytest.raises(SeealikeError, match=r"'crane' is ambiguous.*n02012849.*n03126707"):
        resolve({"crane", "tench"})


def test_a_background_output_shifts_nothing():
    logits = np.zeros((1, 1001))
    logits[0, [0, 6]] = 9, 5
    readout = Readout(["background", *WNIDS], "imagenet")
    assert (readout.decide(logits)[0], len(readout.answers)) == (WNIDS[5], 1000)


def test_a_misspelt_folder_is_named_with_a_suggestion():
    space, found = resolve({"golfish", "tench"})
    with pytest.raises(SeealikeError, match="label 'golfish'. Did you mean 'goldfish'"):
        Readout(WNIDS, space, found.values())
