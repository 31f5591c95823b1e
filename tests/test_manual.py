"""The docs' command sequences, run in order on planted models and data under the docs' names."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

import planted
import studies
import tones
from seealike.cli import main

ROOT = Path(__file__).parents[1]
STAND_INS = {"tench": "ruby", "imagenet": "none", "depth2": "stem"}
MYNET = "import planted\ndef build():\n    return planted.conv()\n"


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("seealike ")]


def flags(settings):
    return [
        f"--set={key}={','.join(value) if isinstance(value, list) else value}"
        for key, value in settings.items()
    ]


def follow(pages, model, shortened):
    """`shortened` has the flags that are added to each kind of command."""
    names = STAND_INS | dict.fromkeys(("resnet50.tv_in1k", "openai/whisper-tiny"), model)
    for words in (words for page in pages for words in commands(page)):
        kind = " ".join(words[: 1 + (words[0] == "study")])
        if words == ["run"]:  # the demo, which is `make demo`
            continue
        if kind == "study run":  # the real window has its own tests
            studies.sit(Path(words[2]), words[4])
            continue
        words = [
            word if flag == "--out" else names.get(word, word)
            for flag, word in zip(["", *words], words, strict=False)
        ]
        assert main([*words, *shortened.get(kind, ())]) == 0, words


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readmes_own_model(blobs):
    shutil.copytree(blobs, "photos")
    Path("mynet.py").write_text(MYNET)
    torch.save(planted.hue_net(gain=40).state_dict(), "epoch90.pt")
    shortened = {"run": flags(planted.QUICK), "compare": ["--resamples=1000"]}
    follow(["README.md"], planted.source("coarse"), shortened)
    assert "mynet" in Path("ours/paper/tables/ranks.csv").read_text()


def test_explanations_concepts_and_their_study(mixtures):
    shutil.copytree(mixtures, "imagenette")
    shutil.copy(mixtures / "ruby" / "0.png", "catch.jpg")
    shortened = {
        "run": flags(planted.FEW_CONCEPTS),
        "study plan": flags({"candidates": 4, "trials": 2, "describe": False}),
        "compare": ["--resamples=1000"],
    }
    follow(["docs/explain.md"], planted.source("concepts"), {})
    follow(["docs/concepts.md", "docs/concept-study.md"], planted.source("concepts"), shortened)
    assert "catch.jpg" in Path("catch/contributions.csv").read_text()
    assert "selection_accuracy" in Path("results/scores.csv").read_text()


def test_sound_and_the_listening_study(pitches):
    for name in ("spoken-digits", "clips"):
        shutil.copytree(pitches, name)
    model = f"{tones.__file__}:filter_bank"
    shortened = {
        "run": ["-m", model, *flags(tones.QUICK)],
        "metamers": ["--steps=8"],
        "study plan": flags({"practice": 1, "screening": 1, "catch": 1}),
    }
    follow(["docs/audio.md", "docs/listening-study.md"], model, shortened)
    assert len(list(Path("wavs").glob("*/*/stem/*.wav"))) == 4
    assert "human_recognizability" in Path("results/scores.csv").read_text()
