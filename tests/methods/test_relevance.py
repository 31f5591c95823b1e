import numpy as np
import pytest
import timm
import torch
import torchvision
from captum.attr import LRP, DeepLift
from captum.attr._utils.lrp_rules import EpsilonRule
from torch import nn
from torch.nn import functional as F

import planted
from seealike.core.errors import Unsupported
from seealike.methods.relevance import deeplift, epsilon_lrp

PIXELS = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0)).double()
ZERO = torch.zeros_like(PIXELS)


def stack(first, second):
    torch.manual_seed(0)
    trunk = [nn.Conv2d(3, 6, 3), first, nn.AvgPool2d(2), nn.Conv2d(6, 6, 3, 2), second]
    return nn.Sequential(*trunk, nn.Flatten(), nn.Linear(294, 5)).double().requires_grad_(False)


def close(ours, theirs):
    return (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kinds", [(nn.ReLU, nn.ReLU), (nn.Tanh, nn.Softplus)])
def test_deeplift_equals_captum_where_captum_is_right(kinds):
    net = stack(*(kind() for kind in kinds))
    assert close(deeplift(net, PIXELS, ZERO, 2), DeepLift(net).attribute(PIXELS, ZERO, 2))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lrp_equals_captums_layerwise_form_as_epsilon_vanishes(monkeypatch):
    monkeypatch.setattr("seealike.methods.relevance.EPSILON", 1e-9)
    net = stack(nn.Tanh(), nn.ReLU())
    ours = epsilon_lrp(net, PIXELS, ZERO, 2)
    net[5].rule = EpsilonRule()
    assert close(ours, LRP(net).attribute(PIXELS.clone().requires_grad_(), 2))


def test_lrp_on_one_unit_is_its_formula():
    def unit(x):
        return torch.tanh(2 * x.sum((1, 2, 3)) - 1)[:, None]

    x = torch.full((1, 1, 1, 2), 0.1)
    share = 0.2 * np.tanh(-0.6) / (-0.6 - 1e-4)
    assert epsilon_lrp(unit, x, 0 * x, 0).flatten().tolist() == pytest.approx([share] * 2, 1e-5)


def statement(x):
    x.relu_()
    return x


@pytest.mark.parametrize("rule", [deeplift, epsilon_lrp])
@pytest.mark.parametrize(
    "relu", [nn.ReLU(inplace=True), planted.Function(F.relu), planted.Function(statement)]
)
def test_in_place_reused_and_functional_activations_count_like_any_other(rule, relu):
    expected = rule(stack(nn.ReLU(), nn.ReLU()), PIXELS, ZERO, 2)
    assert torch.equal(rule(stack(relu, relu), PIXELS, ZERO, 2), expected)


def test_deeplift_accounts_for_the_whole_change_in_a_resnets_logit():
    torch.manual_seed(0)
    net = torchvision.models.resnet18().double().eval().requires_grad_(False)
    net.maxpool = nn.AvgPool2d(2)  # a maximum's ordinary gradient does not add up
    for norm in (m for m in net.modules() if isinstance(m, nn.BatchNorm2d)):
        norm.bias.normal_(0, 0.3)
    change = (net(PIXELS) - net(ZERO))[0, 7].item()
    assert deeplift(net, PIXELS, ZERO, 7).sum().item() == pytest.approx(change, rel=1e-3)
    assert epsilon_lrp(net, PIXELS, ZERO, 7).sum().item() != pytest.approx(change, rel=0.05)


@pytest.mark.parametrize("rule", [deeplift, epsilon_lrp])
@pytest.mark.parametrize(
    "step",
    [
        lambda x: x * x.sigmoid(),
        lambda x: 1 / (x + 9),
        lambda x: x.clamp_min(0),
        nn.GroupNorm(2, 6),
    ],
)
def test_a_step_without_a_rule_is_refused(rule, step):
    with pytest.raises(Unsupported, match="no rule"):
        rule(stack(planted.Function(step), nn.ReLU()), PIXELS, ZERO, 0)


def test_attention_is_refused():
    net = timm.create_model("test_vit", img_size=32).double().eval().requires_grad_(False)
    with pytest.raises(Unsupported, match="no rule"):
        deeplift(net, PIXELS, ZERO, 0)
