import numpy as np
import pytest
import torch
from torch import nn

from seealike import Model
from seealike.methods.masking import Masker
from seealike.models.engine import Engine

PICTURE = np.random.default_rng(0).integers(0, 256, (224, 224, 3), dtype=np.uint8)


class Sum(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x):
        return torch.relu(x + self.branch(x))


class Centred(nn.Module):
    """Every place depends on every other."""

    def forward(self, x):
        return x - x.mean((2, 3), keepdim=True)


def engine_of(*layers, **fields):
    head = nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(64, 3)
    net = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), *layers, *head)
    return Engine(Model(net, normalization="half", classes=("a", "b", "c"), **fields), "cpu")


def random_layer(rng):
    size, stride, dilation = (int(rng.integers(1, top)) for top in (6, 3, 3))
    padding = int(rng.integers(size // 2 + 1))
    return [
        nn.Conv2d(4, 4, (size, 3), (stride, 1), (padding, 1), dilation, groups=stride),
        nn.Conv2d(4, 4, size, stride, padding),
        nn.MaxPool2d(size, stride, padding),
        Sum(nn.Conv2d(4, 4, 3, padding=1), nn.GELU()),
        nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1), nn.ReLU(inplace=True)),
    ][rng.integers(5)]


def same_effects(engine, masker, cells):
    images = [masker([cell]) for cell in cells]
    usual = engine.logits(images)
    np.testing.assert_allclose(engine.logits(images, near=masker.pixels), usual, atol=3e-7)
    return np.ptp(usual, axis=0).max() > 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_windows_give_the_whole_pictures_logits(seed):
    rng, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    start = [nn.Conv2d(4, 4, 3, padding=1) for _ in range(3)]
    rest = [random_layer(rng) for _ in range(4)]
    engine = engine_of(*start, *rest, input_size=[224, 160][seed % 2])
    masker = Masker(PICTURE, 16, "white")
    assert engine._windowed
    assert same_effects(engine, masker, [0, 13, 182, 195, *rng.integers(196, size=8)])


def test_a_window_ends_at_a_step_that_mixes_all_places():
    torch.manual_seed(0)
    layers = [nn.Conv2d(4, 4, 3, padding=1) for _ in range(4)]
    engine = engine_of(*layers[:3], Centred(), layers[3])
    assert same_effects(engine, Masker(PICTURE, 32, "white"), [0, 24, 48])
    assert len(engine._windowed.reached) == 4


def test_cells_that_masking_leaves_unchanged_stay_tied():
    picture = PICTURE.copy()
    picture[:32] = 90
    engine = engine_of(*(nn.Conv2d(4, 4, 3, padding=1) for _ in range(3)))
    masker = Masker(picture, 32, "patch_mean")
    logits = engine.logits((masker([cell]) for cell in range(9)), near=picture)
    assert engine._windowed
    assert (logits == logits[0]).all(1).tolist() == [True] * 7 + [False] * 2


def test_a_windowed_form_that_disagrees_is_not_used(monkeypatch):
    monkeypatch.setattr("seealike.models.windows._paste", lambda target, *_: target.zero_())
    torch.manual_seed(0)
    engine = engine_of(*(nn.Conv2d(4, 4, 3, padding=1) for _ in range(3)))
    assert same_effects(engine, Masker(PICTURE, 32, "white"), [0, 24])
    assert engine._windowed is None
