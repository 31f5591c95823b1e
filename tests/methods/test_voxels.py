from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV

import planted
import recordings
import seealike
from planted import value
from seealike.benchmarks import brain
from seealike.methods import voxels
from seealike.methods.embedding import embed
from seealike.stimuli.recordings import load_recordings

RNG = np.random.default_rng(0)
STAGES = {
    stage: RNG.normal(size=(165, 12)) @ RNG.normal(size=(12, 300)) + RNG.normal(size=(165, 300))
    for stage in ("stem", "depth1", "final")
}


@pytest.fixture
def fmri(tmp_path):
    """Three people, with voxels that follow an early stage, a late one, and nothing."""
    parts = [recordings.plant(STAGES[stage], 18, 1, 3) for stage in ("stem", "final")]
    responses = np.hstack([*parts, np.random.default_rng(2).normal(size=(165, 18, 3))])
    responses[5, 0, 2] = np.nan
    files, regions = recordings.write_sounds(tmp_path / "fmri", 165), ["core", "belt", "none"]
    people = {"participant": ["007", "7", "NA"] * 18}
    return recordings.write(tmp_path / "fmri", files, responses, np.repeat(regions, 18), **people)


def test_planted_voxels_are_recovered(fmri):
    found = brain.predict_voxels(STAGES, fmri).set_index("region")
    assert list(found["best_stage"][:2]) == ["stem", "final"]
    assert list(found["score"][:2]) == pytest.approx([1, 1], abs=0.1)  # uncorrected, under 0.75
    assert found["score"]["none"] < 0.25
    assert brain.predict_voxels({"other": STAGES["depth1"]}, fmri)["score"][:2].max() < 0.1


@pytest.mark.parametrize("width", [20, 300])
def test_the_regression_is_scikit_learns_with_the_papers_correction(width):
    x, train = STAGES["stem"][:, :width], np.arange(165) < 83
    scans = recordings.plant(x, 4, np.array([[0.3], [1], [2], [4]]), 3)

    def predict(y):
        return RidgeCV(10.0 ** np.arange(-3, 14)).fit(x[train], y[train]).predict(x[~train])

    def stepped_up(parts):
        r = np.median([np.corrcoef(a, b)[0, 1] for a, b in combinations(parts, 2)])
        return 3 * r / (1 + 2 * r)

    expected = [
        np.corrcoef(predict(v.mean(axis=0)), v.mean(axis=0)[~train])[0, 1] ** 2
        / max(stepped_up(v[:, train]), 0.182)
        / max(stepped_up(map(predict, v)), 0.183)
        for v in scans.transpose(1, 2, 0)
    ]
    assert voxels.explained_variance(x, scans, train[None]) == pytest.approx(expected, rel=1e-4)


def test_constant_features_and_voxels_score_nothing():
    scans, train = recordings.plant(STAGES["stem"], 2, 1, 3), np.arange(165)[None] < 83
    assert voxels.explained_variance(np.full((165, 4), 0.1), scans, train).max() == 0
    assert voxels.explained_variance(STAGES["stem"], 0 * scans + 0.1, train).max() == 0


def test_nobody_chooses_their_own_stage():
    cells = [("a", 0.9, 0.1), ("b", 0.2, 0.5), ("c", 0.2, 0.6)]
    rows = pd.DataFrame(cells, columns=["participant", "early", "late"])
    stage, values = voxels.held_out(rows.melt("participant", var_name="stage"))
    assert (stage, values.to_dict()) == ("early", {"a": 0.1, "b": 0.2, "c": 0.2})


@given(st.integers(0, 99), st.integers(4, 90))
def test_an_embedding_predicts_as_the_activations_do(tmp_path_factory, seed, width):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(9, 1, (30, width)).astype("f4"), rng.normal(size=(30, 2))
    small = embed(x, 30, tmp_path_factory.getbasetemp())
    assert small.shape == (30, min(width, 29))
    fits = [PLSRegression(3, scale=False).fit(z[:24], y[:24]).predict(z[24:]) for z in (x, small)]
    assert fits[0] == pytest.approx(fits[1], abs=1e-4)


def test_the_benchmark_scores_sounds(fmri, tmp_path, monkeypatch):
    arguments = {"benchmarks": "brain", "out": tmp_path}
    settings = {"brain.recordings": str(fmri), "brain.regions": "Core,belt"}
    settings["brain.stages"] = "stem,final"
    deaf = planted.run(["conv"], settings, **arguments)
    assert value(deaf, "conv", "brain_score").status == "unsupported"

    def time_averaged(job, files, site):
        return STAGES["final" if site == job.engine.model.stage("final")[1] else "stem"]

    monkeypatch.setattr(brain, "time_averaged", time_averaged)
    results = planted.run(["conv"], settings, **arguments)
    direct, score = brain.predict_voxels(STAGES, fmri)[:2], value(results, "conv", "brain_score")
    assert list(results.measures("brain")["stage"]) == ["stem", "final"]
    assert (score.value, score.n) == (pytest.approx(direct["score"].mean()), 3)
    assert score.low < score.value < score.high
    assert value(results, "conv", "ceiling", "core").value == pytest.approx(0.75, abs=0.03)


def test_matlab_files_and_spreadsheets_load_alike(fmri):
    clean = load_recordings(fmri)
    savemat(fmri / "responses.mat", {"betas": np.load(fmri / "responses.npy")})
    (fmri / "responses.npy").unlink()
    text = (fmri / "units.csv").read_text().replace(",", ";").replace("region", " Region")
    (fmri / "units.csv").write_text("Our voxels\n" + text, "utf-8-sig", newline="\r\n")
    assert load_recordings(fmri).key == clean.key


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("responses.npy", lambda a: a.swapaxes(0, 1), "is 54 x 165 x 3.*165 x 54 x any"),
        ("responses.npy", lambda a: a[..., :1], "two repetitions"),
        ("responses.npy", lambda a: a.astype(object), "cannot be read"),
        ("responses.npy", lambda a: a * np.inf, "infinite"),
        (
            "stimuli.csv",
            lambda t: t.replace("\n1.wav", "\n0.wav"),
            "line 3: '0.wav' is 0.wav again",
        ),
        ("stimuli.csv", lambda t: t.replace("\n1.wav", "\nx.wav"), "no file 'x.wav'"),
        ("units.csv", lambda t: t.replace("core", "Core", 1), "in two ways"),
        ("units.csv", lambda t: t.replace("participant", "who"), "'core' needs two"),
    ],
)
def test_wrong_recordings_are_refused(fmri, file, change, message):
    if file.endswith(".npy"):
        np.save(fmri / file, change(np.load(fmri / file)))
    else:
        (fmri / file).write_text(change((fmri / file).read_text()))
    with pytest.raises(seealike.SeealikeError, match=message):
        brain.predict_voxels(STAGES, fmri)
