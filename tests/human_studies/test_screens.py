import numpy as np
import pytest

from seealike import SeealikeError
from seealike.core.labels import CATEGORIES
from seealike.core.study import Stimulus, Trial
from seealike.core.tasks import Categorization
from seealike.human_studies import timing
from seealike.human_studies.lab_categories import CategoryLab
from seealike.human_studies.screens import Screens, noise_mask
from seealike.human_studies.texts import PRESETS, Texts

TEXTS = Texts(PRESETS / "texts.toml", Categorization())


@pytest.mark.parametrize(
    ("hertz", "expected"), [(60, 12), (59.94, 12), (60.02, 12), (120, 24), (144, 29)]
)
def test_200_ms_in_frames(hertz, expected):
    assert timing.frames(200, hertz) == expected


def test_only_a_display_that_waits_for_its_blank_is_trusted():
    rng, period = np.random.default_rng(0), 1 / 120
    steady = rng.normal(period, 2e-4, 120)
    assert timing.judge_refresh(steady, steady) == (pytest.approx(120, abs=1), "")
    assert "vsync" in timing.judge_refresh(steady, 1.4 * steady)[1]
    assert "no monitor" in timing.judge_refresh(steady / 6, steady / 6)[1]
    assert "uneven" in timing.judge_refresh(rng.uniform(0.004, 0.012, 120), steady)[1]


def test_the_viewing_distance_is_that_of_the_papers_lab():
    assert timing.viewing_distance(224, 3, 30.2, 1200) == pytest.approx(107, abs=1)


def test_the_masks_power_falls_as_one_over_f():
    rng = np.random.default_rng(0)
    masks = np.array([noise_mask(rng, 1)[..., 0] for _ in range(20)])
    power = (np.abs(np.fft.fft2(masks)) ** 2).mean(0)[0, 2:100]
    assert np.polyfit(np.log(np.arange(2, 100)), np.log(power), 1)[0] == pytest.approx(-1, abs=0.1)
    assert 0.2 < np.isin([noise_mask(rng, 4) for _ in range(20)], (0, 255)).mean() < 0.4


class IdealWindow:
    """A 60 Hz display on which one flip may come a frame late. It records what each showed."""

    size, screen_pixels, hertz = (1280, 800), 1280, 60

    def __init__(self, late_flip=None):
        self.late_flip, self.shown, self.now, self.clicks = late_flip, [], 0, []

    def load(self, picture):
        return picture

    def flip(self, stimulus=None):
        self.shown.append(stimulus)
        self.now += (2 if len(self.shown) == self.late_flip else 1) / self.hertz
        self.clicks.append((0.45, 0.45, self.now))
        return self.now

    def pointer(self, visible):
        pass

    def check_escape(self):
        pass


def present(window, **settings):
    protocol = Categorization(start_key=False, blank_ms=0, image_ms=200, mask_ms=200, **settings)
    lab = CategoryLab(window, protocol, TEXTS, None)
    lab.files["key"] = np.zeros((224, 224, 3), np.uint8)
    return lab.present(
        Trial("main", Stimulus(key="key", target="cat")), False, np.random.default_rng(0)
    )


@pytest.mark.parametrize("blank", [False, True])
def test_the_frames_of_a_trial(blank):
    row = present(window := IdealWindow(), blank_frame=blank)
    ids = [id(picture) if picture else 0 for picture in window.shown]
    runs = np.diff([0, *np.flatnonzero(np.diff(ids)) + 1]).tolist()
    assert runs == ([18, 12, 1, 12, 1] if blank else [18, 12, 12])
    assert (row["image_ms"], row["mask_ms"], row["late"], row["late_frames"]) == (
        200,
        200,
        False,
        0,
    )


@pytest.mark.parametrize(
    ("flip", "image_ms", "late"), [(25, 216.67, True), (31, 216.67, True), (35, 200, False)]
)
def test_a_late_flip_is_logged(flip, image_ms, late):
    row = present(IdealWindow(late_flip=flip))
    assert (row["image_ms"], row["late"], row["late_frames"]) == (image_ms, late, 1)


@pytest.mark.parametrize("size", [(1280, 800), (2560, 1600), (3840, 2160)])
def test_each_button_answers_exactly_where_it_is_drawn(size):
    screens = Screens(Categorization(), TEXTS, size)
    for category in CATEGORIES:
        page = np.asarray(screens.framed(screens.grid({category: (255, 0, 0)}), "", ""))
        rows, columns = np.nonzero(page[..., 0] > page[..., 1])
        for y, x, out in ((rows.min(), columns.min(), -1), (rows.max(), columns.max(), 1)):
            assert screens.button_at((x + 0.5) / size[0], (y + 0.5) / size[1]) == category
            assert screens.button_at((x + out + 0.5) / size[0], (y + 0.5) / size[1]) is None


def test_a_long_text_is_paged_and_one_without_spaces_wraps():
    screens = Screens(Categorization(), TEXTS, (1280, 800))
    assert len(screens.pages("line\n" * 40, "", "")) == 3
    assert "".join(lines := screens._wrap("ж" * 200, 900)) == "ж" * 200
    assert max(map(screens.font.getlength, lines)) <= 900


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('consent = "同意"', "font has no 同, 意"),
        ('concent = "x"', "Did you mean 'consent'"),
        ('font = "x.ttf"', "cannot be read"),
    ],
)
def test_texts_that_cannot_be_shown_are_refused(tmp_path, text, message):
    (tmp_path / "texts.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SeealikeError, match=message):
        Texts(tmp_path / "texts.toml", Categorization())


def test_braces_that_are_no_placeholder_stay_text(tmp_path):
    (tmp_path / "texts.toml").write_text('rest = "{done} {0.__class__} {x} {"')
    assert (
        Texts(tmp_path / "texts.toml", Categorization())("rest", done=3) == "3 {0.__class__} {x} {"
    )
