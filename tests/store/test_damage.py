"""One changed bit, or a file cut short: it is named, or else it changes nothing."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import planted
import seealike
import studies
import trainable
from seealike import SeealikeError
from seealike.core.seals import BLANK, seal_tensors, unseal_tensors
from seealike.methods.training.loop import tensor_bytes
from seealike.models.trained import read_record
from seealike.store.files import Damaged
from seealike.store.sessions import StudyFolder
from seealike.store.store import Store


def harms(path, count=60):
    """Damages the file in each way in turn, most often near its start, and then restores it."""
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(min(count, len(data))), *rng.integers(len(data), size=count)]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 3]) + data[place + 1 :])
        yield
    for size in (0, 5, len(data) // 2):
        path.write_bytes(data[:size])
        yield
    path.write_bytes(data)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("shape", [(8, 8, 3), (500,), (500, 2)])
def test_a_damaged_picture_or_sound_is_named_and_saved_again(tmp_path, shape):
    store, values = Store(tmp_path, create=True), np.random.default_rng(0).random(shape, np.float32)
    values = (255 * values).astype(np.uint8) if len(shape) == 3 else values
    path = store.stimulus_path(key := store.save_stimulus(values))
    for _ in harms(path):
        try:
            np.testing.assert_array_equal(store.stimulus(key), values, strict=True)
        except Damaged as error:
            assert path.name in str(error)
    path.write_bytes(b"")
    assert store.has_stimulus(store.save_stimulus(values))


def test_a_damaged_manifest_is_named_and_left_out(finished, tmp_path, caplog):
    store = Store(tmp_path, create=True)
    result = store.save_result(Store(finished.page.parent).results()[0], {})
    (path,) = tmp_path.glob("manifests/*")
    for _ in harms(path):
        caplog.clear()
        assert store.results() == [result] or (not store.results() and path.name in caplog.text)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    assert store.results() == [result]


def test_a_damaged_checkpoint_is_never_resumed(tmp_path):
    checkpoint = Store(tmp_path, create=True).checkpoint("key")
    checkpoint.save({"state": (state := np.arange(5000.0))})
    for _ in harms(checkpoint.path, 200):
        assert all(np.array_equal(array, state) for array in checkpoint.load().values())

    (path := tmp_path / "t").write_bytes(seal_tensors(tensor_bytes({"w": torch.ones(99)}, BLANK)))
    for _ in harms(path):
        with pytest.raises(ValueError, match="checksum"):
            unseal_tensors(path.read_bytes())
    assert "check" in unseal_tensors(path.read_bytes())


def test_a_damaged_trained_folder_is_named_and_trained_again(blobs, tmp_path):
    def train():
        return trainable.train(folder, blobs, epochs=1, workers=0)

    folder = tmp_path / "model"
    record, weights = train().record, folder / "model.safetensors"
    for _ in harms(folder / "model.json"):
        try:
            assert read_record(folder).model_dump_json() == record.model_dump_json()
        except SeealikeError as error:
            assert "model.json is damaged" in str(error)
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x55")
    with pytest.raises(SeealikeError, match="not the file that was trained"):
        train()
    weights.unlink()
    (draft := folder / f".{'a' * 32}.tmp").touch()
    assert (train().record.weights, draft.exists()) == (record.weights, False)


@pytest.mark.parametrize("name", ["trials.jsonl", "session.json", "study.json"])
def test_a_damaged_study_is_named_and_never_scored_otherwise(tmp_path, caplog, name):
    def answers():
        return StudyFolder(study).scored("pilot")[["stimulus", "target", "response"]].to_csv()

    studies.sit(study := studies.plan(tmp_path, 4), "p", kind="pilot")
    whole, (path,) = answers(), study.rglob(name)
    size = path.stat().st_size
    for _ in harms(path, 15):
        caplog.clear()
        try:
            if answers() != whole:  # a log that is only cut short looks like an unfinished one
                assert StudyFolder(study).scored("pilot").empty
                assert name in caplog.text or path.stat().st_size < size
        except SeealikeError as error:
            assert str(study) in str(error)


def test_a_damaged_trial_is_restored_by_an_import_or_shown_again_unscored(tmp_path, caplog):
    study, results = studies.plan(tmp_path), tmp_path / "results"
    session = studies.sit(study, "p")
    seealike.study.import_sessions(study, out=results)
    copy = shutil.copytree(study, tmp_path / "copy")
    for log in (session.log, *results.rglob("trials.jsonl")):
        text = log.read_text()
        log.write_text(text.replace('"trial": 3,', '"trial": 9,').replace(": 5,", ": 4,"))

    assert seealike.study.import_sessions(copy, out=results) == {"continued": 1}
    assert list(seealike.study.status(results)[0].sessions["outcome"]) == ["included"]
    assert not caplog.records
    assert StudyFolder(study).scored().empty
    assert "trials.jsonl is damaged" in caplog.text
    studies.sit(study, "p")
    assert set(range(1, 17)) - set(StudyFolder(study).scored()["trial"]) == {3, 5}

    (session.folder / "session.json").unlink()
    assert StudyFolder(study).sessions() == []
    assert "has no session.json" in caplog.text


def test_a_full_disk_under_a_scratch_file_is_not_the_models_failure(blobs, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("seealike.benchmarks.metamer_stimuli.null_maxima", full)
    with pytest.raises(SeealikeError, match="No space left"):
        planted.run(["conv"], benchmarks="metamers", data=blobs, out=tmp_path)
    assert [result.status for result in Store(tmp_path).results()] == ["ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_kill_a_full_disk_and_a_second_start_lose_nothing():
    script = Path(__file__).parents[2] / "scripts" / "faults.py"
    done = subprocess.run([sys.executable, script, "--times", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("1 of 1 ended as an unbroken one does") == 9
