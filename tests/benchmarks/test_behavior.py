import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import planted
import seealike
from planted import value
from seealike import SeealikeError
from seealike.benchmarks.base import Scoring
from seealike.benchmarks.behavior import Behavior
from seealike.benchmarks.behavior_data import match
from seealike.core.labels import CATEGORIES
from seealike.core.records import Result, Subject
from seealike.stats.bootstrap import Bootstrap
from seealike.stimuli.model_vs_human import SETS, is_kept
from seealike.stimuli.sets import Item

PAIRED = ("accuracy_difference", "observed_consistency", "error_consistency")
HEADER = "subj,Session,trial,rt,object_response,category,condition,imagename\n"


@pytest.fixture(scope="module")
def geirhos(real_data):
    return real_data / "geirhos"


@pytest.fixture(scope="module")
def expected(geirhos):
    return json.loads((geirhos / "expected.json").read_text())


def test_real_networks_and_people_match_the_authors_analysis(geirhos, expected, tmp_path):
    models = ["resnet50.tv_in1k", "vgg16.tv_in1k"]
    results = seealike.run(
        models=models, data=geirhos / "stimuli", humans=geirhos / "raw-data", out=tmp_path
    )
    for name in ("edge", "silhouette", "cue-conflict"):
        figures = expected["datasets"][name]
        for subject, wanted in {"humans": figures["humans"], **figures["models"]}.items():
            for metric in {"accuracy", "shape_bias", *PAIRED} & set(wanted):
                assert value(results, subject, metric, name).value == pytest.approx(
                    wanted[metric], abs=1e-6
                )
    for subject, wanted in expected["mean_over_edge_silhouette_cue-conflict"].items():
        for metric in PAIRED:
            assert value(results, subject, metric).value == pytest.approx(wanted[metric], abs=1e-6)
    assert "6,400 of 12,800 trials by 10 people match 640" in results.page.read_text()
    assert value(results, "humans", "error_consistency").evidence == "human"
    assert value(results, models[0], "published_recognizability").evidence == "published"
    assert list(results.board.published) == models[:1]

    exported = pd.concat(
        map(pd.read_csv, tmp_path.glob("model-vs-human/raw-data/*/*_session-1.csv"))
    )
    columns = ["imagename", "category", "object_response"]
    theirs = pd.read_csv(geirhos / "model_decisions.csv")[["model", *columns]]
    assert sorted(exported[["subj", *columns]].to_numpy().tolist()) == sorted(
        theirs.to_numpy().tolist()
    )

    script = Path(__file__).parents[2] / "analysis" / "shape_bias.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path, "--out", tmp_path])
    assert dict(line.split() for line in printed.splitlines()[1:])[b"humans"] == b"0.963"
    assert len(pd.read_csv(tmp_path / "shape_bias.csv")) == 3 * 16


@pytest.mark.parametrize("name", ["contrast", "uniform-noise", "cue-conflict_all_1280_humans_only"])
def test_people_on_sets_whose_images_are_not_at_hand(geirhos, expected, tmp_path, name):
    """The images' names come from one observer's file, which is all that matching needs."""
    dataset, wanted = name.split("_")[0], expected["datasets"][name]["humans"]
    rows = pd.read_csv(next((geirhos / "raw-data" / dataset).glob("*-01_*")), dtype=str)
    folder = tmp_path / dataset / "dnn" / "session-1"
    items = [
        Item(
            row.imagename,
            folder / row.imagename,
            row.imagename,
            row.category,
            condition=row.condition,
        )
        for row in rows.itertuples()
    ]
    matched = match(items, str(geirhos / "raw-data"))
    result = Result.model_construct(subject=Subject(name="humans", kind="human"), choices=16)
    tables = {"measures": matched.stimuli, "humans": matched.humans}
    scores = Behavior().score(Scoring(result, tables, Bootstrap([], 100), []))
    ours = {(score.metric, score.condition): score.estimate.value for score in scores}

    for metric in {"accuracy", "shape_bias", *PAIRED} & set(wanted):
        assert ours[metric, ""] == pytest.approx(wanted[metric], abs=1e-6)
    for condition, kappa in wanted.get("error_consistency_by_condition", {}).items():
        assert ours["error_consistency", f"{dataset}/{condition}"] == pytest.approx(kappa, abs=1e-6)


def test_seventeen_sets_keep_the_published_46_conditions():
    levels = dict.fromkeys(SETS, 8) | {"phase-scrambling": 7, "rotation": 4}
    levels |= dict.fromkeys(("colour", "false-colour", "power-equalisation"), 2)
    kept = [levels[name] - len(s.excluded) if s.excluded else 1 for name, s in SETS.items()]
    assert (len(kept), sum(kept)) == (17, 46)
    assert not is_kept("low-pass", "15")


def reader():
    """Answers with the category that a picture's red channel encodes."""

    def forward(pixels):
        return -(pixels[:, 0].mean((1, 2))[:, None] * 255 / 16 - torch.arange(16)).abs()

    return seealike.Model(
        planted.Function(forward), normalization="none", classes=CATEGORIES, name="reader"
    )


