import subprocess
import sys

import pandas as pd
import pytest

import studies
from planted import source
from seealike.cli import main


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "seealike", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_listing_and_leaderboards_never_import_torch(finished, tmp_path):
    assert not {"torch", "numpy", "pandas"} & imported_by("--help")
    assert "torch" not in imported_by("models")
    assert "torch" not in imported_by("leaderboard", finished.page.parent, "--out", tmp_path)
    assert (tmp_path / "scores.csv").read_bytes() == finished.page.with_name(
        "scores.csv"
    ).read_bytes()


def test_a_plain_torch_model_runs_without_importing_timm(blobs, tmp_path):
    run = ["run", "-m", source("conv"), "-b", "clean", "--data", blobs, "--out", tmp_path]
    assert not {"timm", "torchvision"} & imported_by(*run)


def test_run_exits_with_one_if_a_model_fails(blobs, tmp_path, capsys):
    common = [
        "run",
        "-b",
        "scrambling",
        "--data",
        str(blobs),
        "--limit",
        "8",
        "--out",
        str(tmp_path),
    ]
    assert main([*common, "-m", source("conv"), "--set", "scrambling.grids=2"]) == 0
    assert main([*common, "-m", source("broken"), "-m", source("conv")]) == 1
    assert "Traceback" not in capsys.readouterr().err
    scores = pd.read_csv(tmp_path / "scores.csv").query(
        "metric == 'robustness' and condition.isna()"
    )
    assert dict(zip(scores["model"], scores["status"], strict=True)) == {
        source("conv"): "ok",
        source("broken"): "failed",
    }


def test_metamers_needs_no_labels(blobs, tmp_path, capsys):
    flat = tmp_path / "flat"
    flat.mkdir()
    for path in blobs.glob("*/*.png"):
        (flat / path.name).write_bytes(path.read_bytes())
    arguments = (
        f"--stage depth1 --stage final --steps 24 --set first_step=16 --limit 2 --data {flat}"
    )
    assert (
        main(["metamers", "-m", source("conv"), *arguments.split(), "--out", str(tmp_path / "m")])
        == 0
    )
    assert "against a null of 496 pairs" in capsys.readouterr().out
    assert len(pd.read_csv(tmp_path / "m" / "metamers.csv")) == 4
    assert main(["run", "--data", str(flat)]) == 2


def test_check_exits_with_one_on_a_fault(blobs, capsys):
    assert main(["check", source("shuffled_head"), "--data", str(blobs)]) == 1
    assert "label order is wrong" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run standrd", "Did you mean 'standard'"),
        ("run -b maskng", "Did you mean 'masking'"),
        ("run --data nowhere", "nowhere is not a folder"),
        ("run --set steps=3", "BENCHMARK.KEY"),
        ("run --set metamers.steps=-1", "greater than or equal to 0"),
        ("leaderboard nowhere", "not a results folder"),
    ],
)
def test_bad_input_gets_one_clear_line_and_writes_nothing(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_at_a_terminal_a_session_asks_for_what_is_missing(tmp_path, monkeypatch, capsys):
    study, typed, given = studies.plan(tmp_path, 2), iter([" 007", "wide", "53,1 cm"]), {}
    assert main(["study", "run", str(study)]) == 2
    assert "Add --participant ID" in capsys.readouterr().err

    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: next(typed))
    monkeypatch.setattr("seealike.study.run", lambda **arguments: given.update(arguments))
    main(["study", "run", str(study)])
    assert (given["participant"], given["screen_width_cm"]) == ("007", 53.1)
