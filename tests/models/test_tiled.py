"""The GPU's layers against torch's. Without a GPU, Triton's interpreter runs the same kernels."""

import copy
import importlib.util
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import fx, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RUNS = DEVICE == "cuda" or "TRITON_INTERPRET" in os.environ
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no GPU compiler")
on_kernels = pytest.mark.skipif(not RUNS, reason="no GPU; run in the interpreter")

if not RUNS:  # the interpreter must be chosen before anything imports Triton

    def test_the_kernels_in_the_interpreter():
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
        environment = os.environ | {"TRITON_INTERPRET": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout[-3000:]


def whole(shape, most=1):
    """Small whole numbers, whose sums float16 holds exactly, with many ties and zeros."""
    return torch.randint(-most, most + 1, shape).float()


def assert_same_both_ways(net, shape):
    from seealike.models import graph, tiled
    from seealike.models.hooks import LOGITS

    torch.manual_seed(0)
    for weight in net.eval().requires_grad_(False).parameters():
        weight.copy_(whole(weight.shape) * (torch.rand(weight.shape) < 6 / weight[0].numel()))
    ours: fx.GraphModule = graph.Trace(copy.deepcopy(net)).cut(LOGITS, False)
    tiled.tile(ours.to(DEVICE, torch.float16))
    inputs = whole(shape, 2).requires_grad_()
    halves = inputs.detach().to(DEVICE, torch.float16).requires_grad_()
    expected, found = net(inputs), ours(halves)
    direction = whole(expected.shape)
    (gradient,) = torch.autograd.grad(expected, inputs, direction)
    (our_gradient,) = torch.autograd.grad(found, halves, direction.to(found))
    assert gradient.any()
    assert torch.equal(found.float().cpu(), expected)
    assert torch.equal(our_gradient.float().cpu(), gradient)
    return [module for module in ours.modules() if "Tiled" in type(module).__name__]


@on_kernels
@settings(max_examples=12)
@given(
    channels=st.tuples(st.sampled_from([1, 3, 8, 64]), st.sampled_from([8, 72])),
    kernel=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    stride=st.integers(1, 3),
    padding=st.tuples(st.integers(0, 2), st.integers(0, 2)),
    size=st.tuples(st.integers(5, 8), st.integers(5, 8)),
)
def test_a_tiled_convolution_equals_torch(channels, kernel, stride, padding, size):
    conv = nn.Conv2d(*channels, kernel, stride, padding)
    net = nn.Sequential(conv, nn.ReLU(), nn.Conv2d(channels[1], 8, 1), nn.ReLU())
    first, second = assert_same_both_ways(net, (2, channels[0], *size))
    assert first.signed != second.signed


@on_kernels
@pytest.mark.parametrize("window", [(3, 2, 1), (2, 2, 0), (3, 1, 1)])
@pytest.mark.parametrize("relu", [nn.ReLU, nn.Identity])
def test_tiled_pooling_equals_torch_even_in_ties(window, relu):
    net = nn.Sequential(nn.Conv2d(8, 8, 1), relu(), nn.MaxPool2d(*window))
    assert assert_same_both_ways(net, (2, 8, 7, 6))[1].gated == (relu is nn.ReLU)


@on_kernels
def test_residual_blocks_hand_their_gradients_on():
    plain = {"norm_layer": nn.Identity}
    net = nn.Sequential(
        *(nn.Conv2d(3, 32, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        Bottleneck(32, 8, **plain),
        Bottleneck(32, 16, 2, nn.Conv2d(32, 64, 1, 2), **plain),
        BasicBlock(64, 64, **plain),
    )
    layers = assert_same_both_ways(net, (2, 3, 22, 25))
    assert sum(getattr(layer, "signed", False) for layer in layers) == 7


class Tangled(nn.Module):
    """A tensor read first by another layer, one added to its own convolution, a dead end."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.d, self.unused = (nn.Conv2d(8, 8, 1) for _ in range(5))

    def forward(self, x):
        x = self.a(x).relu()
        x = (x * 2 + self.b(x)).relu()
        x = (self.c(x) + x).relu()
        self.unused(x)
        return torch.cat([self.d(x), x], 1)


@on_kernels
def test_unusual_wiring_keeps_its_gradient():
    assert len(assert_same_both_ways(Tangled(), (1, 8, 4, 4))) >= 4
