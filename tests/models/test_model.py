import copy

import pytest
import timm
import torch
from torch import nn

import planted
import seealike
from seealike import SeealikeError, load_model
from seealike.models import registry
from seealike.models.model import probe_images

RESNET = ["conv1_relu1", "layer1", "layer2", "layer3", "layer4", "avgpool", "final"]


def seven(*depths):
    return ["stem", *depths, "pooled", "final"]


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("resnet18", RESNET),
        ("torchvision:resnet18", RESNET),
        ("convnext_atto", seven("stages.0", "stages.1", "stages.2", "stages.3")),
        (
            "torchvision:convnext_tiny",
            seven("features.1", "features.3", "features.5", "features.7"),
        ),
        ("vit_tiny_patch16_224", seven("blocks.2", "blocks.5", "blocks.8", "blocks.11")),
        ("swin_tiny_patch4_window7_224", seven("layers.0", "layers.1", "layers.2", "layers.3")),
        ("alexnet", [*(f"relu{i}" for i in range(5)), "fc0_relu", "fc1_relu", "final"]),
    ],
)
def test_stages_are_found(name, stages):
    assert list(load_model(name, pretrained=False).stages) == stages


@pytest.mark.parametrize("name", ["vgg19.tv_in1k", "torchvision:vgg19"])
def test_vgg19_has_the_papers_stages(name):
    model = load_model(name, pretrained=False)
    sizes = [model.cut(stage)(probe_images(1)).numel() for stage in list(model.stages)[4:]]
    assert sizes == [512 * 14 * 14, 512 * 7 * 7, 4096, 4096, 1000]


def test_stages_are_found_inside_a_wrapper_and_can_be_named_by_hand():
    net = nn.Sequential(nn.Identity(), timm.create_model("resnet18"))
    assert list(seealike.Model(net, normalization="imagenet").stages) == RESNET
    named = seealike.Model(net, normalization="imagenet", stages={"mid": "1.layer3.0:input"})
    assert list(named.stages) == ["mid", "final"]
    assert named.cut("mid")(probe_images()).shape == (2, 128, 28, 28)
    with pytest.raises(SeealikeError, match="Did you mean 'final'"):
        named.stage("finl")


def test_a_live_module_is_scored_in_eval_mode_and_left_alone(blobs, tmp_path):
    net = nn.Sequential(planted.hue_net(), nn.Dropout()).train()
    before = copy.deepcopy(net.state_dict())
    options = {"normalization": "none", "classes": planted.CLASSES, "data": blobs}

    one, eight = (
        planted.run(net, benchmarks="scrambling", batch=n, out=tmp_path / str(n), **options)
        for n in (1, 8)
    )

    assert one.scores.equals(eight.scores)
    assert planted.value(one, "Sequential", "accuracy", benchmark="clean").value == 1
    assert all(module.training for module in net.modules())
    assert all(parameter.requires_grad for parameter in net.parameters())
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert not planted.wrap(net).train().net.training


def test_a_model_normalises_inside_and_never_crops():
    model = seealike.Model(nn.Flatten(), mean=(0.1, 0.2, 0.3), std=(1, 2, 4))
    pixels = probe_images()
    expected = (pixels - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / torch.tensor(
        [1, 2, 4]
    ).view(3, 1, 1)
    torch.testing.assert_close(model(pixels), expected.flatten(1))

    framed = nn.functional.pad(torch.zeros(1, 3, 222, 222), (1,) * 4, value=1)
    larger = seealike.Model(nn.Identity(), normalization="none", input_size=299)(framed)
    assert larger.shape[-2:] == (299, 299)
    assert larger[..., [0, -1], :].min() > 0.9


def test_an_unknown_normalisation_is_asked_for_not_guessed():
    with pytest.raises(SeealikeError, match="--normalization"):
        seealike.Model(planted.hue_net())


@pytest.mark.parametrize("outputs", [0, 1001, 21843])
def test_an_unknown_head_needs_its_classes(outputs):
    with pytest.raises(SeealikeError, match="List the class of each"):
        _ = seealike.Model(timm.create_model("test_resnet", num_classes=outputs)).classes


def test_the_key_follows_weights_preprocessing_code_and_classes_but_not_the_name():
    def key(net=None, **fields):
        fields = {"normalization": "none", "classes": planted.CLASSES} | fields
        return seealike.Model(net or planted.hue_net(), **fields).subject.key

    def then(function):
        return key(nn.Sequential(planted.hue_net(), planted.Function(function)))

    variants = [
        key(),
        key(planted.hue_net(gain=49)),
        key(normalization="half"),
        key(classes=tuple("abcd")),
    ]
    variants += [then(lambda x: x * 2), then(lambda x: x * 3), then(lambda x: x + 2)]
    variants += [then(torch.full((4,), fill).mul) for fill in (1.0, 2.0)]
    assert len(set(variants)) == len(variants)
    assert key(name="another") == key()
    assert then(lambda x: x * 2) == variants[4]


def test_the_same_weights_are_recognised_across_libraries():
    ours = load_model("torchvision:resnet18", pretrained=False)
    theirs = timm.create_model("resnet18")
    theirs.load_state_dict(ours.net.state_dict())
    assert seealike.Model(theirs).subject.weights == ours.subject.weights


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet50.tv_ink", "Did you mean 'resnet50.tv_in1k'"),
        ("torchvision:resnt18", "Did you mean 'resnet18'"),
        ("absent.py:build", "no file absent.py"),
        (planted.source("cnov"), "Did you mean 'conv'"),
    ],
)
def test_a_wrong_name_gets_a_clear_error(name, message):
    with pytest.raises(SeealikeError, match=message):
        load_model(name)


def test_the_registry_is_listed_and_its_credits_stay_with_its_weights():
    assert {spec.family for spec in seealike.list_models("resnet*")} == {"ResNet"}
    visual = [spec for spec in seealike.list_models() if spec.modality == "vision"]
    assert all(timm.is_model(spec.origin) for spec in visual if ":" not in spec.origin)
    assert registry.resolve("resnet50.tv_in1k").licence == "BSD-3-Clause"
    tuned = registry.resolve("resnet50.tv_in1k@mine.pt")
    assert (tuned.family, tuned.licence, tuned.checkpoint.name) == ("ResNet", "", "mine.pt")
