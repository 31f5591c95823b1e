"""Narrow BagNets that know the planted colours. `small_bagnet.py:NAME` loads one."""

import torch
from torch import nn

import planted
import seealike
from seealike.models.bagnet import BagNet


def untrained(patch, outputs=4, width=2):
    """With batch norms that have seen data, so that none of them is the identity."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(patch)
        net = BagNet(patch, outputs, width)
        for norm in (m for m in net.modules() if isinstance(m, nn.BatchNorm2d)):
            norm.momentum = 1
            norm.bias.normal_(0.3, 0.2)
        net(torch.randn(8, 3, 65, 65))
    return net.eval()


@torch.no_grad()
def colours(patch=9):
    """Channel c of each layer carries hue c at a patch's centre, so its evidence is that hue."""
    net = BagNet(patch, 4, width=4)
    for module in net.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.zero_()
    net.conv1.weight[..., 0, 0] = planted.HUES
    net.conv2.weight[..., 1, 1] = torch.eye(4)
    for stage in (net.layer1, net.layer2, net.layer3, net.layer4):
        for conv in (stage[0].conv1, stage[0].conv2, stage[0].conv3):
            middle = conv.kernel_size[0] // 2
            conv.weight[:4, :4, middle, middle] = torch.eye(4)
    net.fc.weight.zero_()[:, :4] = 50 * torch.eye(4)
    net.fc.bias.zero_()
    return planted.wrap(net)


def reordered():
    """`colours`, with its outputs in another order."""
    net = colours().net
    net.fc.weight.data = net.fc.weight.flip(0)
    return seealike.Model(net, normalization="none", classes=planted.CLASSES[::-1])


def stranger():
    return seealike.Model(untrained(9), normalization="none", classes=tuple("abcd"))
