import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

import planted
import seealike
from seealike.models import hardware
from seealike.models.engine import Engine
from seealike.stimuli.folders import load_images

IMAGES = [item.pixels() for item in load_images().items[:3]]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
NETS = {
    "resnet": lambda: timm.create_model("resnet18", zero_init_last=False),
    "efficientnet": lambda: timm.create_model("test_efficientnet", num_classes=1000),
    "convnext": lambda: timm.create_model("convnext_atto", ls_init_value=0.5),
    "vit": lambda: timm.create_model("vit_tiny_patch16_224", depth=5),
    "swin": lambda: timm.create_model(
        "swin_tiny_patch4_window7_224", depths=(2, 2, 2, 2), embed_dim=24
    ),
    "torchvision": torchvision.models.squeezenet1_1,
}


def error(a, b):
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def gradient(engine, site):
    pixels = engine.tensor(IMAGES).requires_grad_()
    with hardware.exact(engine.device):
        loss = engine.synthesis_network(site, half=False)(pixels).sub(1).square().sum()
        return torch.autograd.grad(loss, pixels)[0].cpu().numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETS)
def test_tuned_and_plain_paths_agree(name, device):
    torch.manual_seed(0)
    net = NETS[name]()
    with torch.no_grad():
        net.train()(torch.rand(4, 3, 224, 224))  # gives batch norm something to fold
    model = seealike.Model(net, normalization="imagenet")
    tuned, plain = Engine(model, device, batch=2), Engine(model, "cpu", tuned=False)
    site = model.stage("depth3")[1]

    assert tuned.network().form == {"cpu": "fused", "cuda": "folded"}[device]
    assert error(tuned.logits(IMAGES), model(plain.tensor(IMAGES)).numpy()) < 1e-4
    assert error(*(np.stack([*e.activations(IMAGES, site)]) for e in (tuned, plain))) < 1e-4
    assert error(gradient(tuned, site), gradient(plain, site)) < 1e-2


class Branching(nn.Module):
    """Its control flow depends on the data, so it cannot be traced."""

    def __init__(self):
        super().__init__()
        self.net = planted.hue_net()

    def forward(self, pixels):
        return self.net(pixels / 255 if pixels.max() > 2 else pixels)


class Aliasing(Branching):
    """It traces, but to the wrong function: the trace loses that `+=` changes both names."""

    def forward(self, pixels):
        first = second = self.net(pixels)
        first += 1
        return first * second


@pytest.mark.parametrize("kind", [Branching, Aliasing])
def test_a_model_that_cannot_be_transformed_still_runs_and_is_right(kind):
    model = planted.wrap(kind())
    engine = Engine(model, "cpu")
    assert engine.network().form == "hooked"
    assert error(engine.logits(IMAGES), model(engine.tensor(IMAGES)).numpy()) < 1e-5


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_model_runs():
    model = planted.wrap(torch.jit.script(planted.hue_net().eval()))
    assert (
        error(Engine(model, "cpu").logits(IMAGES), Engine(planted.conv(), "cpu").logits(IMAGES))
        < 1e-5
    )
    assert list(model.stages) == ["final"]


def test_a_users_own_hook_survives_folding():
    net = planted.hue_net()
    net[2].register_forward_hook(lambda module, inputs, output: -output)
    flipped, normal = (Engine(m, "cpu").logits(IMAGES) for m in (planted.wrap(net), planted.conv()))
    assert error(flipped, -normal) < 1e-5


@pytest.mark.parametrize("tuned", [True, False])
def test_a_stage_before_an_in_place_relu_keeps_its_negative_values(tuned):
    model = seealike.load_model("torchvision:resnet18", pretrained=False)
    engine = Engine(model, "cpu", tuned=tuned)
    assert next(engine.activations(IMAGES, model.stage("bn1")[1])).min() < 0
    assert next(engine.activations(IMAGES, model.stage("relu")[1])).min() == 0
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


@pytest.mark.parametrize("name", ["resnet", "efficientnet"])
def test_no_batch_norm_is_left_in_the_tuned_path(name):
    engine = Engine(seealike.Model(NETS[name](), normalization="imagenet"), "cpu")
    site = engine.model.stage("depth3")[1]
    for network in (engine.network(), engine.synthesis_network(site, half=False)):
        assert network.form == "fused"
        assert not network.body.graph.find_nodes(
            op="call_function", target=torch.nn.functional.batch_norm
        )
        assert not any(isinstance(m, nn.BatchNorm2d) for m in network.modules())


def test_a_relu_inside_timms_batch_norm_is_opened():
    net = timm.create_model("test_efficientnet", num_classes=1000, act_layer="relu")
    model = seealike.Model(net, normalization="imagenet")
    tuned, plain = Engine(model, "cpu"), Engine(model, "cpu", tuned=False)
    site = model.stage("bn1")[1]
    assert tuned.synthesis_network(site, half=False).form == "fused"
    assert error(gradient(tuned, site), gradient(plain, site)) < 1e-4


def test_an_absent_device_is_named():
    with pytest.raises(seealike.SeealikeError, match="no device 'cuda:99'"):
        hardware.pick_device("cuda:99")


def test_running_out_of_memory_shrinks_the_batch_and_keeps_every_answer():
    engine, sizes = Engine(planted.conv(), "cpu", batch=8), []

    def work(pixels):
        sizes.append(len(pixels))
        if len(pixels) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return engine.network()(pixels)

    batches = list(engine.map(work, IMAGES * 4))
    assert sizes == [8, 4, *[2] * 6] and [len(batch) for batch in batches] == [8, 4]
    assert error(np.concatenate(batches), engine.logits(IMAGES * 4)) < 1e-6
    with pytest.raises(RuntimeError, match="invalid for input"):  # no other error is retried
        list(engine.map(lambda pixels: pixels.reshape(5), IMAGES))
