import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import seealike
import studies
from seealike import SeealikeError
from seealike.core.tasks import Categorization
from seealike.human_studies.plan import load_protocol
from seealike.human_studies.texts import PRESETS
from seealike.store.sessions import StudyFolder

EIGHT = [f"c{number}" for number in range(8)]


def test_lists_are_a_latin_square_that_spreads_each_category(tmp_path):
    study = StudyFolder(studies.plan(tmp_path, 32, EIGHT)).study
    assert len(study.lists) == 8
    assert sorted(index for trials in study.lists for index in trials) == list(range(32 * 8))
    for trials in study.lists:
        shown = pd.DataFrame(study.stimuli[index].model_dump() for index in trials)
        assert shown["item"].is_unique
        assert set(shown["condition"].value_counts()) == {4}
        assert not shown.duplicated(["target", "condition"]).any()


def test_practice_and_screening_never_use_a_main_image(tmp_path, caplog):
    study = StudyFolder(studies.plan(tmp_path, 24, practice=4, screening=4, catch=16)).study
    trials = study.trials(1, "token")
    assert Counter(trial.phase for trial in trials) == {
        "practice": 4,
        "screening": 4,
        "main": 16,
        "catch": 16,
    }
    assert len({trial.stimulus.key for trial in trials}) == 40
    assert "8 source items are held back" in caplog.text
    assert trials == study.trials(1, "token") != study.trials(1, "another")


def test_too_few_images_for_practice_says_what_to_do(tmp_path):
    with pytest.raises(SeealikeError, match="need 28 intact items.*practice_data"):
        studies.plan(tmp_path, 16, practice=16, screening=12)


def test_the_presets_have_the_papers_timings_and_are_the_files_to_copy():
    feather, geirhos = (load_protocol(name, {})[0] for name in ("feather2023", "geirhos2018"))
    assert feather == Categorization()
    assert (feather.blank_ms, feather.fixation_ms, feather.image_ms, feather.mask_ms) == (
        500,
        300,
        300,
        300,
    )
    assert (
        geirhos.fixation_ms
        + geirhos.image_ms
        + geirhos.mask_ms
        + geirhos.response_ms
        + geirhos.pause_ms
        == 2500
    )
    for path in PRESETS.iterdir():
        assert (
            Path(__file__).parents[2] / "human_studies" / path.name
        ).read_bytes() == path.read_bytes()


def test_the_papers_session_takes_about_half_an_hour(tmp_path):
    study = StudyFolder(studies.plan(tmp_path, 428, practice=16, screening=12, catch=16)).study
    assert 28 < study.minutes < 42


def test_a_protocol_file_builds_on_a_preset_and_brings_its_texts(tmp_path):
    (tmp_path / "de.toml").write_text('goodbye = "Tschüss"\n', encoding="utf-8")
    (tmp_path / "p.toml").write_text('preset = "geirhos2018"\nimage_ms = 100\ntexts = "de.toml"\n')
    study = studies.plan(tmp_path, preset=tmp_path / "p.toml")
    protocol = StudyFolder(study).study.protocol
    assert (protocol.image_ms, protocol.response_ms) == (100, 1500)
    studies.sit(study, "p", display := studies.Scripted())
    assert display.said[-1] == "Tschüss"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"imag_ms": 1}, "Did you mean 'image_ms'"),
        ({"conditions": "x*"}, "No condition matches"),
        ({"layout": "cat,dog"}, "each of the 16"),
    ],
)
def test_a_faulty_protocol_is_named(tmp_path, settings, message):
    with pytest.raises(SeealikeError, match=message):
        images = studies.write_images(tmp_path, 2)
        seealike.study.plan("feather2023", images, tmp_path / "study", settings=settings)


def test_the_rules_cannot_change_once_planned(tmp_path):
    study = studies.plan(tmp_path)
    studies.sit(study, "p")
    with pytest.raises(SeealikeError, match="already has sessions"):
        studies.plan(tmp_path)
    stored = json.loads((study / "study.json").read_text())
    stored["study"]["protocol"]["min_catch"] = 0
    (study / "study.json").write_text(json.dumps(stored))
    with pytest.raises(SeealikeError, match="was edited"):
        seealike.study.status(study)
