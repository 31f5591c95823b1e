import pytest
import torch

import seealike
from seealike.models import backbones, surgery
from seealike.models.hooks import Cut
from seealike.models.trained import Change


@pytest.mark.parametrize(
    ("name", "size", "sides"),
    [
        ("torchvision:resnet18", 28, [28, 28, 28]),
        ("resnet10t", 14, [14, 14]),  # pools in its shortcuts
        ("seresnet18", 14, [14, 14, 14]),
        ("mobilenetv1_100", 14, [28, 14, 14]),
        ("inception_v3", 14, [28, 14, 14]),
    ],
)
def test_enlarged_networks_give_a_true_cam_of_that_size(name, size, sides):
    model = surgery.alter(seealike.load_model(name, False), Change(outputs=7, map_size=size))
    site, kind = model.cam
    example = model.example()[:1]
    assert (kind, Cut(model.net, site)(example).shape[2:]) == ("CAM", (size, size))
    assert model.anatomy.outputs == 7
    for position, side in zip(backbones.layout(model.net).positions, sides, strict=True):
        features = Cut(model.net, model.stage(position)[1])(example)
        assert (features.shape[-1], features.min() >= 0) == (side, True)


@pytest.mark.parametrize(("size", "sides"), [(14, [28, 14, 14]), (28, [28, 28, 28])])
def test_vgg_gap_has_the_papers_layers(size, sides):
    import timm

    with torch.device("meta"):
        net = backbones.enlarge(timm.create_model("vgg16"), size, 200)
        positions = backbones.layout(net).positions
        found = [
            net.features[: int(p.split(".")[1]) + 1](torch.zeros(1, 3, 224, 224)) for p in positions
        ]
    assert positions == ("features.16", "features.23", "features.29")  # pool3, pool4, conv5_3
    assert [features.shape[-1] for features in found] == sides
    added = 512 * 1024 * 9 + 1024 + 1024 * 200 + 200
    assert sum(weight.numel() for weight in net.parameters()) == 14_714_688 + added


def test_a_readout_inside_a_network_keeps_only_the_earlier_stages():
    stages = {"early": "layer1", "within": "layer2.0", "late": "layer4"}
    base = seealike.load_model("resnet10t", False, stages=stages, input_size=224)
    expected = base.cut("within")(pixels := torch.rand(2, 3, 224, 224))
    model = surgery.alter(base, Change(outputs=3, readout=("layer2.0", False, 1)))
    assert list(model.stages) == ["early", "within", "final"]
    assert model.net.fc.in_features == 2048
    assert torch.equal(model.cut("within")(pixels), expected)
    pooled = torch.nn.functional.adaptive_avg_pool2d(expected, 4).flatten(1)
    torch.testing.assert_close(model(pixels), model.net.fc(pooled))
