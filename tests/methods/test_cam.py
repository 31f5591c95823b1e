import cv2
import numpy as np
import pytest
import timm
import torch

import seealike
from seealike.methods.cam import class_maps
from seealike.methods.score_maps import is_flat, score_map
from seealike.models.engine import Engine
from seealike.models.stages import as_grid
from seealike.stimuli.folders import load_images

IMAGES = [item.pixels() for item in load_images().items[:2]]


def maps_of(net):
    engine = Engine(seealike.Model(net), "cpu")
    return class_maps(engine, IMAGES, lambda index, logits: 7 + index)[0], engine


@pytest.mark.parametrize(
    ("name", "head", "rule"),
    [
        ("resnet18", "fc", "bk,bkyx->byx"),
        ("swin_tiny_patch4_window7_224", "head.fc", "bk,byxk->byx"),
    ],
)
def test_the_map_of_a_pooled_linear_head_is_the_cam(name, head, rule):
    torch.manual_seed(0)
    maps, engine = maps_of(timm.create_model(name))
    net = engine.model.net
    features = net.forward_features(engine.model.preprocess(engine.tensor(IMAGES)))
    expected = torch.einsum(rule, net.get_submodule(head).weight[7:9], features) / 49
    assert engine.model.cam[1] == "CAM"
    np.testing.assert_allclose(maps, expected, atol=1e-3 * expected.abs().max().item())


@pytest.mark.parametrize("registers", [0, 4])
def test_a_class_token_model_gets_a_live_map_of_its_patches(registers):
    torch.manual_seed(0)
    maps, engine = maps_of(timm.create_model("vit_tiny_patch16_224", depth=5, reg_tokens=registers))
    assert (str(engine.model.cam[0]), engine.model.cam[1]) == ("blocks.4.norm1", "Grad-CAM")
    assert maps.shape == (2, 14, 14)
    assert not is_flat(maps[0])


def test_tokens_fill_the_grid_in_raster_order_after_the_prefix():
    tokens = torch.arange(-5.0, 196).view(1, 201, 1).expand(1, 201, 3)
    assert as_grid(tokens)[0, 0].flatten().tolist() == list(range(196))


@pytest.mark.parametrize("shape", [(7, 7), (14, 14), (5, 9), (224, 224)])
def test_a_score_map_equals_opencv(shape):
    coarse = np.random.default_rng(0).normal(size=shape)
    expected = cv2.resize(coarse, (224, 224), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(
        score_map(coarse), (expected - expected.min()) / np.ptp(expected), atol=1e-5
    )


@pytest.mark.parametrize("fill", [0, 3.7, np.nan])
def test_a_constant_or_nan_map_becomes_zeros(fill):
    assert not score_map(np.full((7, 7), fill)).any()
