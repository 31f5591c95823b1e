import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import planted
import seealike
from seealike import SeealikeError
from seealike.runner.recipe import BUILT_IN, load_recipe
from trainable import BRIEF, source, train

MODELS = Path(__file__).parents[2] / "models"
GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
ADL = {"method": "adl", "positions": "relu1,relu2"}
LEARNT = ADL | {"epochs": 12, "optimizer": "adamw", "schedule": "cosine", "drop_rate": 0.25}


def weights(folder):
    return load_file(folder / "model.safetensors")


def command(folder, data, model, settings):
    folder.with_suffix(".toml").touch()
    settings = BRIEF | {"model": source(model)} | settings
    options = [f"--set={key}={value}" for key, value in settings.items()]
    arguments = [folder.with_suffix(".toml"), "--data", data, "--out", folder, "--device", "cpu"]
    return ["-m", "seealike", "train", *map(str, arguments), *options]


@pytest.fixture(scope="module")
def trained(layouts, tmp_path_factory):
    return train(tmp_path_factory.mktemp("trained") / "hues", layouts, **LEARNT)


def test_a_trained_folder_is_a_model_with_its_own_classes_and_provenance(
    trained, layouts, tmp_path
):
    moved = shutil.copytree(trained.folder, tmp_path / "my models" / "a@b")
    suite = tmp_path / "suite.toml"
    suite.write_text('models = ["my models/a@b"]\nbenchmarks = ["clean"]')
    results = seealike.run(suite, data=layouts, out=tmp_path / "results", device="cpu")
    assert planted.value(results, "my models/a@b", "accuracy", benchmark="clean").value == 1
    assert results.board.subjects["my models/a@b"].about["training"]["method"] == "adl"
    model = seealike.load_model(str(moved))
    assert model.classes == tuple(sorted(planted.CLASSES))
    assert (model.spec.regime, model.spec.training_data) == ("ADL", "layouts")
    record = json.loads((moved / "model.json").read_text())
    assert (record["data"]["examples"], record["provenance"]["positions"]) == (
        32,
        ["relu1", "relu2"],
    )
    assert len(trained.history) == 12
    assert not (moved / "checkpoint.safetensors").exists()

    verdicts = {finding.topic: finding.verdict for finding in seealike.check(moved, device="cpu")}
    assert (verdicts["labels"], "error" in verdicts.values()) == ("warning", False)

    (moved / "model.safetensors").write_bytes(b"other")
    with pytest.raises(SeealikeError, match="not the file that was trained"):
        seealike.load_model(str(moved))


def test_a_finished_training_is_not_repeated_and_another_never_replaces_it(trained, layouts, blobs):
    file = trained.folder / "model.safetensors"
    written = file.stat().st_mtime_ns
    assert str(train(trained.folder, layouts, workers=0, **LEARNT)) == str(trained)
    for data, settings, message in [
        (layouts, {"epochs": 5}, "epochs was 12"),
        (blobs, {}, "the data were others"),
        (layouts, {"model": "plain"}, "other weights"),
    ]:
        with pytest.raises(SeealikeError, match=message):
            train(trained.folder, data, **LEARNT | settings)
    assert file.stat().st_mtime_ns == written


def test_a_killed_training_resumes_to_the_same_file(blobs, tmp_path):
    settings = ADL | {"augmentation": "colour", "checkpoint_seconds": 0, "precision": "mixed"}
    arguments = command(killed := tmp_path / "killed", blobs, "small", settings)
    done = subprocess.run([sys.executable, *arguments], env=os.environ | {"KILL_AT": "7"})
    assert done.returncode == -signal.SIGKILL
    with pytest.raises(SeealikeError, match="has not finished"):
        seealike.load_model(str(killed))
    assert (killed / "checkpoint.safetensors").exists()
    resumed = train(killed, blobs, **settings)
    whole = train(tmp_path / "whole", blobs, workers=1, **settings)
    assert resumed.record.weights == whole.record.weights
    assert resumed.history.equals(whole.history)
    assert len(resumed.record.provenance["sessions"]) == 2


