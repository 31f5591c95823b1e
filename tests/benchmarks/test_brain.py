"""The real brainscore-vision library, on recordings that are made here."""

import os
import runpy
import socket
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn

import recordings
import seealike
from planted import value
from seealike.benchmarks.brain import Brain
from seealike.models.engine import Engine
from seealike.stimuli.images import load


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """The library, in a test that fails on any connection, installation or cache of its own."""
    library = pytest.importorskip("brainscore_vision")
    from brainscore_core.plugin_management.import_plugin import ImportPlugin
    from brainscore_core.supported_data_standards.brainio import fetch
    from result_caching import _DiskStorage

    def refuse(*arguments, **_):
        pytest.fail(f"Reached outside: {arguments}")

    for owner, name in [
        (socket.socket, "connect"),
        (socket, "getaddrinfo"),
        (ImportPlugin, "install_requirements"),
        (_DiskStorage, "save"),
        (_DiskStorage, "is_stored"),
        (fetch.BotoFetcher, "download_boto_config"),
    ]:
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr(fetch, "_local_data_path", str(tmp_path / "brainio"))
    return library


@pytest.fixture(scope="module")
def resnets():
    torch.manual_seed(0)
    nets = (timm.create_model("resnet18.a1_in1k", pretrained=trained) for trained in (True, False))
    return [seealike.Model(net, name="resnet18", input_size=64) for net in nets]


def features(model, stage, folder, files):
    pictures = (load(folder / file, file, "squash") for file in files)
    return np.stack([*Engine(model, "cpu", 32).activations(pictures, model.stage(stage)[1])])


def run(models, out, **settings):
    settings = {f"brain.{key}": setting for key, setting in settings.items()}
    return seealike.run(models=models, benchmarks="brain", settings=settings, out=out, batch=32)


def test_the_planted_layer_is_found_and_trained_weights_win_under_one_name(
    resnets, offline, tmp_path
):
    files = recordings.write_pictures(tmp_path, 200)
    responses = recordings.plant(features(resnets[0], "layer3", tmp_path, files), 8, 0.5, 4)
    folder = recordings.write(tmp_path, files, responses, "V4")
    settings = {"recordings": str(folder), "stages": "layer2,layer3,layer4"}

    trained, untrained = (run(model, tmp_path / "out", **settings) for model in resnets)
    assert trained.problems == untrained.problems == []
    (row,) = trained.measures("brain").itertuples()
    assert (row.stage, row.version, row.library[:4]) == ("layer3", 1, "2.4.")
    assert value(trained, "resnet18", "ceiling", "V4").value == pytest.approx(16 / 17, abs=0.02)
    good, bad = (value(results, "resnet18", "brain_score") for results in (trained, untrained))
    assert bad.high < 0.5 < 0.75 < good.low
    assert not trained.board.demo
    assert "BS_INSTALL_DEPENDENCIES" not in os.environ


def small_net():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 28, 28), nn.ReLU(), nn.Flatten(), nn.Linear(256, 3)
    net = nn.Sequential(*layers)
    return seealike.Model(net, name="small", normalization="imagenet", classes=[*"abc"])


