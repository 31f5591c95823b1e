"""The files that users copy, the docs' examples, and the package as it is installed."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import seealike
from seealike.cli.parser import build_parser
from seealike.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *ROOT.glob("benchmarks/*/*.md")]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_its_commands_parse_and_its_links_lead_somewhere(
    page, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for code in blocks(page, "python"):
        exec(code, {})
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("seealike "):
            assert build_parser().parse_args(shlex.split(line, comments=True)[1:]).command
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_docs_benchmark_and_a_model_plug_in_from_another_package(tmp_path):
    page = ROOT / "docs" / "extending.md"
    specs = (
        "import seealike\nSPECS = [seealike.ModelSpec(name='ours', source='resnet18.a1_in1k')]\n"
    )
    (tmp_path / "our_package.py").write_text(blocks(page, "python")[0] + specs)
    (info := tmp_path / "ours-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ours\nVersion: 1\n")
    points = re.sub(r'project\.entry-points\.|"', "", blocks(page, "toml")[0])
    (info / "entry_points.txt").write_text(points)

    python("-m", "seealike", "run", "-m", "ours", "-b", "inverted", "--limit", 24, cwd=tmp_path)

    scores = pd.read_csv(tmp_path / "results" / "scores.csv").set_index("benchmark")["value"]
    assert 0.1 < scores["inverted"] < scores["clean"]


def test_the_model_files(tmp_path):
    results = seealike.run(
        models=ROOT / "models" / "my_models.toml", benchmarks="localization", limit=8, out=tmp_path
    )
    assert (results.problems, set(results.board.mean_ranks)) == (
        [],
        {"blurry", "resnet18, three stages"},
    )
    listed = registry.expand(str(ROOT / "models" / "architectures.toml"))
    assert len({spec.family for spec in listed if spec.tested}) == len(listed)


@pytest.mark.parametrize(
    ("script", "arguments", "printed"),
    [
        (
            "synthesis",
            "--model resnet18 --untrained --stages layer1 --batches 1 --seconds 0.1 --rounds 1",
            "float32",
        ),
        ("consistency", "--models 2 --resamples 100", "same values"),
        ("heatmap", "--model bagnet9 --patches 20 --rows 8", "same values"),
        ("nmf", "--model resnet18.a1_in1k --images 8 --concepts 3 --rounds 1", "ratio"),
        ("audio", "--stages cochleagram --clips 1 --steps 1", "ratio"),
        ("boxes", "--images 3", "same overlaps"),
        ("features", "--features clean --images 2", "| clean | resnet18.a1_in1k | 2, 20 |"),
    ],
)
def test_the_speed_benchmarks_run(script, arguments, printed):
    assert printed in python(ROOT / "benchmarks" / "speed" / f"{script}.py", *arguments.split())


def test_a_new_model_is_ranked_among_the_reference_results(tmp_path):
    reference, names = ROOT / "benchmarks" / "reference", ["scrambling", "localization"]
    seealike.run("standard", models={"mine": "resnet18.a1_in1k"}, benchmarks=names, out=tmp_path)
    results = seealike.leaderboard(tmp_path, reference / "sample")

    listed = {spec.name for spec in registry.expand(str(ROOT / "models" / "reference.toml"))}
    assert set(results.board.mean_ranks) == {"mine", *listed}
    assert set(pd.read_csv(reference / "behavior.csv")["model"]) == {"humans", *listed}
    found, stored = (
        pd.read_csv(folder / "scores.csv", index_col=[0, 1, 2, 3]).sort_index()
        for folder in (tmp_path, reference / "sample")
    )
    pd.testing.assert_frame_equal(found.loc[stored.index], stored, atol=1e-6)
    mine, twin = (found["value"][name] for name in ("mine", "resnet18.a1_in1k"))
    pd.testing.assert_series_equal(mine, twin, atol=0.03)  # another CPU may flip a decision


def test_the_metamer_curves_are_redrawn(real_data, tmp_path):
    table = real_data / "feather2023" / "human_vision.csv"
    python(ROOT / "analysis" / "metamer_curves.py", table, "--out", tmp_path)
    rows = pd.read_csv(tmp_path / "metamer_curves.csv").set_index(["model", "observer", "stage"])
    assert rows["value"]["resnet50", "human", "layer4"] == pytest.approx(0.2115, abs=1e-4)
    assert (tmp_path / "metamer_curves.pdf").exists()


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    files = [p for p in (ROOT / "src").rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    assert all((tmp_path / "site" / path.relative_to(ROOT / "src")).is_file() for path in files)
    code = "import seealike; print(seealike.__file__, seealike.load_images().items[0].path)"
    found = python(
        "-c", code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert found.count(str(tmp_path / "site")) == 2
