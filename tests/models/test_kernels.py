import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from seealike.models import winograd
from seealike.models.kernels import FrozenConv


@given(
    channels=st.sampled_from([(3, 8, 1), (8, 8, 1), (8, 8, 8), (8, 4, 2)]),
    kernel=st.tuples(st.integers(1, 5), st.integers(1, 5)) | st.integers(1, 7),
    stride=st.integers(1, 4),
    padding=st.integers(0, 3),
    dilation=st.integers(1, 2),
    size=st.tuples(st.integers(14, 19), st.integers(14, 19)),
    relu=st.booleans(),
)
def test_a_frozen_convolution_equals_torch(channels, kernel, stride, padding, dilation, size, relu):
    torch.manual_seed(0)
    conv = nn.Conv2d(*channels[:2], kernel, stride, padding, dilation, channels[2]).requires_grad_(
        False
    )
    inputs = torch.randn(2, channels[0], *size, requires_grad=True)
    plus = torch.randn_like(conv(inputs), requires_grad=True)
    expected = (conv(inputs) + plus).relu() if relu else conv(inputs) + plus
    ours, direction = FrozenConv(conv, relu)(inputs, plus), torch.randn_like(plus)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, (inputs, plus), direction) for y in (ours, expected)),
        atol=1e-4,
        rtol=1e-4,
    )


@given(
    images=st.integers(3, 6),
    channels=st.tuples(st.integers(48, 70), st.integers(48, 70)),
    padding=st.tuples(st.integers(0, 2), st.integers(0, 2)),
    size=st.tuples(st.integers(16, 23), st.integers(16, 23)),
    bias=st.booleans(),
    added=st.booleans(),
)
def test_winograds_method_equals_torch_in_float64(images, channels, padding, size, bias, added):
    torch.manual_seed(0)
    conv = nn.Conv2d(*channels, 3, padding=padding, bias=bias).requires_grad_(False)
    inputs = torch.randn(images, channels[0], *size, requires_grad=True)
    plus, direction = torch.randn(2, *conv(inputs).shape)
    layer = FrozenConv(conv, relu=added)
    ours = layer(inputs, plus if added else None)
    (back,) = torch.autograd.grad(ours, inputs, direction)
    assert not layer.there.direct.weight.by_shape  # so it was Winograd's

    exact = conv.double()(inputs.double())
    exact = (exact + plus) * (ours.detach() > 0) if added else exact
    (exact_back,) = torch.autograd.grad(exact, inputs, direction)
    assert (ours - exact).norm() < 1e-5 * exact.norm()
    assert (back - exact_back).norm() < 1e-5 * exact_back.norm()


def test_half_precision_never_takes_winograds_method():
    weight, plain = torch.zeros(64, 64, 3, 3), ((1, 1), (1, 1), 1)
    assert winograd.suits(weight, *plain) and not winograd.suits(weight.bfloat16(), *plain)


@pytest.mark.parametrize("size", [3, 6, 12, 28])
def test_weights_are_not_converted_again_for_a_second_shape(size, capfd):
    layer = FrozenConv(nn.Conv2d(256, 1024, 1).requires_grad_(False), relu=False)
    for inputs in (torch.rand(2, 256, 14, 14), torch.rand(8, 256, size, size)):
        layer(inputs)
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        layer(inputs)
    calls = capfd.readouterr().out
    assert "exec,cpu,convolution" in calls and "exec,cpu,reorder" not in calls
