import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from seealike.methods.adl import ADL, attention, drop_mask
from seealike.models.hooks import Site

FEATURES = torch.rand(3, 5, 4, 6, generator=torch.Generator().manual_seed(0))


def passes(adl, count, features=FEATURES, training=True):
    """The outputs of a network of two layers that do nothing."""
    net, rng = nn.Sequential(nn.Identity(), nn.Identity()).train(training), np.random.default_rng(0)
    outputs = []
    for _ in range(count):
        with adl.attached(net, rng):
            outputs.append(net(features))
    assert not any(module._forward_hooks for module in net.modules())
    return outputs


@given(st.integers(0, 999), st.floats(0, 1), st.booleans())
def test_the_layer_equals_its_definition_without_rescaling(seed, threshold, drop):
    x = (
        np.random.default_rng(seed).random((3, 5, 4, 6), np.float32)
        * np.float32([1, 10, 100])[:, None, None, None]
    )
    expected = np.empty_like(x)
    for index, image in enumerate(x):
        mean = image.mean(0)
        gate = mean < np.float32(threshold) * mean.max() if drop else 1 / (1 + np.exp(-mean))
        expected[index] = image * gate
    found = ADL([], threshold=threshold).layer(torch.from_numpy(x), drop)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_threshold_is_strict_and_degenerate_maps_behave_as_published():
    def mask(*values):
        return drop_mask(torch.tensor(values).view(1, 1, 2, 2), 0.5).flatten().tolist()

    assert mask(4.0, 2, 1.99, 0) == [0, 0, 1, 1]
    assert mask(0.0, 0, 0, 0) == [0, 0, 0, 0]
    assert mask(-1.0, -2, -3, -4) == [1, 1, 1, 1]


def test_gradients_flow_through_the_importance_map_but_not_through_the_mask():
    x = FEATURES.clone().requires_grad_()
    gate = torch.sigmoid(attention(FEATURES))
    (gradient,) = torch.autograd.grad(ADL([]).layer(x, False).sum(), x)
    through_gate = gate * (1 - gate) * attention(FEATURES)
    torch.testing.assert_close(gradient, (gate + through_gate).expand_as(x))
    (gradient,) = torch.autograd.grad(ADL([]).layer(x, True).sum(), x)
    assert torch.equal(gradient, drop_mask(attention(FEATURES), 0.9).expand_as(x))


@pytest.mark.parametrize("rate", [0, 0.75, 1])
def test_one_draw_serves_the_whole_batch_at_the_drop_rate(rate):
    dropped = torch.stack(
        [(out == 0).flatten(1).any(1) for out in passes(ADL([Site("0")], rate), 400)]
    )
    assert (dropped.all(1) == dropped.any(1)).all()
    assert dropped.float().mean() == pytest.approx(rate, abs=0.06 * (0 < rate < 1))


def test_each_layer_draws_for_itself():
    outputs = passes(ADL([Site("0"), Site("1")], 0.5), 40)
    assert len({out.numpy().tobytes() for out in outputs}) == 4


def test_it_is_the_identity_in_evaluation_and_adds_nothing_to_the_weights():
    adl = ADL([Site("0")])
    assert passes(adl, 1, training=False)[0] is FEATURES
    net = nn.Sequential(nn.ReLU(), nn.Conv2d(5, 5, 1))
    with adl.attached(net, np.random.default_rng(0)):
        assert list(net.state_dict()) == ["1.weight", "1.bias"]


@pytest.mark.parametrize("drop", [False, True])
def test_channels_last_features_and_tokens_get_the_same_gate(drop):
    grid, layer = FEATURES[..., :4], ADL([]).layer
    expected, last = layer(grid, drop).permute(0, 2, 3, 1), grid.permute(0, 2, 3, 1)
    torch.testing.assert_close(layer(last, drop), expected)
    class_token = torch.full((3, 1, 5), 9.0)
    tokens = layer(torch.cat([class_token, last.flatten(1, 2)], 1), drop)
    torch.testing.assert_close(tokens, torch.cat([class_token, expected.flatten(1, 2)], 1))
