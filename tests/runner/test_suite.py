from pathlib import Path

import pytest

from seealike import SeealikeError
from seealike.runner.suite import BUILT_IN, load_suite

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["demo.toml", "standard.toml"])
def test_the_files_to_copy_are_the_built_in_suites(name):
    assert (ROOT / "benchmarks" / name).read_text() == (BUILT_IN / name).read_text()


def test_the_standard_suite_is_the_defaults():
    for benchmark in load_suite("standard").configure((), None, {}):
        assert benchmark == type(benchmark)()


def test_set_beats_limit_which_beats_the_suite():
    overrides = {"masking.images": "3", "metamers.protocol": "Fast", "scrambling.grids": "[2, 7]"}
    clean, metamers, masking, scrambling, _ = load_suite("demo").configure((), 16, overrides)
    assert (clean.images, metamers.images, masking.images) == (400, 16, 3)
    assert (metamers.recipe.steps, metamers.departures, scrambling.grids) == (2400, {}, (2, 7))


def test_paths_start_from_the_suite_file(tmp_path):
    text = 'data = "photos"\n[[models]]\nname = "mine"\nsource = "net.py:build@w.pt"\n'
    (tmp_path / "s.toml").write_text("\ufeff" + text, encoding="utf-8")
    suite = load_suite(tmp_path / "s.toml")
    assert suite.data == str(tmp_path / "photos")
    assert (suite.models[0].code, suite.models[0].checkpoint) == (
        (tmp_path / "net.py", "build"),
        tmp_path / "w.pt",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[metamers]\nstpes = 3", "no setting 'stpes'. Did you mean 'steps'"),
        ("[metamer]\nsteps = 3", "Did you mean 'metamers'"),
        ("benchmarks = ['localisation']", "Did you mean 'localization'"),
        ("[masking]\ncell = 9", "cell must divide 224"),
        ("[masking]\nfill = 'blue'", "fill = 'blue': Input should be 'patch_mean'"),
        ("[[models]]\nname = 'a'\nchekpoint = 'b'", "Model 1 in .* Did you mean 'checkpoint'"),
        ('data = "C:\\Users\\me"', "not valid TOML"),
    ],
)
def test_a_faulty_suite_says_what_to_write(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(SeealikeError, match=message):
        load_suite(tmp_path / "s.toml").configure((), None, {})
