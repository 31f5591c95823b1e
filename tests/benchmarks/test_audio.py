"""Sound through the same run, store, leaderboard, report and trainer as pictures."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import wavfile

import planted
import seealike
import tones
from seealike.benchmarks.brain import time_averaged
from seealike.benchmarks.job import Job
from seealike.methods.training.speech import Words
from seealike.models.engine import Engine
from seealike.store.store import Store


def test_metamers_of_tones_are_accepted_saved_losslessly_and_recognised(heard):
    assert heard.problems == []
    assert set(heard.scores["benchmark"]) == {"clean", "metamers"}
    score = planted.value(heard, "bank", "recognizability")
    assert (score.value, score.chance, score.evidence) == (1, 0.25, "proxy")
    rows, store = heard.measures("metamers"), Store(heard.page.parent)
    assert rows["accepted"].all() and not rows["copy"].any()

    rate, samples = wavfile.read(path := store.stimulus_path(rows["stimulus"][0]))
    assert (rate, samples.dtype, samples.shape, path.suffix) == (20_000, "f4", (40_000,), ".wav")
    a, b = tones.filter_bank().cut("stem")(
        torch.tensor(np.stack([store.stimulus(rows["source"][0]), samples]))
    )
    assert rows["error"][0] == pytest.approx(((a - b).norm() / a.norm()).item(), rel=1e-3)


def test_audio_models_have_their_own_table_with_players(heard, finished, tmp_path, open_page):
    for folder in (finished.page.parent, heard.page.parent):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    both = seealike.leaderboard(tmp_path)
    expected = pd.concat([finished.scores, heard.scores], ignore_index=True)
    pd.testing.assert_frame_equal(both.scores, expected)
    page = open_page(both.page)
    assert page.locator("#audio-leaderboard tbody th a").all_inner_texts() == ["bank"]
    assert page.locator("#leaderboard tbody th a").count() == 2
    assert (
        page.locator("#audio-models audio").count()
        == page.locator("#audio-models img").count()
        == 8
    )
    page.wait_for_function("[...document.querySelectorAll('audio')].every(a => a.duration == 2)")

    report = seealike.compare(tmp_path, resamples=1000)
    assert set(report.tables["audio-ranks"]["model"]) == {"bank"}
    assert "4 clips of the data set" in (tmp_path / "paper" / "methods.md").read_text()
    assert set(seealike.compare(tmp_path, "bank", resamples=1000).tables["ranks"]["model"]) == {
        "bank"
    }


def test_what_does_not_go_with_sound_is_unsupported_never_scored(pitches, tmp_path):
    results = planted.run(["conv"], data=pitches, out=tmp_path, benchmarks=["metamers", "masking"])
    assert set(results.scores["status"]) == {"unsupported"}
    assert "conv takes images, and pitches has clips" in set(results.scores["reason"]).pop()
    assert results.problems


def test_synthesis_alone_writes_wav_files_and_a_sheet(pitches, tmp_path):
    settings = {"steps": 8, "null_images": 16}
    rows = seealike.make_metamers(
        tones.filter_bank(), "stem", data=pitches, limit=1, out=tmp_path, settings=settings
    )
    assert wavfile.read(tmp_path / rows["saved"][0])[1].any()
    assert (tmp_path / "contact_sheet.png").exists()


def test_check_takes_an_audio_model(pitches):
    for data in (pitches, "sample"):
        findings = seealike.check(tones.filter_bank(), data=data, suite="standard")
        assert "error" not in {finding.verdict for finding in findings}, findings


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "plain"},
        {"method": "random", "norm": "linf", "epsilon": 0.002},
        {"attack_steps": 1, "perturb": "cochleagram", "bounds": "0,inf"},
        {"attack_steps": 1, "epsilon": 0.1},
    ],
    ids=["in noise", "random", "cochleagram", "waveform"],
)
def test_words_are_learnt_in_noise_and_under_attack(pitches, tmp_path, settings):
    quick = {"model": f"{tones.__file__}:small_coch", "epochs": 4, "batch": 8, "optimizer": "adamw"}
    quick |= {"learning_rate": 0.05, "decay_at": 1}
    quick |= {
        "hold_out": "*/speaker[01].wav",
        "snr": "10,20",
        "quiet": 0.3,
        "noise": pitches / "hum",
    }
    quick |= {} if settings == {"method": "plain"} else {"noise": ""}
    trained = seealike.train(
        "words_adversarial", data=pitches, out=tmp_path, settings=quick | settings
    )
    assert trained.record.data["examples"] == 16
    assert trained.history["validation_accuracy"].iloc[-1] >= 0.75
    assert seealike.load_model(str(tmp_path)).preprocess.recipe["front_end"] == "cochleagram"


def test_noise_is_mixed_in_at_the_asked_ratio(pitches):
    path, rng = [pitches / "hum" / "speaker0.wav"], np.random.default_rng(0)
    clean, noisy = (Words(path, [0], snr).example(0, rng)[0].numpy() for snr in (None, (6, 6)))
    signal = clean * (noisy @ clean) / (clean @ clean)
    assert 20 * np.log10(signal.std() / (noisy - signal).std()) == pytest.approx(6, abs=0.3)
    assert noisy.std() == pytest.approx(0.1, rel=0.03)


def test_brain_features_keep_frequency_and_average_time(pitches, tmp_path):
    data, model = seealike.load_images(pitches), tones.small_coch()
    job, items = Job(Engine(model, "cpu"), data, Store(tmp_path, create=True)), data.items[:2]
    features = time_averaged(job, [item.path for item in items], model.stages["cochleagram"])
    pictures = model.cut("cochleagram")(job.engine.tensor(item.load() for item in items))
    np.testing.assert_allclose(features, pictures[:, 0].mean(2), atol=1e-6)
