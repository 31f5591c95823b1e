"""The networks of weakly supervised localization, altered to give a larger class map.

They follow Choe and Shim (2019) and Choe et al. (2020). Each ends in average pooling and one
linear layer.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError

WIDTH = 1024  # of the convolutions that replace VGG's dense layers and Inception's last blocks


class Layout(NamedTuple):
    """Where the papers put ADL in a kind of network, and which layers learn at the full rate."""

    positions: tuple[str, ...]
    threshold: float
    fast: tuple[str, ...] = ()


def _kind(net: nn.Module) -> str:
    kind = type(net).__name__
    if kind == "EfficientNet":  # timm's class for many families
        blocks = {
            type(block).__name__
            for stage in net.get_submodule("blocks").children()
            for block in stage.children()
        }
        return "MobileNetV1" if blocks == {"DepthwiseSeparableConv"} else kind
    return {"VggGap": "VGG", "InceptionGap": "InceptionV3"}.get(kind, kind)


def _paths(net: nn.Module, container: str, kind: type = nn.Module) -> list[str]:
    children = net.get_submodule(container).named_children()
    return [f"{container}.{name}" for name, child in children if isinstance(child, kind)]


def layout(net: nn.Module) -> Layout | None:
    """The layout of one of the papers' kinds of network, enlarged or not."""
    match _kind(net):
        case "ResNet":
            positions = dict.fromkeys(("layer3.0", "layer4.0", _paths(net, "layer4")[-1]))
            return Layout(tuple(positions), 0.9, ("layer4",))
        case "VGG":
            pool3 = _paths(net, "features", nn.MaxPool2d)[2]
            pool4 = (
                _paths(net, "features", nn.Identity) or _paths(net, "features", nn.MaxPool2d)[3:]
            )[0]
            return Layout((pool3, pool4, _paths(net, "features", nn.ReLU)[-1]), 0.8)
        case "InceptionV3":
            last = "relu8" if isinstance(net, InceptionGap) else "Mixed_7c"
            return Layout(("Mixed_5d", "Mixed_6e", last), 0.8)
        case "MobileNetV1":
            return Layout(tuple(_paths(net, "blocks")[-3:]), 0.95)
    return None


class VggGap(nn.Sequential):
    pass


class InceptionGap(nn.Sequential):
    pass


class _Unstrided(nn.Module):
    """Inception's first reduction block, keeping the size of its input."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        for conv in _strided(block):
            conv.stride, conv.padding = (1, 1), (1, 1)
        self.single, *deep = block.children()
        self.deep, self.pool = nn.Sequential(*deep), nn.MaxPool2d(3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.single(x), self.deep(x), self.pool(x)], 1)


def _strided(module: nn.Module) -> list[Any]:
    return [
        m
        for m in module.modules()
        if getattr(m, "stride", 1) in (2, (2, 2)) and not [*m.children()]
    ]


def _unstride(stages: list[nn.Module], count: int) -> None:
    """Let the last `count` stages that halve their input keep its size."""
    for stage in [stage for stage in stages if _strided(stage)][-count:]:
        for layer in _strided(stage):
            layer.stride = (1, 1)
            if not isinstance(layer, nn.Conv2d):  # the pooling in a ResNet-D's shortcut
                layer.kernel_size, layer.padding = 1, 0


def _conv(channels: int) -> nn.Conv2d:
    conv = nn.Conv2d(channels, WIDTH, 3, padding=1)
    nn.init.xavier_uniform_(conv.weight)
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv


def _head(outputs: int) -> dict[str, nn.Module]:
    return {
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
        "fc": nn.Linear(WIDTH, outputs),
    }


def _vgg(net: nn.Module, size: int, outputs: int) -> nn.Module:
    features = nn.Sequential(*[*net.get_submodule("features").children()][:-1])
    if size == 28:
        net.set_submodule("features", features)
        net.set_submodule(_paths(net, "features", nn.MaxPool2d)[3], nn.Identity())
    return VggGap(
        OrderedDict(features=features, conv6=_conv(512), relu6=nn.ReLU(), **_head(outputs))
    )


def _inception(net: nn.Module, size: int, outputs: int) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for name, layer in net.named_children():
        if name.startswith("Pool"):
            layer = nn.MaxPool2d(3, 2, 1, ceil_mode=True)
        elif name == "Mixed_6a":
            layers["Pool3"] = nn.MaxPool2d(3, 2, ceil_mode=True) if size == 14 else nn.Identity()
            layer = _Unstrided(layer)
        layers[name] = layer
        if name == "Mixed_6e":
            break
    _strided(layers["Conv2d_1a_3x3"])[0].padding = (1, 1)
    layers.update(conv7=_conv(768), relu7=nn.ReLU(), conv8=_conv(WIDTH), relu8=nn.ReLU())
    # The reference's 1 x 1 class convolution before the pooling equals a linear layer after it.
    return InceptionGap(layers | _head(outputs))


def enlarge(net: nn.Module, size: int, outputs: int) -> nn.Module:
    """The variant whose map is `size` cells wide at 224 pixels. It takes over `net`'s layers."""
    halvings = {14: 1, 28: 2}[size]
    match _kind(net):
        case "ResNet":
            _unstride([net.get_submodule(f"layer{i}") for i in range(1, 5)], halvings)
        case "MobileNetV1":
            _unstride([*net.get_submodule("blocks").children()], halvings)
        case "VGG":
            return _vgg(net, size, outputs)
        case "InceptionV3":
            return _inception(net, size, outputs)
        case kind:
            raise SeealikeError(
                f"`map_size` is for ResNets, VGGs, timm's Inception-v3 and MobileNetV1, not for "
                f"{kind}. Leave it out to train the network as it is."
            )
    return net
