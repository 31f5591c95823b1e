import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients, Occlusion, Saliency
from torch import nn

import seealike
from seealike.benchmarks.masking import Masking
from seealike.methods import attribution
from seealike.methods.masking import Masker, cell_sums, most_important_first
from seealike.models.engine import Engine
from seealike.stimuli.folders import load_images


@pytest.fixture(scope="module")
def setting():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 6, 5, 4), nn.Tanh(), nn.Conv2d(6, 6, 3, 2), nn.GELU()]
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(6 * 27 * 27, 5))
    model = seealike.Model(net, normalization="imagenet", classes=tuple("abcde"))
    engine, image = Engine(model, "cpu", batch=7), load_images().items[0].pixels()
    return engine, image, model.preprocess(engine.tensor([image])).requires_grad_()


def close(ours, theirs):
    theirs = theirs.detach()[0].permute(1, 2, 0).numpy()
    return np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


def test_saliency_equals_captum(setting):
    engine, image, normalised = setting
    expected = Saliency(engine.model.net).attribute(normalised, target=2)
    assert close(attribution.saliency(engine, image, 2), expected)


def test_integrated_gradients_equal_captum(setting):
    engine, image, normalised = setting
    method = IntegratedGradients(engine.model.net)
    expected = method.attribute(normalised, target=2, n_steps=20, method="riemann_right")
    assert close(attribution.integrated_gradients(engine, image, 2, 20), expected)


def test_occlusion_ranks_as_captum_does(setting):
    engine, image, _ = setting

    def centred(pixels):
        return engine.model(pixels) - engine.model(pixels).mean(1, keepdim=True)

    window = (3, 32, 32)
    expected = Occlusion(centred).attribute(engine.tensor([image]), window, window, 0, target=2)
    ours = attribution.occlusion(engine, Masker(image, 32, "black"), 2)
    theirs = expected[0, 0, ::32, ::32].flatten().numpy()
    assert np.ptp(ours - theirs) < 1e-5


def test_a_fill_is_in_pixel_space_on_every_channel():
    masked = Masker(np.full((224, 224, 3), 255, np.uint8), 8, "black")([29])
    assert not masked[8:16, 8:16].any()
    assert (masked == 0).sum() == 8 * 8 * 3


def test_the_default_fill_is_each_cells_own_mean():
    image = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    masked = Masker(image, 8, "patch_mean")(np.array([1, 783]))
    assert (masked[:8, 8:16] == np.rint(image[:8, 8:16].mean((0, 1)))).all()
    assert np.flatnonzero(cell_sums(masked != image, 8).sum(1)).tolist() == [1, 783]


def test_ranking_keeps_the_sign_and_breaks_ties_in_raster_order():
    assert most_important_first(np.array([-9.0, 1, 3, 1])).tolist() == [2, 1, 3, 0]


def test_the_default_curve_ends_at_the_papers_hundred_cells():
    assert Masking().levels == list(range(10, 101, 10))
    assert Masking(cell=32).levels == [1, 2, 3, 4, 5, 6]
