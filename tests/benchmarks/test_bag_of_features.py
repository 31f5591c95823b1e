"""The BagNet paper's analyses, on planted networks."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import small_bagnet
import torch
from scipy import stats
from torch import nn

import planted
import seealike
from planted import run, value
from seealike.analysis.report.likeness import likeness_section
from seealike.benchmarks.masking import Masking
from seealike.benchmarks.scrambling import Scrambling
from seealike.core.labels import CATEGORIES
from seealike.methods.texture import texture_model
from seealike.models.model import probe_images
from seealike.store.store import Store

BAGNETS = small_bagnet.__file__
RANKED = {"masking.cell": 32, "masking.counts": "2,9", "masking.rankings": "random,deeplift,bagnet"}


def gated():
    """A bag of colours, times a gain that swings with the whole picture's brightness."""
    return planted.wrap(lambda x: planted.hue(x) * (2 + (60 * x.mean((1, 2, 3))[:, None]).sin()))


@pytest.fixture(scope="module")
def masked(blobs, tmp_path_factory):
    models = {"bag": small_bagnet.colours(33), "conv": planted.conv(), "gated": gated()}
    settings = RANKED | {"masking.bagnet": f"{BAGNETS}:reordered", "masking.fill": "black"}
    settings["masking.interaction"] = True
    out = tmp_path_factory.mktemp("masked")
    return run(models, settings, benchmarks="masking", data=blobs, out=out), out


def test_a_bagnet_and_deeplift_find_the_square(masked):
    for ranking in ("bagnet", "deeplift"):
        assert value(masked[0], "conv", "probability", f"{ranking}/9").value < 0.3
    assert value(masked[0], "conv", "probability", "random/9").value > 0.6
    assert value(masked[0], "gated", "sensitivity", "bagnet").status == "ok"
    assert value(masked[0], "gated", "sensitivity", "deeplift").status == "unsupported"


def test_the_interaction_score_is_pearsons_r_and_one_for_a_bagnet(masked):
    results, out = masked
    for size in (32, 56):
        assert value(results, "bag", "interaction", f"patches/{size}").value == pytest.approx(1)
    store = Store(out)
    (result,) = (
        r for r in store.results() if (r.benchmark, r.subject.name) == ("masking", "gated")
    )
    effects = store.tables(result)["interaction"].query("size == 32")
    expected = stats.pearsonr(effects["joint"], effects["summed"]).statistic
    assert value(results, "gated", "interaction", "patches/32").value == pytest.approx(expected)
    assert expected < 0.99


def test_a_bagnet_of_other_classes_ranks_nothing(blobs, tmp_path):
    settings = RANKED | {"masking.bagnet": f"{BAGNETS}:stranger", "masking.interaction": False}
    results = run(["conv"], settings, benchmarks="masking", data=blobs, out=tmp_path)
    assert "lacks" in value(results, "conv", "sensitivity", "bagnet").reason
    assert "interaction" not in set(results.scores["metric"])


