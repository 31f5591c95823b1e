from pathlib import Path

import pandas as pd
import pytest

import seealike
from seealike import Recognition, SeealikeError, read_matrix
from seealike.analysis import published
from seealike.core.records import Subject

HEADER = "participant,model,stage,human_accuracy\n"


@pytest.fixture(scope="module")
def feather(real_data):
    folder = real_data / "feather2023"
    people = {kind: Recognition.read(folder / f"human_{kind}.csv") for kind in ("vision", "audio")}
    return folder, people, pd.read_csv(folder / "expected.csv").fillna({"stage_dropped": ""})


def test_all_166_recorded_f_values_and_their_p_values(feather):
    _, people, expected = feather
    rows = expected[expected["statistic"] == "F"]
    assert len(rows) == 166
    for (analysis, experiment, models, dropped), tests in rows.groupby(
        ["analysis", "experiment", "models", "stage_dropped"]
    ):
        data = people["vision" if experiment[0] == "V" else "audio"].select(drop=[dropped])
        named = models.split(";") if analysis == "model_by_stage" else models
        ours = {effect.effect: effect for effect in getattr(data, analysis)(named, experiment)}
        for row in tests.itertuples():
            effect = ours[row.effect]
            assert (effect.df1, effect.df2) == (row.df1, row.df2)
            assert effect.f == pytest.approx(row.recorded, rel=1e-4, abs=1e-4)
            assert effect.p == pytest.approx(row.recorded_p, abs=0.03)


@pytest.mark.parametrize("kind", ["vision", "audio"])
def test_the_proxy_correlations(feather, kind):
    folder, people, expected = feather
    matrix = read_matrix(folder / f"cross_model_{kind}.csv")
    rows = expected[expected["analysis"].str.startswith("proxy") & (expected["experiment"] == kind)]
    assert len(rows) == 7
    for row in rows.itertuples():
        models = [
            m for m in set(matrix["model"]) if "without" not in row.models or "robust" not in m
        ]
        ours = people[kind].select(models).proxy_validity(matrix)
        key = {"proxy_final": "last_stage", "proxy_mean_over_stages": "stage_mean"}.get(
            row.analysis
        )
        outcome = ours[key or row.statistic.removesuffix("_r2")]
        assert outcome.value ** (2 if "r2" in row.statistic else 1) == pytest.approx(
            row.recomputed,
            abs=5e-4,  # the authors give three digits
        )
        assert outcome.low < outcome.value < outcome.high


def test_the_curves_have_the_derived_means(feather):
    _, people, expected = feather
    curves = pd.concat(data.curves() for data in people.values()).query("observer == 'human'")
    means = curves.set_index(["experiment", "model", "stage"])["value"]
    for row in expected.query("analysis == 'mean_human_accuracy'").itertuples():
        assert means[row.experiment, row.models, row.effect] == pytest.approx(
            row.recomputed, abs=1e-4
        )


def test_the_shipped_published_means_are_those_of_the_released_data(feather):
    shipped = pd.read_csv(Path(published.__file__).with_name("published.csv"), index_col="model")
    computed = feather[1]["vision"].recognizability().loc[shipped.index]
    pd.testing.assert_frame_equal(shipped.drop(columns="weights"), computed, atol=1e-4)


def test_published_results_need_the_exact_weights_and_preprocessing():
    def found(name, **fields):
        return published.published(seealike.load_model(name, **fields).subject)

    assert found("resnet50.tv_in1k").value == pytest.approx(0.574, abs=1e-3)
    assert found("resnet50.tv_in1k", pretrained=False) is None
    assert found("resnet50.tv_in1k", normalization="half") is None
    other_recipe = Subject(
        name="resnet50.tv_in1k", about={"weights": "timm/resnet50.a1_in1k", "stock": True}
    )
    assert published.published(other_recipe) is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,m,s,85\n", "line 2: human_accuracy is 85; give a proportion"),
        ("1,m,s,0.5\n1,m,s,0.6\n", "line 3: 1, m, s already has other values"),
        ("1,net,s,0.5\n2,Net,s,0.6\n", "spells one model in two ways"),
        (",m,s,0.5\n", "participant is empty"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(HEADER + rows)
    with pytest.raises(SeealikeError, match=message):
        Recognition.read(tmp_path / "t.csv")


def test_ids_stay_text_repeats_count_once_and_incomplete_people_are_left_out(tmp_path):
    rows = "007,m,a,1\n007,m,b,0.5\n7,m,a,0.9\n7,m,b,0.2\nNA,m,a,0.8\nNA,m,b,0.4\nlate,m,a,1\n"
    (tmp_path / "t.csv").write_text(HEADER + rows * 2)
    (effect,) = Recognition.read(tmp_path / "t.csv").stage_only("m")
    assert (effect.df1, effect.df2) == (1, 2)
