"""The papers' networks that neither timm nor torchvision has, under `seealike:NAME`.

Tensor names are those of the published checkpoints.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from seealike.models.bagnet import WIDE_STAGES, BagNet
from seealike.models.word_nets import cochcnn9, cochresnet50


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Area(nn.Module):
    """A recurrent area of CORnet-S: one bottleneck, run `times` with norms of its own each time."""

    def __init__(self, inputs: int, width: int, times: int) -> None:
        super().__init__()
        self.times, inner = times, 4 * width
        self.conv_input = nn.Conv2d(inputs, width, 1, bias=False)
        self.skip, self.norm_skip = nn.Conv2d(width, width, 1, 2, bias=False), nn.BatchNorm2d(width)
        self.conv1 = nn.Conv2d(width, inner, 1, bias=False)
        self.conv2 = nn.Conv2d(inner, inner, 3, padding=1, bias=False)
        self.conv3 = nn.Conv2d(inner, width, 1, bias=False)
        self.relu = nn.ReLU(inplace=True)
        for time in range(times):
            for layer, channels in enumerate((inner, inner, width), 1):
                self.add_module(f"norm{layer}_{time}", nn.BatchNorm2d(channels))

    def forward(self, inputs: Tensor) -> Tensor:
        state = self.conv_input(inputs)
        for time in range(self.times):
            first, second, third = (getattr(self, f"norm{layer}_{time}") for layer in (1, 2, 3))
            main = self.relu(first(self.conv1(state)))
            if time == 0:  # the first pass alone halves the map
                main = F.conv2d(main, self.conv2.weight, stride=2, padding=1)
                state = self.norm_skip(self.skip(state))
            else:
                main = self.conv2(main)
            state = self.relu(third(self.conv3(self.relu(second(main)))) + state)
        return state


def cornet_s(num_classes: int = 1000) -> nn.Module:
    """Kubilius et al. (2019)."""
    return _named(
        V1=_named(
            conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            norm1=nn.BatchNorm2d(64),
            relu1=nn.ReLU(inplace=True),
            pool=nn.MaxPool2d(3, 2, 1),
            conv2=nn.Conv2d(64, 64, 3, 1, 1, bias=False),
            norm2=nn.BatchNorm2d(64),
            relu2=nn.ReLU(inplace=True),
        ),
        V2=Area(64, 128, times=2),
        V4=Area(128, 256, times=4),
        IT=Area(256, 512, times=2),
        decoder=_named(
            avgpool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            linear=nn.Linear(512, num_classes),
        ),
    )


def alexnet_gn(num_classes: int = 1000) -> nn.Module:
    """The AlexNet with group norm of Konkle and Alvarez (2022)."""

    def block(
        inputs: int, width: int, size: int, stride: int, pad: int, pool: bool = False
    ) -> nn.Module:
        conv = nn.Conv2d(inputs, width, size, stride, pad, bias=False)
        layers = [conv, nn.GroupNorm(32, width), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)]
        return nn.Sequential(*layers[: 3 + pool])

    def dense(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, 4096), nn.BatchNorm1d(4096), nn.ReLU(inplace=True))

    return _named(
        conv_block_1=block(3, 96, 11, 4, 2, pool=True),
        conv_block_2=block(96, 256, 5, 1, 2, pool=True),
        conv_block_3=block(256, 384, 3, 1, 1),
        conv_block_4=block(384, 384, 3, 1, 1),
        conv_block_5=block(384, 256, 3, 1, 1, pool=True),
        ave_pool=nn.AdaptiveAvgPool2d(6),
        flatten=nn.Flatten(),
        fc6=dense(256 * 6 * 6),
        fc7=dense(4096),
        fc8=nn.Sequential(nn.Linear(4096, num_classes)),
    )


ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    **{f"bagnet{patch}": partial(BagNet, patch) for patch in WIDE_STAGES},
    "cornet_s": cornet_s,
    "alexnet_gn": alexnet_gn,
    "cochcnn9": cochcnn9,
    "cochresnet50": cochresnet50,
}
