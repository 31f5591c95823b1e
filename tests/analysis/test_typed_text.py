"""Markup, formulas and LaTeX in what people type, through a run, a study and every output."""

import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import planted
import seealike
import studies

TYPED = '=1+1 <script>alert(1)</script> & "$\\undefined{x}$" 50% a_b #~^ @cite'
PARTICIPANT = "PROLIFIC-5f3a"


class Typist(studies.Scripted):
    def present(self, trial, number, rng):
        return super().present(trial, number, rng) | {"description": TYPED}


@pytest.fixture(scope="module")
def folder(mixtures, tmp_path_factory):
    root = tmp_path_factory.mktemp("typed")
    study, results, models = root / "study", root / "results", {TYPED: planted.concepts()}
    (suite := root / "suite.toml").write_text(f"title = '''{TYPED}'''\nbenchmarks = 'concepts'")
    data = shutil.copytree(mixtures, root / "<script>alert(2) & $\\undefined$")
    settings = planted.FEW_CONCEPTS | {"concepts.reducers": "nmf,pca"}
    seealike.run(suite, models=models, settings=settings, data=data, out=results, device="cpu")
    rules = {"candidates": 4, "prototypes": 1, "trials": 4, "embedding_model": str(root)}
    seealike.study.plan("zhang2021", results, study, settings=rules)
    for number in range(3):
        studies.sit(study, f"{PARTICIPANT}{number}", Typist({f"{TYPED}/pca": 0.5}))
    seealike.study.import_sessions(study, out=results)
    seealike.compare(results, resamples=1000)
    seealike.study.export(study, results / "export")
    return results


def test_no_cell_of_any_table_is_a_formula_and_no_file_names_a_participant(folder):
    holding = set()
    for path in folder.rglob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))], path
        holding |= {path.name} if f"'{TYPED}" in cells else set()
    assert holding >= {"scores.csv", "ranks.csv", "trials.csv"}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert PARTICIPANT.lower().encode() not in path.read_bytes().lower()


@pytest.mark.parametrize("name", ["leaderboard.html", "report.html"])
def test_pages_show_it_as_typed(folder, open_page, name):
    assert TYPED in open_page(folder / name).locator("body").text_content()
    assert "<script>alert" not in (folder / name).read_text(encoding="utf-8")


def test_figures_markdown_and_latex_keep_it_text(folder):
    paper = folder / "paper"
    assert [ElementTree.parse(path) for path in paper.rglob("*.svg")]
    for path in paper.rglob("*.md"):
        text = path.read_text(encoding="utf-8")
        assert not any(raw in text for raw in ("<script>", " @cite", "$\\undefined")), path
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report"]
    done = subprocess.run(command, cwd=paper, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