def test_two_processes_under_torchrun_train_what_one_does(blobs, tmp_path):
    settings = ADL | {
        "augmentation": "crop",
        "batch": 7,
        "validation": planted.write_blobs(tmp_path / "held", 9, (8, 8)),
    }
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    arguments = command(tmp_path / "two", blobs, "plain", settings)
    done = subprocess.run([sys.executable, *torchrun, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("After epoch 3") == 1
    one, two = (train(tmp_path / name, blobs, "plain", **settings) for name in ("one", "two"))
    assert [each.record.provenance["sessions"][0]["processes"] for each in (one, two)] == [1, 2]
    torch.testing.assert_close(weights(two.folder), weights(one.folder), atol=1e-5, rtol=1e-4)
    assert two.history.to_numpy() == pytest.approx(one.history.to_numpy(), abs=1e-5)
    assert two.record.data == one.record.data


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize(
    "settings",
    [
        ADL,
        {"method": "adversarial", "epsilon": 1, "attack_steps": 1},
        {
            "method": "adversarial",
            "perturb": "relu1",
            "bounds": "0,inf",
            "epsilon": 0.5,
            "attack_steps": 1,
        },
        {"method": "random", "norm": "linf", "epsilon": "8/255"},
    ],
)
def test_each_method_learns_in_mixed_precision_and_differs_from_its_control(
    blobs, tmp_path, settings, device
):
    common = {"precision": "mixed", "device": device, "epochs": 2}
    varied = train(tmp_path / "varied", blobs, **common | settings)
    control = train(tmp_path / "control", blobs, **common | settings | {"method": "plain"})
    assert varied.record.weights != control.record.weights
    assert varied.history["loss"].iloc[-1] < varied.history["loss"].iloc[0]


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize(("stage", "augmentation"), [("", "none"), ("relu1", "none"), ("", "crop")])
def test_a_readout_leaves_the_network_alone_and_its_folder_gives_the_accuracy_reported(
    trained, layouts, tmp_path, stage, augmentation, device
):
    shutil.copytree(layouts, tmp_path / "data" / "train")
    shutil.copytree(layouts, tmp_path / "data" / "val")
    settings = {"model": trained.folder, "stage": stage, "augmentation": augmentation}
    settings |= {"epochs": 6, "batch": 8, "learning_rate": 0.1}
    probe = seealike.train(
        "readout", data=tmp_path / "data", out=tmp_path / "probe", settings=settings, device=device
    )
    results = seealike.run(
        models=probe.folder, benchmarks="clean", data=layouts, out=tmp_path / "r"
    )
    assert results.scores["value"].item() == probe.history["validation_accuracy"].iloc[-1] > 0.9
    after = {key.removeprefix("body.net."): value for key, value in weights(probe.folder).items()}
    for key, value in weights(trained.folder).items():
        assert key.startswith("fc.") or key.endswith("tracked") or torch.equal(after[key], value)


def test_fine_tuning_starts_from_the_head_rows_of_known_classes(trained, blobs, tmp_path):
    for name in ("jade", "ruby"):
        shutil.copytree(blobs / name, tmp_path / "two" / name)
    settings = {"model": trained.folder, "epochs": 1, "learning_rate": 1e-12, "pretrained": True}
    tuned = seealike.train(
        "bagnet", data=tmp_path / "two", out=tmp_path / "tuned", settings=settings
    )
    torch.testing.assert_close(
        weights(tuned.folder)["fc.weight"], weights(trained.folder)["fc.weight"][[1, 3]]
    )


def test_a_bagnet_trains_from_scratch_and_loads(blobs, tmp_path):
    settings = {"model": "bagnet9", "model.input_size": 25, "epochs": 1, "batch": 16}
    folder = seealike.train(
        "bagnet", data=blobs, out=tmp_path, settings=settings, device="cpu"
    ).folder
    model = seealike.load_model(str(folder))
    assert (type(model.net).__name__, len(model.classes)) == ("BagNet", 4)
    assert model.spec.training_data == "blobs"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"decay_at": "30,60"}, "shares of the training"),
        ({"method": "adl"}, "Name its `positions`"),
        ({"method": "adl", "positions": "flatten"}, "'flatten' has none"),
        ({"method": "random", "norm": "linf", "epsilon": 4}, "like 4/255"),
        ({"method": "readout", "stage": "relu9"}, "no stage"),
        ({"map_size": "14"}, "not for Sequential"),
        ({"accumulate": 8}, "too small"),
        ({"validation": "sample"}, "has labels that"),
    ],
)
def test_a_wrong_recipe_is_explained(blobs, tmp_path, settings, message):
    with pytest.raises(SeealikeError, match=message):
        train(tmp_path / "out", blobs, **settings)
    assert not (tmp_path / "out" / "model.json").exists()


