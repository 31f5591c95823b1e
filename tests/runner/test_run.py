import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image

import planted
import seealike
from planted import run, value
from seealike.models.engine import Engine
from seealike.store.store import Store


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished.page.parent, tmp_path / "out")


@pytest.fixture
def computed(monkeypatch):
    """The chunks of rows that get computed."""
    chunks, add_rows = [], Store.add_rows

    def spy(store, task, rows):
        chunks.append(rows)
        add_rows(store, task, rows)

    monkeypatch.setattr(Store, "add_rows", spy)
    return chunks


def test_an_unchanged_rerun_shows_no_model_any_image(finished, out, blobs, monkeypatch):
    monkeypatch.setattr(Engine, "tensor", None)
    again = run(["conv", "coarse"], data=blobs, out=out)
    assert not again.problems
    assert again.scores.equals(finished.scores)


def test_more_images_compute_only_the_new_ones(out, blobs, computed):
    results = run(["conv"], {"masking.images": 11}, benchmarks="masking", data=blobs, out=out)
    assert sum(rows["item"].nunique() for rows in computed) == 3
    assert value(results, "conv", "sensitivity").n == 11
    assert value(results, "coarse", "sensitivity").status == "other_settings"


def test_a_new_name_recomputes_nothing_but_new_settings_and_bytes_do(
    out, blobs, tmp_path, computed
):
    arguments = {"benchmarks": "scrambling", "out": out}
    run({"renamed": planted.source("conv")}, data=blobs, **arguments)
    assert computed == []

    run(["conv"], {"scrambling.seam_width": 3}, data=blobs, **arguments)
    assert len(computed) == 1

    edited = shutil.copytree(blobs, tmp_path / "edited")
    Image.open(blobs / "ruby" / "0.png").rotate(90).save(edited / "ruby" / "0.png")
    run(["conv"], data=edited, **arguments)
    assert len(computed[1]) == 1  # one image's clean trial


def test_other_weights_under_the_same_name_are_recomputed(blobs, tmp_path):
    name, state = f"{planted.source('conv')}@{tmp_path / 'w.pt'}", planted.hue_net().state_dict()
    torch.save(state, tmp_path / "w.pt")
    first = run(name, benchmarks=["scrambling", "localization"], data=blobs, out=tmp_path)
    state["6.weight"][0] = 0
    torch.save(state, tmp_path / "w.pt")
    second = run(name, benchmarks="scrambling", data=blobs, out=tmp_path)

    assert [value(r, name, "accuracy", "intact").value for r in (first, second)] == [1, 0.75]
    # The old weights' localization no longer stands beside the new weights' scores.
    assert "localization" not in set(second.scores.query("model == @name")["benchmark"])


def test_one_failing_model_spares_the_rest_and_leaves_with_the_next_run(blobs, tmp_path):
    arguments = {"benchmarks": "localization", "data": blobs, "out": tmp_path}
    results = run(["broken", "conv"], **arguments)
    assert results.problems == ["broken: RuntimeError: this model does not load"]
    assert value(results, "broken", "max_box_acc_v2").status == "failed"
    assert value(results, "conv", "max_box_acc_v2").value == 1
    assert "broken" not in run(["conv"], **arguments).board.order


def test_a_benchmark_that_does_not_apply_is_unsupported_not_zero(blobs, tmp_path):
    bare = shutil.copytree(blobs, tmp_path / "bare", ignore=shutil.ignore_patterns("boxes.csv"))
    results = run(["conv"], benchmarks=["localization", "scrambling"], data=bare, out=tmp_path)
    assert value(results, "conv", "max_box_acc_v2").status == "unsupported"
    assert not results.problems
    assert run(["conv"], benchmarks="localization", data=bare, out=tmp_path).problems


@pytest.mark.parametrize("pattern", ["work/*/*.parquet", "stimuli/*/*", "tables/*", "manifests/*"])
def test_damaged_files_are_computed_again(finished, out, blobs, pattern):
    for path in out.glob(pattern):
        path.write_bytes(path.read_bytes()[:-40])
    assert run(["conv", "coarse"], data=blobs, out=out).scores.equals(finished.scores)


def test_two_models_cannot_share_a_name(blobs, tmp_path):
    with pytest.raises(seealike.SeealikeError, match="Two different models are called"):
        seealike.run(models=[planted.conv(), planted.coarse()], data=blobs, out=tmp_path)


KILLABLE = """
import sys, planted
from seealike.methods import synthesis
synthesis.CHECKPOINT_SECONDS = 0.05
settings = {"metamers.steps": 200, "metamers.first_step": 2, "metamers.momentum": 0.9}
planted.run(["conv", "coarse"], settings, data=sys.argv[1], out=sys.argv[2], batch=2)
"""


def test_a_run_that_is_killed_and_restarted_equals_an_unbroken_one(blobs, tmp_path):
    def start(out):
        return subprocess.Popen(
            [sys.executable, "-c", KILLABLE, blobs, out], cwd=Path(planted.__file__).parent
        )

    broken, whole = tmp_path / "broken", tmp_path / "whole"
    for sign in (
        "work/*.npz",
        "manifests/masking-*",
    ):  # within a synthesis, then between benchmarks
        process = start(broken)
        while not list(broken.glob(sign)) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert (start(broken).wait(), start(whole).wait()) == (0, 0)

    assert (broken / "scores.csv").read_bytes() == (whole / "scores.csv").read_bytes()
    metamers = [{path.name for path in out.glob("stimuli/*/*.png")} for out in (broken, whole)]
    assert metamers[0] == metamers[1]


def test_a_live_model_that_was_trained_on_is_recomputed(blobs, tmp_path):
    model, arguments = planted.conv(), {"benchmarks": "clean", "data": blobs, "out": tmp_path}
    assert value(run({"live": model}, **arguments), "live", "accuracy").value == 1
    model.net[6].weight[0] = 0
    assert value(run({"live": model}, **arguments), "live", "accuracy").value == 0.75


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_caller_without_gradients_gets_the_same_scores(finished, blobs, tmp_path, context):
    with context():
        results = run(["conv", "coarse"], data=blobs, out=tmp_path)
    assert results.scores.equals(finished.scores)