def write_set(root, model_right, people_right, name="contrast", conditions=("c50", "c100")):
    """A set in the published layout. The arguments say who is right on each image."""
    images, trials = root / name / "dnn" / "session-1", root / "raw-data" / name
    for folder in (images, trials):
        folder.mkdir(parents=True)
    lines = [[] for _ in people_right]
    for c, condition in enumerate(conditions):
        for i, right in enumerate(model_right):
            tail = f"{condition}_{CATEGORIES[i % 16]}_10_n0123_{c}{i}.png"
            pixels = np.full((224, 224, 3), (16 * ((i + (not right)) % 16), i, c), np.uint8)
            Image.fromarray(pixels).save(images / f"{c}{i:03}_cop_dnn_{tail}")
            for person, answers in enumerate(people_right):
                answer = CATEGORIES[i % 16] if answers[i] else "na"
                seen = f"0{person}{i}_cop_s0{person}_{tail}"
                row = f"{i},NaN,{answer},{CATEGORIES[i % 16]},{condition},{seen}"
                lines[person].append(f"subject-0{person + 1},1,{row}\n")
    for person, rows in enumerate(lines, 1):
        (trials / f"{name}_subject-0{person}_session_1.csv").write_text(
            HEADER + "".join(rows[::-1])
        )
    return root / name


def run(data, **arguments):
    return seealike.run(
        models=reader(), benchmarks="behavior", data=data, out=data.parent / "out", **arguments
    )


def test_planted_trials_in_the_published_layout(tmp_path):
    model = [1, 1, 1, 1, 0, 0, 0, 0]
    results = run(write_set(tmp_path, model, [model, [1, 1, 1, 1, 1, 1, 0, 0]]))

    kappa = value(results, "reader", "error_consistency")
    assert (kappa.value, kappa.ceiling, kappa.n) == ((1 + 0.5) / 2, 0.75, 8)  # c100 is excluded
    assert value(results, "reader", "accuracy_difference").value == 0.25**2 / 2
    assert value(results, "reader", "accuracy", "contrast/c100").value == 0.5
    assert value(results, "humans", "error_consistency").value == 0.5
    assert value(results, "humans", "accuracy").value == 0.625  # a missed trial is wrong
    assert set(results.board.mean_ranks) == {"reader"}
    exported = pd.read_csv(
        tmp_path / "out/model-vs-human/raw-data/contrast/contrast_reader_session-1.csv"
    )
    assert list(exported) == HEADER.lower().strip().split(",")
    assert set(exported["condition"]) == {"c50", "c100"}


def test_undefined_consistency_gives_a_reason_not_a_number(tmp_path):
    results = run(write_set(tmp_path, [1] * 4, [[1] * 4]))
    for subject, reason in (("reader", "0/0"), ("humans", "one participant")):
        row = value(results, subject, "error_consistency")
        assert (row.status, np.isnan(row.value), reason in row.reason) == ("undefined", True, True)


def test_an_undefined_pair_is_skipped_and_counted(tmp_path):
    row = value(
        run(write_set(tmp_path, [1] * 4, [[1] * 4, [1, 0, 1, 0]])), "reader", "error_consistency"
    )
    assert (row.value, row.reason) == (0, "1 of 2 comparisons were 0/0, and were skipped.")


def test_without_people_the_headline_awaits_them(tmp_path):
    data = write_set(tmp_path, [1, 0], [[1, 1]])
    shutil.rmtree(tmp_path / "raw-data")
    results = run(data)
    assert value(results, "reader", "error_consistency").status == "awaiting_people"
    assert value(results, "reader", "accuracy").value == 0.5


def test_repeated_and_shuffled_rows_and_a_renamed_folder_change_nothing(tmp_path):
    data = write_set(tmp_path, [1, 0, 1, 1], [[1, 0, 0, 1], [1, 1, 0, 1]])
    clean = run(data).scores
    for shift, path in enumerate(sorted(tmp_path.glob("raw-data/*/*")), 1):
        header, *rows = path.read_text().replace(",", ";").splitlines(keepends=True)
        path.write_text("".join([header, *rows[shift:], *rows[:shift]]) * 2)
    assert run(data.rename(tmp_path / "mine"), humans=tmp_path / "raw-data").scores.equals(clean)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda lines: [line for line in lines if "_00.png" not in line],
            "subject-02 has no trial for n0123_00.png",
        ),
        (
            lambda lines: [*lines, lines[-1].replace("NaN,airplane", "NaN,dog")],
            "two different answers",
        ),
        (
            lambda lines: [line.replace("NaN,bear", "NaN,baer") for line in lines],
            "line .*Did you mean 'bear'",
        ),
        (
            lambda lines: [line.replace(",bear,c50", ",dog,c50") for line in lines],
            "is a bear here, but a dog",
        ),
    ],
)
def test_trials_that_do_not_fit_are_refused(tmp_path, edit, message):
    data = write_set(tmp_path, [1, 1], [[1, 1], [1, 1]])
    path = next(tmp_path.glob("raw-data/*/*-02_*"))
    path.write_text("".join(edit(path.read_text().splitlines(keepends=True))))
    with pytest.raises(SeealikeError, match=message):
        run(data)


def test_one_sets_trials_are_not_laid_on_anothers_images(geirhos, tmp_path):
    with pytest.raises(SeealikeError, match="trials for silhouette, but the images are of edge"):
        seealike.run(
            data=geirhos / "stimuli/edge", humans=geirhos / "raw-data/silhouette", out=tmp_path
        )
