import os
import shutil

import pytest
import torch

import seealike
from seealike.models import origins
from seealike.runner import receipt
from seealike.runner.run import Run


@pytest.fixture
def run(blobs, tmp_path, monkeypatch):
    """Runs a library's architecture with a checkpoint, and says if any model was loaded."""
    classes = sorted(seealike.load_images(blobs).labels)
    (tmp_path / "classes.txt").write_text("\n".join(classes))
    options = {"classes": tmp_path / "classes.txt", "input_size": 32}
    net = seealike.load_model("test_resnet", pretrained=False, **options).net
    torch.save(net.state_dict(), tmp_path / "net.pt")
    started, start = [], Run.start
    monkeypatch.setattr(Run, "start", lambda *given: started.append(1) or start(*given))
    monkeypatch.setattr(Run, "_gate", lambda *_: {})  # the weights are untrained
    monkeypatch.setattr("seealike.api.write_leaderboard", lambda *_: None)

    def run(**changes):
        started.clear()
        usual = {"models": f"test_resnet@{tmp_path / 'net.pt'}", "benchmarks": "clean", "limit": 8}
        results = seealike.run(data=blobs, out=tmp_path / "out", **usual | options | changes)
        return bool(started), results

    return run


def test_an_unchanged_rerun_loads_no_model_and_gives_the_same_scores(run):
    (first, before), (second, after) = run(), run()
    assert (first, second) == (True, False)
    assert after.scores.equals(before.scores)


def test_other_weights_under_the_same_name_size_and_date_are_noticed(run, tmp_path):
    key = run()[1].board.latest.subject.key
    file, state = tmp_path / "net.pt", (tmp_path / "net.pt").stat()
    tensors = torch.load(file)
    tensors["fc.bias"] += 1
    torch.save(tensors, file)
    os.utime(file, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert file.stat().st_size == state.st_size
    assert run()[1].board.latest.subject.key != key


def test_any_other_change_is_noticed(run, tmp_path, monkeypatch):
    out, classes = tmp_path / "out", tmp_path / "classes.txt"
    monkeypatch.setattr(receipt, "PACKAGE", tmp_path)
    changes = [
        lambda: classes.write_text("\n".join(classes.read_text().splitlines()[::-1])),
        lambda: next(out.glob("tables/*")).write_bytes(b"damaged"),
        lambda: shutil.rmtree(next(out.glob("work/*/"))),
        lambda: (out / "work" / "receipt.json").write_text("[1"),
        lambda: (tmp_path / "code.py").touch(),
        lambda: run(input_size=40),
    ]
    run()
    for change in changes:
        change()
        assert [run()[0], run()[0]] == [True, False]


def test_users_code_and_failures_are_always_run_again(run, tmp_path):
    code = "import timm\ndef net():\n    return timm.create_model('test_resnet', num_classes={})\n"
    outputs = len((tmp_path / "classes.txt").read_text().splitlines())
    (tmp_path / "mine.py").write_text(code.format(outputs))
    for models, fails in ((f"{tmp_path / 'mine.py'}:net", False), ("no_such_model", True)):
        assert bool(run(models=models)[1].problems) == fails
        assert run(models=models)[0]


def test_a_published_model_is_watched_in_the_hubs_cache():
    with origins.recorded() as read:
        seealike.load_model("resnet18.a1_in1k")
    assert read.complete
    assert [*read.stamps] == [str(origins.hub_cache() / "models--timm--resnet18.a1_in1k")]
