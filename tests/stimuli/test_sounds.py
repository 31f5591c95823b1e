import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import seealike
from seealike.core.errors import SeealikeError
from seealike.stimuli import playback, sounds


def chord(rate, seconds=3.0):
    time = np.arange(round(rate * seconds)) / rate - seconds / 2
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1730 * time)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels"),
    [
        ("a.wav", 8000, "PCM_U8", 1),
        ("a.wav", 8000, "ULAW", 1),
        ("a.WAV", 44_100, "PCM_24", 2),
        ("a.wav", 96_000, "FLOAT", 6),
        ("a.flac", 22_050, "PCM_16", 2),
        ("a.aiff", 48_000, "PCM_32", 1),
        ("a.ogg", 44_100, "VORBIS", 2),
    ],
)
def test_any_rate_depth_and_channel_count_gives_the_same_clip(
    tmp_path, name, rate, subtype, channels
):
    soundfile.write(tmp_path / name, np.tile(chord(rate)[:, None] + 0.1, channels), rate, subtype)
    (item,) = seealike.load_images(tmp_path).items
    expected = chord(20_000, 2)
    assert (item.load().dtype, sounds.level(item.load())) == ("f4", pytest.approx(0.1))
    assert sounds.level(item.load() - 0.1 * expected / expected.std()) < 0.004


def test_a_short_word_is_centred_in_faint_noise(tmp_path):
    soundfile.write(tmp_path / "a.wav", chord(8000, 0.5), 8000)
    clip = seealike.load_images(tmp_path).items[0].load()
    levels = [sounds.level(part) for part in np.split(clip, [15_000, 25_000])]
    assert levels == pytest.approx([0.001, 0.1, 0.001], rel=0.08)


def test_all_unreadable_sounds_are_named(tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(8000), 8000)
    soundfile.write(tmp_path / "nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    (tmp_path / "phone.m4a").write_bytes(b"not for libsndfile")
    with pytest.raises(SeealikeError, match="(?s)nan.wav.*not numbers.*phone.m4a.*WAV.*silent.wav"):
        seealike.load_images(tmp_path)


@pytest.mark.parametrize(
    ("labels", "space", "size"),
    [(["Ability", "about"], "words793", 793), (["dog", "cat"], "own", 2)],
)
def test_words_are_never_taken_for_imagenet_classes(tmp_path, labels, space, size):
    for label in labels:
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "a.wav", chord(8000), 8000)
    data = seealike.load_images(tmp_path)
    assert (data.space, len(data.vocabulary)) == (space, size)


@given(st.floats(1e-6, 1e3), st.integers(20, 9000), st.integers(1, 40_000))
def test_no_clip_is_played_louder_than_the_calibration(amplitude, hertz, samples):
    clip = np.zeros(40_000, "f4")
    clip[-samples:] = amplitude * np.sign(np.cos(2 * np.pi * hertz * np.arange(samples) / 20_000))
    played, _ = playback.levelled(np.roll(clip, 20_000))
    assert np.abs(played).max() <= playback.PEAK * 1.0001
    assert (playback.loudest(played) <= playback.loudest(playback.calibration()) * 1.0001).all()


def test_a_weighting_has_the_standards_values():
    for hertz, decibels in ((100, -19.1), (1000, 0), (2500, 1.3)):
        flat, weighted = playback.loudest(np.sin(2 * np.pi * hertz * np.arange(40_000) / 20_000))
        assert 20 * np.log10(weighted / flat) == pytest.approx(decibels, abs=0.1)