def stand_in(folder, files, responses):
    """Recordings in the layout of FreemanZiemba2013.public: V1, in bins of a millisecond."""
    from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly
    from brainscore_core.supported_data_standards.brainio.stimuli import StimulusSet

    count, units, repeats = responses.shape
    ids, kinds = [f"id{i}" for i in range(count)], ["noise", "texture"] * (count // 2)
    stimuli = StimulusSet({"stimulus_id": ids, "texture_type": kinds})
    stimuli.stimulus_paths = {id_: str(folder / file) for id_, file in zip(ids, files, strict=True)}
    stimuli.identifier = "stand-in"
    coords = {
        "stimulus_id": ("presentation", ids * repeats),
        "texture_type": ("presentation", kinds * repeats),
        "repetition": ("presentation", np.arange(repeats).repeat(count)),
        "neuroid_id": ("neuroid", np.arange(units)),
        "region": ("neuroid", ["V1"] * units),
        "time_bin_start": ("time_bin", np.arange(200)),
        "time_bin_end": ("time_bin", np.arange(200) + 1),
    }
    values = responses.transpose(1, 2, 0).reshape(units, 1, -1).repeat(200, axis=1)
    assembly = NeuroidAssembly(values, coords=coords, dims=["neuroid", "time_bin", "presentation"])
    return assembly.assign_attrs(stimulus_set=stimuli)


def test_a_public_benchmark_gives_what_the_librarys_own_pipeline_does(
    offline, tmp_path, monkeypatch
):
    import brainscore_vision.data.freemanziemba2013  # noqa: F401
    from brainscore_vision.benchmark_helpers import screen
    from brainscore_vision.model_helpers.activations import pytorch
    from brainscore_vision.model_helpers.brain_transformation import ModelCommitment

    from seealike.benchmarks.brain_library import guarded, on_screen

    model, files = small_net(), recordings.write_pictures(tmp_path, 100)
    responses = recordings.plant(features(model, "1", tmp_path, files), 4, 0.5, 2)
    data = partial(stand_in, tmp_path, files, responses)
    monkeypatch.setitem(offline.data_registry, "FreemanZiemba2013.public", data)
    monkeypatch.setattr(screen, "root_path", tmp_path / "screen")

    results = run(model, tmp_path / "out", regions="v1", stages="1")
    with guarded():  # its stimuli span 4 degrees and the model 8, so both pad them
        reader = partial(pytorch.load_preprocess_images, image_size=224)
        wrapper = pytorch.PytorchWrapper(model.net, reader, identifier="small")
        candidate = ModelCommitment("small", wrapper, ["1"], region_layer_map={"V1": "1"})
        theirs = offline.load_benchmark("FreemanZiemba2013public.V1-pls")(candidate)
    ours = partial(value, results, "small", condition="V1")
    assert ours(metric="whole_set_score").value == pytest.approx(float(theirs), abs=1e-4)
    assert ours(metric="ceiling").value == pytest.approx(float(theirs.ceiling))
    assert "FreemanZiemba2013.V1.public-pls, version 1, 100 images" in results.page.read_text()

    # Our own statistics on the stored predictions are the library's, on images that chose nothing.
    (region,) = Brain(regions=["V1"]).visual_regions
    choosing, scoring = region.halves
    assert sorted(choosing + scoring) == sorted(region.images)
    tables = results.board.columns[0]
    assert set(tables.table("predictions")["item"]) <= set(scoring)
    shown = [on_screen(file, 2) for file in region.screen(scoring, 8)[0]]
    seen = np.stack([*Engine(model, "cpu").activations(shown, model.stage("1")[1])])
    raw = region.predict(scoring, seen)[0].mean()
    assert ours(metric="correlation").value == pytest.approx(raw, abs=1e-4)

    monkeypatch.setattr(Engine, "tensor", None)
    assert run(model, tmp_path / "out", regions="v1", stages="1").scores.equals(results.scores)


def test_a_missing_download_is_named(offline, tmp_path, monkeypatch):
    from botocore import UNSIGNED
    from brainscore_core.supported_data_standards.brainio.fetch import BotoFetcher

    with pytest.raises(seealike.SeealikeError, match="MajajHong2015_public.nc is missing. Add"):
        run(small_net(), tmp_path, regions="IT")

    def fail(fetcher, config):
        assert config.signature_version is UNSIGNED  # so that no credentials are looked for
        raise OSError("no route")

    monkeypatch.setattr(BotoFetcher, "download_boto_config", fail)
    with pytest.raises(seealike.SeealikeError, match="FreemanZiemba.* is missing.*no route"):
        run(small_net(), tmp_path, download=True)


def test_without_the_library_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "brainscore_vision", None)
    monkeypatch.delitem(sys.modules, "seealike.benchmarks.brain_library", raising=False)
    with pytest.raises(seealike.SeealikeError, match=r"pip install '.\[brainscore\]'"):
        run(small_net(), tmp_path)
    with pytest.raises(seealike.SeealikeError, match="no region 'v5'"):
        run(small_net(), tmp_path, regions="V5")


def test_the_speed_benchmark_runs(offline, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "benchmarks" / "speed" / "brain.py"
    monkeypatch.setattr(sys, "argv", ["", "--stage", "1", "--images", "80", "--units", "2"])
    monkeypatch.setattr(seealike, "load_model", lambda name: small_net())
    runpy.run_path(str(script))
    assert "same correlation" in capsys.readouterr().out
