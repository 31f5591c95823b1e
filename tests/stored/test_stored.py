"""Folders that earlier code wrote must open, and keep their scores. `write.py` made the archives.

study-format-1 is from commit c28847d, and fast-0.2.0 from 3794d3b. Sessions of kind "human" are
scripted stand-ins.
"""

import contextlib
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file

import planted
import seealike
import studies
from seealike.models.model import probe_images
from seealike.store.sessions import StudyFolder
from seealike.store.stimuli import Stimuli
from seealike.store.store import Store

HERE = Path(__file__).parent
ARCHIVES = sorted(path.name.removesuffix(".tar.xz") for path in HERE.glob("study-*.tar.xz"))


def unpack(name, tmp_path):
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        for member in archive:
            (path := tmp_path / "with spaces" / member.name).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_bytes(archive.extractfile(member).read())
    return tmp_path / "with spaces"


def assert_holds(path, stored_path, keys):
    """Every stored row and column is there, with its value. Later code may add others."""
    found, stored = (pd.read_csv(p).set_index(keys) for p in (path, stored_path))
    pd.testing.assert_frame_equal(found.loc[stored.index, stored.columns], stored, atol=1e-6)


@pytest.mark.parametrize("name", ARCHIVES)
def test_stored_folders_open_whole_and_keep_their_scores(name, tmp_path, caplog):
    folder = unpack(name, tmp_path)
    store = Store(folder / "results")
    assert sum(len(store.tables(result)) for result in store.results()) >= 18
    assert all(store.has_stimulus(path.stem) for path in store.root.glob("stimuli/*/*"))
    for path in folder.glob("*/study.json"):
        study = StudyFolder(path.parent).study
        keys = {key for s in (*study.stimuli, *study.practice) for key in s.files}
        assert all(map(Stimuli(path.parent).has_stimulus, keys))
        assert set(seealike.study.import_sessions(path.parent, out=tmp_path / "new")) == {"new"}

    seealike.leaderboard(store.root, out=tmp_path)
    keys = ["model", "benchmark", "metric", "condition"]
    assert_holds(tmp_path / "scores.csv", store.root / "scores.csv", keys)
    assert_holds(tmp_path / "ranks.csv", store.root / "ranks.csv", keys[:2])
    for results in (store.root, tmp_path / "new"):
        seealike.study.export(results, tmp_path)
        assert_holds(
            tmp_path / "trials.csv", folder / "export/trials.csv", ["participant", "trial"]
        )
    assert not [record for record in caplog.records if record.name == "seealike"]


def test_metamers_of_the_earlier_fast_keep_their_rule_and_their_own_ranking(tmp_path, blobs):
    out = unpack("fast-0.2.0", tmp_path) / "results"
    page = seealike.leaderboard(out, out=tmp_path).page.read_text(encoding="utf-8")
    assert "24 steps, first step 16, momentum 0.9, halving schedule" in page
    keys = ["model", "benchmark", "metric", "condition"]
    assert_holds(tmp_path / "scores.csv", out / "scores.csv", keys)

    (earlier,) = (result for result in Store(out).results() if result.benchmark == "metamers")
    settings = {f"metamers.{key}": value for key, value in earlier.settings.items()}
    settings |= {"metamers.momentum": None, "metamers.schedule": None}  # as its user typed them
    with contextlib.chdir(HERE.parent):  # the panel is named by planted.py
        now = planted.run(["coarse"], settings, data=blobs, benchmarks="metamers", out=out)
    assert "momentum 0.5, linear schedule" in now.page.read_text(encoding="utf-8")
    assert planted.value(now, "conv", "recognizability").status == "other_settings"


def test_a_study_of_format_1_is_resumed_imported_and_exported(tmp_path):
    folder = unpack("study-format-1", tmp_path)
    study, results = folder / "categories", folder / "results"
    assert '"format": 1' in (study / "study.json").read_text()
    before = StudyFolder(study).sessions()[-1].log.read_bytes()

    session = studies.sit(study, "scripted-4", script := studies.Scripted())
    assert (len(script.shown), session.outcome()) == (len(session.planned) - 5, "included")
    assert session.log.read_bytes().startswith(before)
    studies.sit(study, "scripted-5")
    counts = seealike.study.import_sessions(study, out=results)
    assert counts == {"already there": 4, "continued": 1, "new": 1}
    trials = seealike.study.export(results, tmp_path)
    assert (trials["participant"].nunique(), set(trials["outcome"])) == (6, {"included"})
    assert seealike.study.status(results)[0].accuracies("human", 1000)["trials"].sum() == 6 * 8 - 1


def test_a_stored_trained_folder_and_explainer_give_their_numbers(tmp_path, monkeypatch):
    folder = unpack("study-format-2", tmp_path)
    monkeypatch.chdir(HERE.parent)  # the folder names trainable.py
    logits = seealike.load_model(str(folder / "trained"))(probe_images(2))
    np.testing.assert_allclose(logits, np.loadtxt(folder / "logits.txt"), atol=1e-4)

    model = planted.concepts()
    model.net.load_state_dict(load_file(folder / "concept_net.safetensors"))
    saved, image = folder / "explanation" / "explainer.safetensors", folder / "image.png"
    made = seealike.explain(model, explainer=saved, images=image, out=tmp_path)
    stored = pd.read_csv(saved.with_name("contributions.csv"))
    np.testing.assert_allclose(
        made.contributions["contribution"], stored["contribution"], atol=1e-3
    )

    for path, use in [
        (saved, lambda: seealike.explain(model, explainer=saved, out=tmp_path)),
        (folder / "trained/model.safetensors", lambda: seealike.load_model(f"{folder}/trained")),
    ]:
        path.write_bytes(path.read_bytes()[:-1] + b"\x55")
        with pytest.raises(seealike.SeealikeError, match=path.name):
            use()