def test_an_input_size_that_the_map_size_overrides_is_named(caplog):
    load_recipe("adl", {"model.input_size": 96, "map_size": "stock"})
    assert "not 96" not in caplog.text
    load_recipe("adl", {"model.input_size": 96})
    assert "224 px, not 96" in caplog.text


def test_bad_data_and_a_foreign_folder_stop_the_training_before_it_starts(blobs, tmp_path):
    data = shutil.copytree(blobs, tmp_path / "data")
    with pytest.raises(SeealikeError, match="two classes"):
        train(tmp_path / "out", data / "ruby")
    (data / "ruby" / "half.png").write_bytes((data / "ruby" / "0.png").read_bytes()[:200])
    with pytest.raises(SeealikeError, match="half.png"):
        train(tmp_path / "out", data)
    (tmp_path / "out" / "model.safetensors").write_text("somebody's")
    with pytest.raises(SeealikeError, match="already holds"):
        train(tmp_path / "out", blobs)


def test_the_recipes_in_models_load_and_each_control_differs_only_in_its_method():
    files = sorted((MODELS / "recipes").glob("*.toml"))
    recipes = {file.stem: load_recipe(file, {"model": "resnet18"}) for file in files}
    assert all(
        file.read_text() == (MODELS / "recipes" / file.name).read_text()
        for file in BUILT_IN.iterdir()
    )
    for name, control in [("adl", "cam"), ("adversarial", "random")]:
        assert {key for key, value in recipes[name] if getattr(recipes[control], key) != value} == {
            "method"
        }


def test_the_page_shows_each_adl_layer_and_then_the_control_once_it_is_trained(
    trained, layouts, tmp_path
):
    def panels():
        image = layouts / "ruby" / "0.png"
        return seealike.explain(
            str(trained.folder), images=image, methods="adl", out=tmp_path
        ).panels

    layers, beside = panels()
    photo, _, _, _, dropped = layers.rows[0]
    attended = (
        seealike.load_model(str(trained.folder))
        .cut("relu2")(torch.tensor(photo.pixels).permute(2, 0, 1)[None] / 255)[0]
        .mean(0)
    )
    assert dropped.caption == "relu2: drop mask"
    assert (dropped.pixels[::28, ::28].max(2) == 0).tolist() == (
        attended >= 0.9 * attended.max()
    ).tolist()
    assert (beside.rows, "no control" in beside.text) == ([], True)

    for name, epochs in [("a shorter one", 1), ("control", 12)]:
        train(
            trained.folder.with_name(name),
            layouts,
            **LEARNT | {"method": "plain", "epochs": epochs},
        )
    _, beside = panels()
    _, cam, adl = beside.rows[0]
    assert (cam.caption, adl.caption, "of control" in beside.text) == (
        "CAM: ruby",
        "ADL: ruby",
        True,
    )
    assert (cam.pixels != adl.pixels).any()