def test_the_masking_figure_is_drawn(masked, tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "analysis" / "bagnet_masking.py"
    monkeypatch.setattr(sys, "argv", ["script", str(masked[1]), "--out", str(tmp_path)])
    runpy.run_path(str(script))
    rows = pd.read_csv(tmp_path / "bagnet_masking.csv").set_index(["model", "ranking", "cells"])
    for point, condition in ((("bagnet", 9), "bagnet/9"), (("random", 0), "intact")):
        expected = value(masked[0], "conv", "probability", condition).value
        assert rows["value"]["conv", *point] == pytest.approx(expected)


def test_settings_without_effect_leave_a_stored_ranking_whole():
    assert set(Masking().model_dump()) == {
        "images",
        "cell",
        "counts",
        "fill",
        "rankings",
        "ig_steps",
    }
    assert set(Scrambling(texture_steps=9).model_dump()) == {
        "images",
        "grids",
        "seam_width",
        "phases",
    }
    assert Scrambling(texture=True).model_dump()["texture_steps"] == 2000


def small_vgg():
    """Each channel passes one hue on."""
    blocks = [[nn.Conv2d(n, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)] for n in (3, 4, 4, 4, 4)]
    layers = [layer for block in blocks for layer in block]
    for conv, *_ in blocks:
        nn.init.constant_(conv.bias, 0.01)
        conv.weight.data.zero_()[..., 1, 1] = planted.HUES if conv is layers[0] else torch.eye(4)
    return planted.wrap(nn.Sequential(*layers, nn.Flatten(), nn.Linear(196, 4)))


def test_the_texture_distance_is_the_relative_error_of_five_gram_matrices():
    vgg, source = small_vgg(), probe_images(1)
    near = source + 0.01 * torch.randn(source.shape, generator=torch.Generator().manual_seed(1))

    def grams(x):
        for index, layer in enumerate(vgg.net[:12]):
            x = nn.functional.avg_pool2d(x, 2) if index % 3 == 2 else layer(x)
            if index in (1, 2, 5, 8, 11):
                yield x[0].flatten(1) @ x[0].flatten(1).T

    errors = [(a - b).norm() / b.norm() for a, b in zip(grams(near), grams(source), strict=True)]
    code = texture_model(vgg)
    assert (code(near) - code(source)).norm() == pytest.approx(np.linalg.norm(errors), rel=0.02)
    with pytest.raises(seealike.SeealikeError, match="cannot make textures"):
        texture_model(planted.conv())


def test_textures_keep_the_colour_lose_the_layout_and_go_into_a_study(layouts, tmp_path):
    data = tmp_path / "data"
    for name, category in zip(planted.CLASSES, CATEGORIES, strict=False):
        (data / category).mkdir(parents=True)
        for file in (layouts / name).iterdir():
            (data / category / file.name).write_bytes(file.read_bytes())
    models = {
        name: seealike.Model(
            planted.Function(lambda x, read=read: nn.functional.pad(read(x), (0, 12), value=-99)),
            normalization="none",
            classes=CATEGORIES,
        )
        for name, read in (("bag", planted.hue), ("layout", planted.quadrants))
    }
    texture = {"texture": True, "texture_model": f"{__file__}:small_vgg", "texture_steps": 24}
    settings = {f"scrambling.{key}": v for key, v in (texture | {"images": 8}).items()}
    results = run(models, settings, benchmarks="scrambling", data=data, out=tmp_path / "out")

    assert value(results, "bag", "accuracy", "texture").value == 1
    assert value(results, "layout", "accuracy_drop", "texture").value >= 0.5
    shown = results.trials("scrambling").query("condition == 'texture'")
    assert shown["stimulus"].nunique() == 8  # the same for both models
    store = Store(tmp_path / "out")
    result = next(r for r in store.results() if r.benchmark == "scrambling")
    offers = Scrambling(**result.settings).offers(result, store.tables(result), store)
    offered = {store.save_stimulus(o.pixels()) for o in offers if o.stimulus.condition == "texture"}
    assert offered == set(shown["stimulus"])


def test_models_are_compared_by_logits_classes_and_errors(tmp_path):
    rng, names = np.random.default_rng(0), tuple("abcdef")
    for index in range(60):
        (folder := tmp_path / "data" / names[index % 6]).mkdir(parents=True, exist_ok=True)
        pixels = np.zeros((224, 224, 3), np.uint8)
        pixels[0, :6] = (
            rng.integers(0, 150, (6, 3)) + 15 * (1 + index % 6) * np.eye(6)[index % 6, :, None]
        )
        planted.Image.fromarray(pixels).save(folder / f"{index}.png")
    reads = {
        "red": lambda x: x[:, 0, 0, :6],
        "shifted": lambda x: 3 * x[:, 0, 0, :6] + 50 * x[:, 1, 0, :1],
        "green": lambda x: x[:, 1, 0, :6],
    }
    models = {
        name: seealike.Model(planted.Function(read), normalization="none", classes=names)
        for name, read in reads.items()
    }
    results = run(models, benchmarks="clean", data=tmp_path / "data", out=tmp_path / "out")

    section = likeness_section(results.board)
    found = section.tables[0].rows.set_index(["model", "other", "measure"])["value"].sort_index()
    assert found["red", "shifted"].tolist() == pytest.approx([1, 1, 1])
    items = seealike.load_images(tmp_path / "data").items
    seen = np.array([item.pixels()[0, :6, :2] for item in items], float)
    centred = (seen - seen.mean(1, keepdims=True)).reshape(-1, 2)
    assert found["green", "red", "logit_correlation"] == pytest.approx(np.corrcoef(centred.T)[0, 1])
    labels = np.array([names.index(item.label) for item in items])
    by_class = pd.DataFrame(seen.argmax(1) == labels[:, None]).groupby(labels).mean()
    assert found["green", "red", "class_correlation"] == pytest.approx(by_class.corr()[0][1])
