"""Write an archive of today's stored formats: `cd tests; python -m stored.write stored/NAME`.

Run it once when a format's number rises, and never rewrite an archive. All data are planted. The
sessions of kind "human" are scripted stand-ins, stored so because no other kind is scored.
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safetensors.torch import save_file

import planted
import seealike
import studies
from seealike.core.labels import CATEGORIES

NOTE = """Planted data. Every session here, also those of kind "human", is a scripted stand-in.
results/scores.csv and export/trials.csv are what the code that wrote these folders made of them.
"""


def plain_start(rng, shape):
    """In the place of noise, which would not compress."""
    return np.resize(np.float32([1e-7, -1e-7] if len(shape) == 1 else [0.5]), shape)


def run(models, settings, **arguments):
    with patch("seealike.benchmarks.metamer_stimuli.starting_noise", plain_start):
        results = seealike.run(models=models, settings=settings, device="cpu", **arguments)
    assert not results.problems


def categories(out, data):
    """Four benchmarks, and a 16-way study of metamers with one session left unfinished."""
    pictures = []
    for index in range(24):
        pixels, (x, y) = (
            np.full((224, 224, 3), 120 + index),
            8 * np.array(planted.CORNERS[index // 4]),
        )
        pixels[y : y + 64, x : x + 64] = planted.COLOURS[planted.CLASSES[index % 4]]
        pictures.append((CATEGORIES[index % 4], pixels, (x, y, x + 63, y + 63)))
    settings = planted.QUICK | {
        "metamers.images": 8,
        "metamers.stages": "stem",
        "metamers.panel": [f"planted.py:sixteen_{letter}" for letter in "abc"],
    }
    models = {"fine": "planted.py:sixteen", "coarse": "planted.py:sixteen_coarse"}
    run(models, settings, data=planted._write(data / "squares", pictures), out=out / "results")
    rules = studies.BARE | {"practice": 2, "max_same_response": 1}
    seealike.study.plan("feather2023", out / "results", out / "categories", settings=rules)
    for number in range(5):
        script = studies.Scripted(
            {"fine/stem": 0.7, "coarse/stem": 0.3}, None, [None, 5][number // 4]
        )
        studies.sit(out / "categories", f"scripted-{number}", script)


def words(out, data):
    from scipy.io import wavfile

    import tones

    for index in range(16):
        word, beat = list(tones.PITCHES)[index % 4], np.arange(300) < 120 + 40 * (index // 4)
        tone = beat * np.sin(2 * np.pi * tones.PITCHES[word] * np.arange(300) / 20_000)
        (data / "tones" / word).mkdir(parents=True, exist_ok=True)
        wavfile.write(data / "tones" / word / f"{index}.wav", 20_000, np.resize(tone, 40_000))
    settings = tones.QUICK | {"metamers.panel": [f"tones.py:listener_{letter}" for letter in "abc"]}
    run({"bank": "tones.py:filter_bank"}, settings, data=data / "tones", out=out / "results")
    rules = studies.BARE | {"headphones": 0, "max_same_response": 1}
    seealike.study.plan("feather2023_audio", out / "results", out / "words", settings=rules)
    for number in range(3):
        studies.sit(out / "words", f"scripted-{number}", studies.Scripted({"bank/stem": 0.5}))


def concepts(out, data):
    data, model = planted.write_mixtures(data / "mixtures", 60), "planted.py:concepts"
    settings = planted.FEW_CONCEPTS | {"concepts.reducers": "nmf", "concepts.most_classes": 2}
    run({"concepts": model}, settings, benchmarks="concepts", data=data, out=out / "results")
    rules = {"candidates": 2, "prototypes": 1, "trials": 2, "catch": 0, "max_same_response": 1}
    seealike.study.plan("zhang2021", out / "results", out / "concepts", settings=rules)
    for number in range(3):
        studies.sit(out / "concepts", f"scripted-{number}", studies.Scripted({"concepts/nmf": 0.7}))
    save_file(planted.concept_net().state_dict(), out / "concept_net.safetensors")
    image = shutil.copy(data / "ruby" / "0.png", out / "image.png")
    options = {"concepts": 4, "prototypes": 1, "methods": "ice", "out": out / "explanation"}
    made = seealike.explain(model, "ruby", data=data, images=image, **options)
    made.contributions.drop(columns="image").to_csv(made.page.with_name("contributions.csv"))


def trained(out, data):
    import trainable
    from seealike.models.model import probe_images
    from seealike.runner.train import _write

    made = trainable.train(data / "trained", data / "squares")
    np.savetxt(out / "logits.txt", seealike.load_model(str(made.folder))(probe_images(2)))
    made.record.base |= dict.fromkeys(("name", "source"), "trainable.py:small")
    text = made.record.model_dump_json().replace(f"{Path.cwd()}/", "").replace(f"{data}/", "")
    _write(made.folder, type(made.record).model_validate_json(text))
    shutil.move(made.folder, out)


def write(name, parts=(categories, words, concepts, trained)):
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as data:
        out = Path(out)
        for part in parts:
            part(out, Path(data))
        planned = [path.parent for path in out.glob("*/study.json")]
        seealike.study.import_sessions(*planned, out=out / "results")
        seealike.study.export(out / "results", out / "export")
        shutil.rmtree(out / "results" / "work")
        (out / "README.txt").write_text(NOTE)
        with tarfile.open(f"{name}.tar.xz", "w:xz") as archive:
            for path in sorted(out.rglob("*"), key=lambda path: (path.suffix, path.name)):
                if path.is_file() and path.suffix != ".html" and ".lock" not in str(path):
                    archive.add(path, path.relative_to(out))


if __name__ == "__main__":
    write(sys.argv[1])
