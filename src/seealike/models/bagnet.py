"""BagNets (Brendel and Bethge 2019), with the tensor names of the published checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 8  # pixels between the patches of neighbouring top units
BLOCKS, STRIDES = (3, 4, 6, 3), (2, 2, 2, 1)
WIDE_STAGES = {9: 2, 17: 3, 33: 4}  # by patch size: how many stages open with a 3 x 3 kernel


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, stride: int, opens: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, kernel, stride, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        self.relu = nn.ReLU(inplace=True)
        self.downsample: nn.Module = nn.Identity()
        if opens:
            shortcut = nn.Conv2d(inputs, 4 * width, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(4 * width))
        self.shrinks = kernel > 1

    def forward(self, inputs: Tensor) -> Tensor:
        main = self.relu(self.bn1(self.conv1(inputs)))
        main = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(main)))))
        shortcut = self.downsample(inputs)
        if self.shrinks:  # from the bottom and right, as in training: a centre crop is wrong
            shortcut = shortcut[:, :, : main.shape[2], : main.shape[3]]
        return self.relu(main + shortcut)


class BagNet(nn.Module):
    """A ResNet-50 whose top units each see `patch` x `patch` pixels. `width` 64 is the paper's."""

    def __init__(self, patch: int, num_classes: int = 1000, width: int = 64) -> None:
        super().__init__()
        self.patch = patch
        self.conv1 = nn.Conv2d(3, width, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, bias=False)
        self.bn1, self.relu = nn.BatchNorm2d(width), nn.ReLU(inplace=True)
        channels, stages = width, []
        for stage, (count, stride) in enumerate(zip(BLOCKS, STRIDES, strict=True)):
            kernel, inner = 3 if stage < WIDE_STAGES[patch] else 1, width << stage
            first, channels = Bottleneck(channels, inner, kernel, stride, opens=True), 4 * inner
            rest = (Bottleneck(channels, inner, 1, 1, opens=False) for _ in range(count - 1))
            stages.append(nn.Sequential(first, *rest))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(channels, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, inputs: Tensor) -> Tensor:
        # Nothing lies between the first two convolutions, so they are one, at 1/20 of the work.
        kernel = torch.einsum("omyx,mi->oiyx", self.conv2.weight, self.conv1.weight[..., 0, 0])
        stem = self.relu(self.bn1(F.conv2d(inputs, kernel)))
        features = self.layer4(self.layer3(self.layer2(self.layer1(stem))))
        return self.fc(self.avgpool(features).flatten(1))
