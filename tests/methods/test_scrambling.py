from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seealike import SeealikeError
from seealike.benchmarks.scrambling import Scrambling
from seealike.methods.scrambling import scramble_phase, shuffle_tiles

IMAGE = np.random.default_rng(0).integers(90, 160, (224, 224, 3), np.uint8)
GRIDS = st.sampled_from([2, 4, 7, 8, 14, 16, 28])


def tiles(image, grid):
    return [tile.tobytes() for row in np.vsplit(image, grid) for tile in np.hsplit(row, grid)]


@given(GRIDS, st.integers(0, 99))
def test_a_shuffle_moves_whole_tiles(grid, seed):
    before, after = (
        tiles(IMAGE, grid),
        tiles(shuffle_tiles(IMAGE, grid, np.random.default_rng(seed)), grid),
    )
    assert after != before
    assert sorted(after) == sorted(before)


def test_every_arrangement_but_the_identity_is_equally_likely():
    tiny, rng = np.arange(12, dtype=np.uint8).reshape(2, 2, 3), np.random.default_rng(0)
    counts = Counter(shuffle_tiles(tiny, 2, rng).tobytes() for _ in range(4600))
    assert len(counts) == 23
    assert 150 < min(counts.values()) <= max(counts.values()) < 250


def test_one_tile_and_no_phase_noise_are_the_identity():
    shown = Scrambling(grids=[1], phases=[0]).stimuli(IMAGE, 0, "content")
    assert all(np.array_equal(picture, IMAGE) for picture in shown.values())


@given(GRIDS)
def test_a_shuffle_and_its_control_differ_in_arrangement_alone(grid):
    shown, tile = Scrambling(grids=[grid]).stimuli(IMAGE, 0, "content"), 224 // grid
    shuffled, control = shown[f"tiles/{grid}"], shown[f"seams/{grid}"]
    assert sorted(tiles(shuffled, grid)) == sorted(tiles(control, grid))
    seam = np.isin(np.arange(224) % tile, (0, tile - 1))
    for picture in (shuffled, control):
        assert (picture[seam] == 128).all()
        assert (picture[:, seam] == 128).all()
    assert np.array_equal(control[np.ix_(~seam, ~seam)], IMAGE[np.ix_(~seam, ~seam)])


@pytest.mark.parametrize("degrees", [30, 90, 180])
def test_phase_noise_keeps_amplitudes_and_has_the_stated_range(degrees):
    scrambled = scramble_phase(IMAGE, degrees, np.random.default_rng(0))
    ratio = np.fft.fft2(scrambled, axes=(0, 1)) / np.fft.fft2(IMAGE, axes=(0, 1))
    assert np.median(np.abs(np.abs(ratio) - 1)) < 0.02
    quartiles = np.quantile(np.angle(ratio, deg=True), [0.25, 0.75])
    assert quartiles == pytest.approx([-degrees / 2, degrees / 2], rel=0.03)


def test_tiles_must_be_whole_and_some_miss_a_transformers_patches():
    with pytest.raises(SeealikeError, match="cut 224 pixels evenly"):
        Scrambling.parse({"grids": "5"}, "scrambling")
    assert any(224 // grid % 16 for grid in Scrambling().grids)
